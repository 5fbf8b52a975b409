//! `awaits SCENE SECONDS [TASKS]`: tokio tasks that time their own waits. It prints "ready", and at
//! the end each place with the seconds of task time that were spent there.
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::runtime::Builder;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

static SPENT: Mutex<BTreeMap<&str, f64>> = Mutex::new(BTreeMap::new());
static ROUNDS: AtomicU64 = AtomicU64::new(0);

/// Lets a scene hold a thread up inside tokio, which allocates just before the first poll.
struct Stalling;

#[global_allocator]
static ALLOCATOR: Stalling = Stalling;

thread_local!(static STALLS: Cell<bool> = const { Cell::new(false) });

unsafe impl GlobalAlloc for Stalling {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if STALLS.with(|stalls| stalls.replace(false)) {
            stall();
        }
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}

fn stall() {
    std::thread::sleep(ms(300));
}

fn spent(place: &'static str, start: Instant) {
    *SPENT.lock().unwrap().entry(place).or_default() += start.elapsed().as_secs_f64();
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// From half to one and a half times as much, so that tasks do not move in step.
fn about(length: u64) -> u64 {
    static DRAWS: AtomicU64 = AtomicU64::new(0);
    let random = DRAWS.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    length / 2 + random % (length + 1)
}

macro_rules! waits {
    ($($name:ident)*) => {$(
        async fn $name(length: u64) {
            sleep(ms(length)).await
        }
    )*};
}
waits!(plain boxed limited joined_short joined_long winner loser in_block_on);

fn erased(length: u64) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(boxed(length))
}

struct Backend(Semaphore);

impl Backend {
    async fn query(&self) {
        let _permit = self.0.acquire().await.unwrap(); // the queue
        sleep(ms(5)).await; // the answer
    }
}

/// Branches that wait at the same time share the task's time equally.
async fn handle() {
    let start = Instant::now();
    plain(about(30)).await;
    spent("plain", start);

    let start = Instant::now();
    erased(about(20)).await;
    spent("boxed", start);

    let start = Instant::now();
    timeout(ms(60_000), limited(about(15))).await.unwrap();
    spent("limited", start);

    let start = Instant::now();
    tokio::join!(
        async {
            joined_short(about(8)).await;
            spent("joined_both", start);
        },
        joined_long(15 + about(10))
    );
    spent("joined", start);

    let start = Instant::now();
    tokio::select! {
        _ = winner(about(20)) => {}
        _ = loser(60_000) => {}
    }
    spent("selected", start);
}

async fn serve(end: Instant) {
    while Instant::now() < end {
        handle().await;
    }
}

async fn ask(backend: Arc<Backend>, end: Instant) {
    while Instant::now() < end {
        backend.query().await;
    }
}

#[inline(never)]
fn compute(length: Duration) {
    let start = Instant::now();
    while start.elapsed() < length {
        for step in 0..1000 {
            std::hint::black_box(step);
        }
    }
}

/// One worker runs both of these, so the second is always ready while the first hogs it.
async fn hog(end: Instant) {
    while Instant::now() < end {
        let start = Instant::now();
        compute(ms(20));
        spent("computing", start);
        let start = Instant::now();
        std::thread::sleep(ms(30));
        spent("blocking", start);
        YieldOnce(false).await;
    }
}

async fn starved(end: Instant) {
    let start = Instant::now();
    while Instant::now() < end {
        YieldOnce(false).await;
    }
    spent("ready", start);
}

struct YieldOnce(bool);

impl Future for YieldOnce {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context) -> std::task::Poll<()> {
        if std::mem::replace(&mut self.0, true) {
            return std::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        std::task::Poll::Pending
    }
}

/// For the benchmark: counts rounds of work, and finds the longest time between two.
async fn work(end: Instant) {
    let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
    while last < end {
        for step in 0..20_000 {
            std::hint::black_box(step);
        }
        ROUNDS.fetch_add(1, Ordering::Relaxed);
        longest = longest.max(last.elapsed());
        last = Instant::now();
        YieldOnce(false).await;
    }
    SPENT.lock().unwrap().insert("longest_gap", longest.as_secs_f64());
}

async fn conduct(scene: &str, length: Duration, count: usize) {
    let heap: Vec<_> = (0..if scene == "crowd" { 1 << 20 } else { 0 })
        .map(|_| vec![1u8; 1024])
        .collect();
    let backend = Arc::new(Backend(Semaphore::new(1)));
    let end = Instant::now() + length;
    let tasks: Vec<_> = (0..count)
        .map(|number| match (scene, number) {
            ("queue", _) => tokio::spawn(ask(backend.clone(), end)),
            ("hog", 0) => tokio::spawn(hog(end)),
            ("hog" | "never_idle", _) => tokio::spawn(starved(end)),
            ("late_local", 0) => tokio::task::spawn_local(async { stall() }),
            ("local" | "late_local", _) => tokio::task::spawn_local(serve(end)),
            ("crowd", 0) => tokio::spawn(work(end)),
            ("crowd", _) => tokio::spawn(plain(length.as_millis() as u64)),
            ("churn", _) => tokio::spawn(async move {
                while Instant::now() < end {
                    tokio::spawn(plain(1)).await.unwrap();
                }
            }),
            _ => tokio::spawn(async move { serve(end).await }),
        })
        .collect();
    println!("ready");
    let start = Instant::now();
    in_block_on(length.as_millis() as u64).await;
    spent("in_block_on", start);
    for task in tasks {
        task.await.unwrap();
    }
    std::hint::black_box(heap);
}

fn main() {
    let words: Vec<_> = std::env::args().collect();
    let (scene, length) = (words[1].as_str(), Duration::from_secs_f64(words[2].parse().unwrap()));
    let count = words.get(3).map_or(10, |word| word.parse().unwrap());
    let mut builder = match scene {
        "single" | "never_idle" | "local" | "late_local" => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let workers = if matches!(scene, "hog" | "crowd") { 1 } else { 2 };
    let runtime = builder.worker_threads(workers).enable_time().build().unwrap();
    STALLS.with(|stalls| stalls.set(scene == "late"));
    if scene.ends_with("local") {
        tokio::task::LocalSet::new().block_on(&runtime, conduct(scene, length, count));
    } else {
        runtime.block_on(conduct(scene, length, count));
    }
    if scene == "afterwards" {
        compute(length);
    }
    println!("rounds {}", ROUNDS.load(Ordering::Relaxed));
    for (place, seconds) in SPENT.lock().unwrap().iter() {
        println!("{place} {seconds}");
    }
}
