//! causal_waits.c for Rust's standard library. Link it with causal_probe.c.

use std::sync::{mpsc, Barrier, Condvar, Mutex, RwLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const DEBT_MS: u64 = 30;

extern "C" {
    fn probe_add_debts(own_ms: u64);
    fn probe_await_sleepers();
    fn alarm(seconds: u32) -> u32;
}

fn check(name: &str, wait: impl FnOnce() + Send, wake: impl FnOnce(&Thread)) {
    thread::scope(|scope| {
        let sleeper = scope.spawn(wait);
        unsafe { probe_await_sleepers() };
        let start = Instant::now();
        unsafe { probe_add_debts(DEBT_MS) };
        wake(sleeper.thread());
        assert!(start.elapsed() > Duration::from_millis(DEBT_MS - 1));
        sleeper.join().unwrap();
    });
    println!("{name}");
}

fn main() {
    unsafe { alarm(60) };
    let mutex = Mutex::new(());
    let held = mutex.lock();
    check("Mutex", || drop(mutex.lock()), |_| drop(held));

    let rwlock = RwLock::new(());
    let held = rwlock.write();
    check("RwLock", || drop(rwlock.read()), |_| drop(held));

    let condvar = Condvar::new();
    check("Condvar", || drop(condvar.wait(mutex.lock().unwrap())), |_| condvar.notify_one());

    let barrier = Barrier::new(2);
    check("Barrier", || _ = barrier.wait(), |_| _ = barrier.wait());

    let (sender, receiver) = mpsc::channel();
    check("mpsc", move || receiver.recv().unwrap(), |_| sender.send(()).unwrap());

    check("park", thread::park, Thread::unpark);
}
