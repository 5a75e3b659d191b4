//! Google's pprof format. What it has no field for goes into extra fields, which other tools ignore.

mod columns;
mod compact;
mod decoded_size;
mod heap;
mod labels;
mod notes;
mod proto;
mod read;
#[cfg(test)]
mod tests;
mod weight;
mod write;

pub use self::decoded_size::is_pprof;
pub use self::read::{read, read_measure};
pub use self::write::{Consumer, compress, encode, pack_tightly, period_ns, process_label, write};

/// What a column of values measures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Measure {
    pub kind: &'static str,
    pub unit: &'static str,
}

pub const COUNT: Measure = Measure { kind: "samples", unit: "count" };
pub const CPU_TIME: Measure = Measure { kind: "cpu", unit: "nanoseconds" };
pub const WALL_TIME: Measure = Measure { kind: "wall", unit: "nanoseconds" };
const NANOSECONDS_PER_SECOND: f64 = 1e9;
