//! Spins in a Rust thread, under a function whose name has a semicolon in it.

use std::hint::black_box;
use std::time::Instant;

trait Job {
    fn work(&self);
}

impl Job for [u8; 4] {
    #[inline(never)]
    fn work(&self) {
        let start = Instant::now();
        while start.elapsed().as_secs() < 1 {
            black_box(spin(black_box(2_000_000)));
        }
    }
}

#[inline(never)]
fn spin(rounds: u64) -> u64 {
    let mut sum = 0;
    while sum < rounds {
        sum = black_box(sum + 1);
    }
    sum
}

fn main() {
    std::thread::spawn(|| black_box([0u8; 4]).work()).join().unwrap();
}
