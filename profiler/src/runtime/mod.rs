//! Frames that belong to a language runtime rather than to an ELF file. Each runtime has a folder.

pub mod code_objects;
mod compiled_code;
mod detection;
mod found;
mod function;
mod go;
pub mod hotspot;
pub mod jit;
mod managed_frames;
pub mod node;
mod processes;
pub mod python;

pub use self::compiled_code::CompiledCode;
pub use self::detection::Runtimes;
pub use self::found::FoundRuntime;
pub use self::function::Detail;
pub use self::managed_frames::ManagedFrames;
pub use self::processes::ManagedProcesses;
