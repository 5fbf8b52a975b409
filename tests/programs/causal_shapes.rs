//! The programs of causal_shapes.c, with the same arguments and output, on Rust's own locks and
//! channels.

use std::hint::black_box;
use std::sync::{mpsc, Barrier, Condvar, Mutex};
use std::thread;
use std::time::Instant;

const QUEUE_LENGTH: usize = 8;
const ROUNDS_PER_LINE: u32 = 10;

// Each function's work is on one line, with no inlined calls, so that coz can find it too. The
// arithmetic wraps in an optimised build.
#[inline(never)]
#[rustfmt::skip]
fn first(steps: u64) {
    let (mut x, mut left) = (1u64, steps);
    while left > 0 { x = x * 0x9e3779b97f4a7c15 + (x >> 29); left -= 1; }
    black_box(x);
}

#[inline(never)]
#[rustfmt::skip]
fn second(steps: u64) {
    let (mut x, mut left) = (1u64, steps);
    while left > 0 { x = x * 0xbf58476d1ce4e5b9 + (x >> 29); left -= 1; }
    black_box(x);
}

struct Rounds {
    seconds: f64,
    count: u32,
    start: Instant,
    mark: Instant,
}

impl Rounds {
    fn finish_one(&mut self) {
        stackcausal::progress!("round");
        self.count += 1;
        if self.count % ROUNDS_PER_LINE != 0 {
            return;
        }
        let now = Instant::now();
        println!("{}", ((now - self.mark) / ROUNDS_PER_LINE).as_nanos());
        self.mark = now;
        if (now - self.start).as_secs_f64() > self.seconds {
            std::process::exit(0);
        }
    }
}

fn join(mut rounds: Rounds, first_steps: u64, second_steps: u64) {
    let barrier = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| loop {
            second(second_steps);
            barrier.wait();
        });
        loop {
            first(first_steps);
            barrier.wait();
            rounds.finish_one();
        }
    });
}

fn fork(mut rounds: Rounds, first_steps: u64, second_steps: u64) {
    loop {
        thread::scope(|scope| {
            scope.spawn(|| second(second_steps));
            first(first_steps);
        });
        rounds.finish_one();
    }
}

fn lock(rounds: Rounds, first_steps: u64, second_steps: u64) {
    let mutex = Mutex::new(rounds);
    let contend = || loop {
        first(first_steps);
        let mut rounds = mutex.lock().unwrap();
        second(second_steps);
        rounds.finish_one();
    };
    thread::scope(|scope| {
        scope.spawn(contend);
        contend();
    });
}

fn pipeline(mut rounds: Rounds, first_steps: u64, second_steps: u64) {
    let (sender, receiver) = mpsc::sync_channel(QUEUE_LENGTH);
    thread::spawn(move || loop {
        first(first_steps);
        sender.send(()).unwrap();
    });
    for () in receiver {
        second(second_steps);
        rounds.finish_one();
    }
}

fn pingpong(mut rounds: Rounds, first_steps: u64, second_steps: u64) {
    let (turn, changed) = (Mutex::new(0), Condvar::new());
    let wait_for = |player| drop(changed.wait_while(turn.lock().unwrap(), |turn| *turn != player));
    let pass_to = |player| {
        *turn.lock().unwrap() = player;
        changed.notify_one();
    };
    thread::scope(|scope| {
        scope.spawn(|| loop {
            wait_for(1);
            second(second_steps);
            pass_to(0);
        });
        loop {
            first(first_steps);
            pass_to(1);
            wait_for(0);
            rounds.finish_one();
        }
    });
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let number_or = |index: usize, otherwise: u64| {
        args.get(index).map_or(otherwise, |text| text.parse().unwrap())
    };
    let (run, first_units, second_units): (fn(Rounds, u64, u64), u64, u64) = match &*args[1] {
        "join" => (join, 100, 60),
        "fork" => (fork, 100, 60),
        "lock" => (lock, 30, 70),
        "pipeline" => (pipeline, 60, 100),
        "pingpong" => (pingpong, 60, 40),
        other => panic!("no shape is called {other}"),
    };
    let unit = number_or(5, 20000);
    let start = Instant::now();
    run(
        Rounds { seconds: args[2].parse().unwrap(), count: 0, start, mark: start },
        first_units * unit * (100 - number_or(3, 0)) / 100,
        second_units * unit * (100 - number_or(4, 0)) / 100,
    );
}
