//! Frames that belong to a language runtime rather than to an ELF file.
//!
//! Each runtime has a folder, implements the traits of [`interface`], and is named in [`RUNTIMES`]. The
//! files beside those folders serve all runtimes alike, and are all that the rest of the agent uses:
//!
//! | Type | Thread | Job |
//! |---|---|---|
//! | [`Runtimes`] | all of these | Knows which runtimes each process has |
//! | [`WalkedProcesses`] | `walker-sync` | Loads the kernel's walkers, and gives them each process's layout |
//! | [`ReadAhead`] | `code-reader` | Reads compiled code before it can be freed |
//! | [`TaskReaders`] | `tasks` | Reads suspended tasks |
//! | [`RuntimeFrames`] | `analysis` | Puts the runtimes' frames into each stack |

mod branches;
pub mod code_objects;
mod compiled_code;
mod detection;
mod found;
mod frames;
mod go;
mod heap_profile;
pub mod hotspot;
mod inlining;
mod interface;
pub mod interleave;
pub mod jit;
mod locks;
mod naming;
pub mod node;
mod options;
pub mod php;
pub mod python;
mod read_ahead;
mod ruby;
mod tasks;
mod unread;
mod walked;

pub use self::detection::Runtimes;
pub use self::found::{FoundRuntime, Support};
pub use self::frames::RuntimeFrames;
pub use self::heap_profile::{HeapReader, HeapReading};
pub use self::interface::{Runtime, TaskStack};
pub use self::locks::BlockedThread;
pub use self::naming::{Replacement, SampledStack};
pub use self::options::FrameOptions;
pub use self::read_ahead::ReadAhead;
pub use self::tasks::{TaskReaders, TaskSample, Tasks};
pub use self::walked::WalkedProcesses;
use crate::binary::RuntimeHooks;

/// A process gets one walker of each placement, that of the first runtime here that it has.
const RUNTIMES: &[&dyn Runtime] = &[
    &python::Python,
    &php::Php,
    &ruby::Ruby,
    &go::Go,
    &hotspot::HotSpot,
    &node::Node,
    &unread::Unread,
];

pub const HOOKS: RuntimeHooks = RuntimeHooks {
    function_table: |elf| all().find_map(|runtime| runtime.function_table(elf)),
    built_ins: |elf| all().find_map(|runtime| runtime.built_ins(elf)),
};

pub fn all() -> impl Iterator<Item = &'static dyn Runtime> {
    RUNTIMES.iter().copied()
}
