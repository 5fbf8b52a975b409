//! A daemon that leaks and must not be restarted. Its large cache is not the leak, and nor are its
//! buffers: one request in twenty is never taken out of a table. docs/memory.md walks through it.
//!
//!     rustc -O -g --edition 2021 daemon.rs
//!     ./daemon &
//!     flamegraph --heap --pid $! --duration 5s
//!     kill $!
use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Duration;

type Pending = BTreeMap<u64, String>;

#[inline(never)]
fn track_request(pending: &mut Pending, id: u64) {
    pending.insert(id, "header: value\n".repeat(50));
}

#[inline(never)]
fn render_reply(id: u64) -> Result<Vec<u8>, &'static str> {
    let reply = black_box(vec![b'.'; 20_000]);
    if id % 20 == 0 {
        return Err("the client has gone");
    }
    Ok(reply)
}

fn handle(pending: &mut Pending, id: u64) -> Result<(), &'static str> {
    track_request(pending, id);
    render_reply(id)?; // the early return skips the next line
    pending.remove(&id);
    Ok(())
}

fn main() {
    let _cache = black_box(vec![1u8; 100 << 20]);
    let mut pending = Pending::new();
    for id in 0.. {
        let _ = handle(&mut pending, id);
        if id % 200 == 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
