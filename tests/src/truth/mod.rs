//! Programs whose legal calls are all known, and the count of whole stacks that show any other.
//!
//! The end-to-end tests and `cargo xtask bench truth` both use this. `docs/development.md` has the
//! format of the files in `workloads/truth/`.

mod calls;
mod program;
mod tally;

pub use self::calls::{Case, KnownCalls};
pub use self::program::{Program, Runtime, SLOWDOWN};
pub use self::tally::Tally;
