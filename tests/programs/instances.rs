// Two instances of one generic function, and two of one that is inlined.
use std::hint::black_box;

#[inline(always)]
fn widen<T: Into<u64>>(value: T) -> u64 {
    black_box(value.into()).rotate_left(5)
}

#[inline(never)]
fn checksum<T: Into<u64> + Copy>(values: &[T]) -> u64 {
    values.iter().fold(0, |sum, value| sum ^ widen(*value))
}

fn main() {
    black_box(checksum(black_box(&[1u8; 100][..])));
    black_box(checksum(black_box(&[1u32; 100][..])));
}
