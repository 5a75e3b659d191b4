//! Queries over a history of windows, which may have been merged and rolled up.

mod catalog;
mod chart;
mod reading;
mod sum;

pub use self::catalog::{Archive, Catalog, Piece, bounds, extent};
pub use self::chart::{History, HistoryChart};
pub use self::sum::Reading;
