//! What repair has left out, window by window.

use std::collections::BTreeSet;

use crate::profile::Note;

#[derive(Clone, Default)]
pub struct RepairReport {
    /// The most kernel memory that tables have taken.
    pub peak_bytes: u64,
    pub notes: BTreeSet<Note>,
}

/// A window gets each note that held at some time in it.
#[derive(Default)]
pub struct RepairReports {
    latest: RepairReport,
    in_window: RepairReport,
}

impl RepairReports {
    pub fn add(&mut self, report: RepairReport) {
        self.in_window.peak_bytes = report.peak_bytes;
        self.in_window.notes.extend(report.notes.iter().cloned());
        self.latest = report;
    }

    pub fn take(&mut self) -> RepairReport {
        std::mem::replace(&mut self.in_window, self.latest.clone())
    }
}
