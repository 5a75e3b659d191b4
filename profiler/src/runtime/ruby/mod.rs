//! CRuby 3.1 to 4.0. Its frames are interleaved with the native ones, at each call of `vm_exec`.
//!
//! No build is needed that has symbols: `landmarks` finds what stripping hides, from the code of
//! exported functions. `versions` has the offsets that hold for a minor version, and `calibration`
//! finds the rest in each process, and checks them all. The walker is in `profiler-common`.

mod calibration;
mod frames;
mod gvl;
mod instance;
mod interpreter;
mod landmarks;
mod versions;

pub use self::instance::Ruby;
