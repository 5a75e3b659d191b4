//! What fp-profile's kernel program and its agent agree on, and the walkers that the kernel runs.
//!
//! A walker takes one step at a time and keeps its state in plain data. In the kernel that lives in
//! a map, so the verifier need not follow it from one step to the next.

#![no_std]

mod code_object;
mod memory;
pub mod python;
mod registers;
pub mod runtime;
mod sample;
pub mod section;
mod settings;
pub mod unwind;
pub mod wait;
mod walker;

pub use code_object::{CodeObject, EPOCHS_PER_ANNOUNCEMENT, MAX_LINE_TABLE_BYTES, Text};
pub use memory::Memory;
pub use registers::{Arch, Registers};
pub use sample::{
    KernelName, MAX_DEPTH, SHORT_WALK_FRAMES, STACK_TOP_BYTES, SampleRecord, StackRef,
};
pub use settings::{Ancestors, Counter, EPOCH_OFF, Follow, MAX_CGROUPS, PidOffsets, Settings};
pub use walker::{Placement, Walker, WalkerFacts};
