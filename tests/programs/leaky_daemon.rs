//! Serves requests on two threads, and forgets one reply in twenty. For each line on stdin it serves
//! that many requests, and answers with the bytes that it has leaked meanwhile. `--cfg jemalloc` and
//! `--cfg mimalloc` give it a #[global_allocator] that calls them as their crates do.
#![allow(unexpected_cfgs)]
use std::hint::black_box;

#[cfg(any(jemalloc, mimalloc))]
mod allocator {
    use std::alloc::{GlobalAlloc, Layout};

    #[allow(dead_code)]
    extern "C" {
        fn mallocx(size: usize, flags: i32) -> *mut u8;
        fn rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
        fn sdallocx(block: *mut u8, size: usize, flags: i32);
        fn mi_malloc_aligned(size: usize, align: usize) -> *mut u8;
        fn mi_free(block: *mut u8);
    }

    struct Foreign;

    #[cfg(jemalloc)]
    unsafe impl GlobalAlloc for Foreign {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            mallocx(layout.size(), layout.align().trailing_zeros() as i32)
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            rallocx(block, size, layout.align().trailing_zeros() as i32)
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            sdallocx(block, layout.size(), layout.align().trailing_zeros() as i32)
        }
    }

    #[cfg(mimalloc)]
    unsafe impl GlobalAlloc for Foreign {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            mi_malloc_aligned(layout.size(), layout.align())
        }

        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            mi_free(block)
        }
    }

    #[global_allocator]
    static ALLOCATOR: Foreign = Foreign;
}

#[inline(never)]
fn parse_request(number: usize) -> usize {
    let mut buffer = black_box(Vec::<u8>::with_capacity(500));
    buffer.resize(4000 + number % 8000, 1);
    black_box(buffer).len()
}

#[inline(never)]
fn send_reply(number: usize) -> usize {
    let reply = black_box(vec![1u8; 300 + number % 997]);
    if number % 20 != 0 {
        return 0;
    }
    reply.leak().len()
}

fn serve(requests: usize) -> usize {
    (0..requests)
        .map(|number| black_box(parse_request(number)) * 0 + send_reply(number))
        .sum()
}

fn main() {
    for line in std::io::stdin().lines() {
        let half = line.unwrap().parse::<usize>().unwrap() / 2;
        let other = std::thread::spawn(move || serve(half));
        println!("{}", serve(half) + other.join().unwrap());
    }
}
