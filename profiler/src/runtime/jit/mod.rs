//! Any JIT compiler that lists its code in a perf map or in a jitdump file.

mod code_names;
mod frames;
mod hints;
pub mod jitdump;
pub mod perf_map;

pub use self::frames::JitFrames;
pub use self::hints::JitRuntime;
