//! Google's pprof format. What it has no field for goes into extra fields, which other tools ignore.

mod decoded_size;
mod notes;
mod proto;
mod read;
mod weight;
mod write;

pub use self::decoded_size::is_pprof;
pub use self::read::read;
pub use self::write::{Reader, compress, encode, period_ns, process_label, write};

/// The keys of a sample's labels, besides those of [`LabelKey`](crate::profile::LabelKey).
mod label {
    pub const PROCESS: &str = "process";
    pub const PID: &str = "pid";
    pub const STATE: &str = "state";
    pub const THREAD: &str = "thread";
    pub const VERDICT: &str = "verdict";
}

pub const COUNT: (&str, &str) = ("samples", "count");
pub const CPU_TIME: (&str, &str) = ("cpu", "nanoseconds");
pub const WALL_TIME: (&str, &str) = ("wall", "nanoseconds");
const NANOSECONDS_PER_SECOND: f64 = 1e9;
