//! A HashMap that grows beside heavy short-lived allocation. Prints the bytes that it holds.
//! With `--cfg own_allocator`, none of them come from malloc, nor with `--cfg allocator_crate` if that
//! crate is this file built in the first way.
#![allow(unexpected_cfgs)]
use std::collections::HashMap;
use std::hint::black_box;

#[cfg(allocator_crate)]
extern crate allocator;

#[cfg(own_allocator)]
mod bump {
    use std::alloc::{GlobalAlloc, Layout};
    use std::mem::MaybeUninit;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    static mut ARENA: MaybeUninit<[u8; 100 << 20]> = MaybeUninit::uninit();

    struct Bump(AtomicUsize);

    unsafe impl GlobalAlloc for Bump {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let offset = self.0.fetch_add(layout.size() + layout.align(), Relaxed);
            let block = std::ptr::addr_of_mut!(ARENA).cast::<u8>().add(offset);
            block.add(block.align_offset(layout.align()))
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    #[global_allocator]
    static ALLOCATOR: Bump = Bump(AtomicUsize::new(0));
}

#[inline(never)]
fn remember(cache: &mut HashMap<u64, String>, key: u64) {
    cache.insert(key, "x".repeat(100));
}

#[inline(never)]
fn scratch(key: u64) {
    for n in 0..10 {
        black_box(Vec::<u8>::with_capacity(500 + (key + n) as usize % 2000));
    }
}

fn main() {
    let mut cache = HashMap::new();
    for key in 0..300_000 {
        remember(&mut cache, key);
        if !cfg!(any(own_allocator, allocator_crate)) {
            scratch(key);
        }
    }
    // The table is filled to 7/8 at most, and has a control byte for each entry.
    let table = cache.capacity() * 8 / 7 * (std::mem::size_of::<(u64, String)>() + 1);
    println!("{}", table + cache.values().map(String::capacity).sum::<usize>());
    std::mem::forget(cache);
}
