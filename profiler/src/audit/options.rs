//! What an audit accepts, and how much it reports.

use globset::GlobSet;

pub struct AuditOptions {
    pub min_percent_linked: f64,
    pub ignore: GlobSet,
    pub listing: Listing,
}

/// Which functions a report names.
#[derive(Clone, Copy)]
pub enum Listing {
    None,
    Harmful,
    All,
}
