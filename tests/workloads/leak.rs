//! Keeps 2,000 vectors of 8 KiB, and drops as many. Prints a line, and waits for one, before and after.

use std::hint::black_box;

#[inline(never)]
fn leak() {
    black_box(vec![1_u8; 8192].leak());
}

#[inline(never)]
fn churn() {
    black_box(vec![1_u8; 8192]);
}

fn step() {
    println!();
    std::io::stdin().lines().next();
}

fn main() {
    step();
    for _ in 0..2000 {
        leak();
        churn();
    }
    step();
}
