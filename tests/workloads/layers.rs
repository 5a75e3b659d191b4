//! The functions of `layers.c`, as far as Rust has them.

#![no_std]

type Callback = extern "C" fn(i64) -> i64;

#[unsafe(no_mangle)]
pub extern "C" fn plain(next: Callback) -> i64 {
    next(1) ^ 1
}

#[unsafe(no_mangle)]
pub extern "C" fn crowded(next: Callback) -> i64 {
    let (a, b, c, d, e, f, g) = (next(0), next(0), next(0), next(0), next(0), next(0), next(0));
    (((((next(1) ^ a) & b) | c) ^ d) & e | f) ^ g
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
