//! What fp-profile's kernel side and its agent agree on, and the walkers that both of them run.
//!
//! A walker takes one step at a time and keeps its state in plain data. In the kernel that lives in
//! a map, so the verifier need not follow it from one step to the next. [`WalkHost`] is all that a
//! walker needs from the place where it runs.

#![no_std]

pub mod aarch64;
pub mod allocation;
mod assignment;
mod code_object;
mod draft;
pub mod held;
mod host;
pub mod interpreted;
mod memory;
pub mod php;
pub mod python;
mod record;
mod registers;
pub mod request;
pub mod ruby;
pub mod runtime;
mod sample;
pub mod section;
mod settings;
mod stage;
pub mod title;
pub mod unwind;
pub mod wait;
pub mod wait_detail;
mod walker;

pub use assignment::{Assignment, AssignmentKey, RuntimeWalker};
pub use code_object::{CodeObject, EPOCHS_PER_ANNOUNCEMENT, MAX_LINE_TABLE_BYTES, Text};
pub use draft::{SampleDraft, Trouble};
pub use host::{OwnIds, WalkHost};
pub use memory::Memory;
pub use record::{RecordHeader, RecordKind};
pub use registers::{Arch, Registers};
pub use sample::{
    KernelName, MAX_DEPTH, NO_STACK_ID, SHORT_WALK_FRAMES, STACK_TOP_BYTES, SampleRecord,
};
pub use settings::{
    Ancestors, Counter, EPOCH_OFF, Follow, KernelSettings, MAX_CGROUPS, PidOffsets,
};
pub use stage::Stage;
pub use walker::{Placement, Walker, WalkerFacts};
