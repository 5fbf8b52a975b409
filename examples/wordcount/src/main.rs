//! Counts words in two ways, of which one is needlessly slow. In this folder:
//!
//!     cargo flamegraph
//!
//! The graph names `count_by_searching`, with the time that the standard library spends for it.

use std::collections::HashMap;

fn make_words(count: u64) -> Vec<String> {
    (0..count).map(|n| format!("word{}", n * n % 4999)).collect()
}

fn count_by_searching(words: &[String]) -> usize {
    let mut counts: Vec<(&str, u32)> = Vec::new();
    for word in words {
        match counts.iter_mut().find(|(known, _)| known == word) {
            Some((_, count)) => *count += 1,
            None => counts.push((word, 1)),
        }
    }
    counts.len()
}

fn count_by_hashing(words: &[String]) -> usize {
    let mut counts: HashMap<&str, u32> = HashMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    counts.len()
}

fn main() {
    let words = make_words(300_000);
    println!("{} distinct words", count_by_searching(&words));
    println!("{} distinct words", count_by_hashing(&words));
}
