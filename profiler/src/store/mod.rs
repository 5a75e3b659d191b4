//! A directory of profiles, one for each window of time. `docs/history.md` has its format.

mod atomic;
mod blocks;
mod directory;
pub mod file_name;
mod inventory;
mod limits;
mod progress;
mod rollup;
mod sum_file;
#[cfg(test)]
mod tests;
mod upkeep;
mod writer;

pub use self::directory::{DEFAULT_PATH, Store};
pub use self::file_name::MAX_NUMBER;
pub use self::limits::Limits;
pub use self::progress::{Backend, PushProgress};
pub use self::upkeep::{Change, Urgency};
pub use self::writer::Writer;
