//! The judge, which decides how much of a frame-pointer walk is true.
//!
//! The kernel follows whatever the frame pointer holds. Whether an entry is really the caller of
//! the one before depends on what that function had done to the register, which its unwind rule says.

mod code_lookup;
mod ending;
mod frames;
mod judge;
mod leaf;
mod leaf_state;
mod steps;
#[cfg(test)]
mod tests;

use profiler_common::{Arch, SampleRecord};

use self::code_lookup::CodeLookup;
use self::judge::{Judge, NullEnd};
use self::leaf_state::LeafState;
use self::steps::Judged;
pub use self::steps::Step;
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::Snapshot;
use crate::profile::{Marker, Verdict};
use crate::sampler::RawSample;

pub enum UserStack {
    /// Empty for a thread that only runs in the kernel.
    Judged(Judged),
    /// 32-bit code, whose registers and frames we would misread.
    Unsupported,
}

impl UserStack {
    pub fn of(sample: &RawSample, process: &Snapshot) -> Self {
        let (arch, record) = (Arch::HOST, &sample.record);
        let in_kernel = record.flags & SampleRecord::IN_KERNEL != 0;
        let registers =
            (record.flags & SampleRecord::HAS_REGISTERS != 0).then_some(&record.registers);
        if process.is_kernel_thread {
            return Self::Judged(Judged::default());
        }
        if registers.is_some_and(|registers| registers.in_32_bit_mode(arch)) {
            return Self::Unsupported;
        }
        // Halfway through an exec the registers are the old program's and the mappings the new one's.
        let is_in_exec =
            in_kernel && registers.is_some_and(|registers| registers.entered_exec(arch));
        let judge = Judge {
            arch,
            code: &process.locator(),
            leaf_state: registers.map(|registers| LeafState {
                arch,
                registers,
                stack_top: record
                    .stack_top
                    .get(..record.stack_top_len as usize)
                    .unwrap_or_default(),
                address_mask: if arch == Arch::Aarch64 { process.address_mask() } else { u64::MAX },
            }),
            walk: if is_in_exec { &[] } else { &sample.user.entries },
            runtime_frames: sample.section(),
            hit_limit: sample.user.hit_limit,
            is_tagged: record.flags & SampleRecord::TAGGED != 0,
            has_frameless_jit: sample
                .native_walker()
                .is_some_and(|it| it.facts().has_frameless_code),
            met_unreadable_stack: record.flags & SampleRecord::RULE_FAILED != 0
                || (registers.is_some() && record.stack_top_len == 0),
            null_end: (record.flags & SampleRecord::ENDS_AT_NULL != 0).then_some(
                match record.flags & SampleRecord::RULE_FAILED {
                    0 => NullEnd::ByFramePointer,
                    _ => NullEnd::ByRule,
                },
            ),
            has_lost_stack_pointer: false,
            judged: Judged {
                steps: Vec::with_capacity(sample.user.entries.len() + 2),
                ..Judged::default()
            },
        };
        Self::Judged(judge.run())
    }

    pub fn steps(&self) -> &[Step] {
        match self {
            Self::Judged(judged) => &judged.steps,
            Self::Unsupported => &[Step::Marker(Marker::Unverified)],
        }
    }

    pub fn leaf_frame_end(&self) -> Option<u64> {
        if let Self::Judged(judged) = self { judged.leaf_frame_end } else { None }
    }

    /// Whether the thread was between two coroutines.
    pub fn is_switching(&self) -> bool {
        matches!(self, Self::Judged(Judged { is_switching: true, .. }))
    }

    pub fn verdict(&self) -> Verdict {
        let whole = match self {
            Self::Judged(Judged { is_repaired: true, .. }) => Verdict::Repaired,
            _ => Verdict::Complete,
        };
        let of_step = |step: &Step| match step {
            Step::Marker(marker) => marker.verdict(),
            Step::Frame { .. } => whole,
        };
        self.steps().iter().map(of_step).max().unwrap_or(Verdict::Complete)
    }
}

impl<C: CodeLookup> Judge<'_, C> {
    fn run(mut self) -> Judged {
        let leaf = self.walk.split_off_first().map(|&address| RuntimeAddress(address));
        let mut next = match leaf.map(StackEntry::InstructionPointer) {
            Some(leaf) if self.stops_at_boundary(leaf) => None,
            Some(leaf) => self.leaf(leaf),
            None => self.end(Marker::Unverified, None),
        };
        while let Some(entry) = next.filter(|&entry| !self.stops_at_boundary(entry)) {
            next = self.frame(entry, self.unwind_info_at(entry), true);
        }
        self.judged
    }
}
