//! Spends its time in an async function that is inlined into its caller.
use std::future::Future;
use std::hint::black_box;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

mod shelf {
    #[inline(always)]
    fn mix(value: u64) -> u64 {
        (value ^ value >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    pub async fn store(mut value: u64) -> u64 {
        for _ in 0..10_000 {
            value = mix(value);
        }
        value
    }
}

async fn serve(rounds: u64) -> u64 {
    let mut value = 1;
    for _ in 0..rounds {
        value = shelf::store(value).await;
    }
    value
}

fn main() {
    let waker = Waker::from(Arc::new(Idle));
    let task = std::pin::pin!(serve(black_box(8_000)));
    let _ = black_box(task.poll(&mut Context::from_waker(&waker)));
}
