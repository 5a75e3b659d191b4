//! The unwind rules of one function.

use std::ops::Range;

use profiler_common::Arch;
use profiler_common::unwind::Rule;

use super::rule::FrameRule;
use crate::address::ElfAddress;

/// The rules of one function, or of one part of it.
pub struct UnwindEntry<R = FrameRule> {
    pub range: Range<ElfAddress>,
    /// Each rule holds from its address up to the next one.
    pub rows: Vec<(ElfAddress, R)>,
    pub is_signal_frame: bool,
}

impl UnwindEntry {
    pub fn rule_at(&self, address: ElfAddress) -> Option<FrameRule> {
        let after = self.rows.partition_point(|(start, _)| *start <= address);
        self.rows[..after].last().map(|(_, rule)| *rule)
    }

    pub fn packed(&self, arch: Arch) -> UnwindEntry<Rule> {
        let rows = self.rows.iter().map(|(at, rule)| (*at, rule.packed(arch))).collect();
        UnwindEntry { range: self.range.clone(), rows, is_signal_frame: self.is_signal_frame }
    }
}
