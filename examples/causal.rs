//! Throughput and latency points in Rust: a client waits for each answer of a server, which also
//! writes a log on a thread of its own. Only `answer` is worth speeding up.
//!
//! In a project that depends on the `stackcausal` crate (see docs/causal.md):
//!
//!     cargo build --release && stackcausal -- target/release/app

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

const REQUESTS: u64 = 7000;

#[inline(never)]
fn answer(request: u64) -> u64 {
    (0..2_000_000).fold(request, |state, _| state.wrapping_mul(0x9e3779b97f4a7c15) ^ (state >> 29))
}

#[inline(never)]
fn write_log(entry: u64) -> u64 {
    (0..1_400_000).fold(entry, |state, _| state.wrapping_mul(0xbf58476d1ce4e5b9) ^ (state >> 31))
}

fn main() {
    let (log, entries) = mpsc::sync_channel(2);
    let (ask, requests) = mpsc::channel();
    let (reply, replies) = mpsc::channel();
    thread::spawn(move || entries.iter().for_each(|entry| _ = black_box(write_log(entry))));
    thread::spawn(move || {
        for request in requests {
            log.send(request).unwrap();
            reply.send(answer(request)).unwrap();
        }
    });
    for request in 1..=REQUESTS {
        stackcausal::scope!("request");
        ask.send(request).unwrap();
        black_box(replies.recv().unwrap());
        stackcausal::progress!("answered");
    }
}
