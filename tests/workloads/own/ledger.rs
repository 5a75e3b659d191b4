//! The dependency of `shop.rs`, which is built from a folder like those of Cargo's registry.

#[inline(never)]
pub fn balance(prices: &[u64], count: usize) -> u64 {
    (0..20 * count).fold(1, |sum, index| sum.wrapping_mul(31) % 1_000_003 + prices[index % count])
}
