//! Spends equal time in closures of one function, which Rust's legacy mangling gives one name.

use std::hint::black_box;

fn main() {
    let first = || (0..100_000).for_each(|number| _ = black_box(number));
    let second = || (0..100_000).for_each(|number| _ = black_box(number + 1));
    let called: &dyn Fn() = black_box(&second);
    loop {
        first();
        called();
    }
}
