//! Answers questions about profiles: what ran, when, and what has changed. No I/O.

pub mod annotation;
mod answer;
mod call_paths;
pub mod callers;
pub mod chart_filter;
pub mod comparison;
pub mod culprits;
pub mod diff;
pub mod dump;
mod filter;
pub mod function_choice;
mod group;
pub mod history;
mod merge;
mod names;
pub mod own;
mod range;
pub mod standing;
pub mod tables;
pub mod threads;
mod timeline;
mod totals;
pub mod unnamed;
pub mod waits;
pub mod wakers;

pub use self::answer::{Answer, Query};
pub use self::filter::Filter;
pub use self::group::Group;
pub use self::names::Names;
pub use self::range::{TimeRange, TimeSpec, local};
pub use self::timeline::{Timeline, TimelineStep};
pub use self::totals::{Totals, WindowTotals};
