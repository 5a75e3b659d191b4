//! Google's pprof format. What it has no field for goes into extra fields, which other tools ignore.

mod decoded_size;
mod labels;
mod notes;
mod proto;
mod read;
#[cfg(test)]
mod tests;
mod weight;
mod write;

pub use self::decoded_size::is_pprof;
pub use self::read::read;
pub use self::write::{Reader, compress, encode, period_ns, process_label, write};

pub const COUNT: (&str, &str) = ("samples", "count");
pub const CPU_TIME: (&str, &str) = ("cpu", "nanoseconds");
pub const WALL_TIME: (&str, &str) = ("wall", "nanoseconds");
const NANOSECONDS_PER_SECOND: f64 = 1e9;
