//! `checkout` spends its time in a dependency, and in the standard library.

use std::hint::black_box;
use std::time::Instant;

#[inline(never)]
fn checkout(prices: &[u64]) -> u64 {
    let mut prices = prices.to_vec();
    prices.sort();
    price_ledger::balance(&prices, prices.len()) + 1
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let (start, prices) = (Instant::now(), Vec::from_iter((0..5000).map(|it| it * 7919 % 5000)));
    while start.elapsed().as_secs_f64() < seconds {
        black_box(checkout(black_box(&prices)));
    }
}
