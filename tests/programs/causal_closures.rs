//! Functions whose work the compiler puts in closures: that of `serve` is a future, that of `share`
//! runs on another thread, and that of `call` runs below it.

use std::future::Future;
use std::hint::black_box;
use std::sync::Arc;
use std::task::{Context, Wake};

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

#[inline(always)]
fn spin() {
    for step in 0..2_000_000u32 {
        black_box(step);
    }
}

async fn serve() {
    spin();
}

#[inline(never)]
fn share() {
    std::thread::spawn(|| spin()).join().unwrap();
}

#[inline(never)]
fn call() {
    black_box::<&dyn Fn()>(&|| spin())();
    black_box(());
}

fn main() {
    let waker = Arc::new(Idle).into();
    for _ in 0..400 {
        let _ = Box::pin(serve()).as_mut().poll(&mut Context::from_waker(&waker));
        share();
        call();
        stackcausal::progress!();
    }
}
