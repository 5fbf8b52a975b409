//! Prints a backtrace through functions whose symbols use much of the v0 grammar.
use std::{backtrace::Backtrace, hint::black_box};

#[inline(never)]
fn größe<T: ?Sized, const N: i8, const C: char, const B: bool>() {
    println!("{}", Backtrace::force_capture());
}

trait Feed {
    fn pull(&self) -> u8;
}

impl<T> Feed for (T, [u16; 3]) {
    #[inline(never)]
    fn pull(&self) -> u8 {
        größe::<T, -5, '\n', true>();
        größe::<dyn for<'a> Fn(&'a str) -> &'a [u8] + Send, 0, 'é', false>();
        größe::<unsafe extern "C" fn(*mut u8, ...) -> !, 127, '"', false>();
        black_box(1)
    }
}

fn main() {
    let closure = || black_box((Some(1.0f32), [0u16; 3]).pull()) + 1;
    black_box(black_box(&closure as &dyn Fn() -> u8)());
}
