//! What fp-profile's kernel program and its agent agree on.

#![no_std]

mod registers;
mod sample;
mod settings;

pub use registers::{Arch, Registers};
pub use sample::{MAX_DEPTH, STACK_TOP_BYTES, Sample, StackRef};
pub use settings::{Counter, EPOCH_OFF, Follow, MAX_CGROUPS, PidOffsets, Settings};
