//! The judge's state: the entries that are left of the walk, and the steps so far.

use profiler_common::unwind::{self, ADDRESS_MASK};
use profiler_common::{Arch, runtime};

use super::code_lookup::{CodeLookup, UnwindInfo};
use super::leaf_state::LeafState;
use super::steps::{Judged, Step};
use crate::address::{RuntimeAddress, StackEntry};
use crate::profile::{Effect, Marker};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NullEnd {
    ByRule,
    ByFramePointer,
}

pub struct Judge<'a, C> {
    pub arch: Arch,
    pub code: &'a C,
    /// None if the kernel could not give the user registers.
    pub leaf_state: Option<LeafState<'a>>,
    /// The kernel's walk, leaf first. Entries that have been judged are taken off the front.
    pub walk: &'a [u64],
    /// What the walker of Node or the JVM has found at each entry.
    pub runtime_frames: &'a [runtime::Frame],
    pub hit_limit: bool,
    /// The walk is that of `--repair`, whose entries say how they were found.
    pub is_tagged: bool,
    /// Generated code may keep data in the frame pointer, so only the walker can find its caller.
    pub has_frameless_jit: bool,
    /// The walk ended at memory that could not be read, as when the process is exiting.
    pub met_unreadable_stack: bool,
    /// How the walker of `--repair` has found that the last frame's return address is zero.
    pub null_end: Option<NullEnd>,
    /// The walker of `--repair` has passed a frame without learning where the stack pointer was.
    pub has_lost_stack_pointer: bool,
    pub judged: Judged,
}

impl<C: CodeLookup> Judge<'_, C> {
    pub(super) fn unwind_info_at(&self, entry: StackEntry) -> UnwindInfo {
        match self.code.unwind_info(entry) {
            UnwindInfo::Undescribed => {
                self.code.derived_rule(entry).map_or(UnwindInfo::Undescribed, UnwindInfo::Described)
            }
            UnwindInfo::Implausible if self.runs_function(entry) => UnwindInfo::Undescribed,
            code => code,
        }
    }

    pub(super) fn was_found_by_table(&self) -> bool {
        self.is_tagged && self.walk.first().is_some_and(|&next| unwind::tag_of(next) != 0)
    }

    pub(super) fn mark(&mut self, marker: Marker, effect: Option<Effect>) {
        self.blame(effect);
        self.judged.steps.push(Step::Marker(marker));
    }

    pub(super) fn blame(&mut self, effect: Option<Effect>) {
        if let Some(Step::Frame { blame, .. }) = self.judged.steps.last_mut() {
            *blame = effect;
        }
    }

    pub(super) fn is_plausible(&self, entry: StackEntry) -> bool {
        self.code.unwind_info(entry) != UnwindInfo::Implausible || self.runs_function(entry)
    }

    /// When V8 deoptimizes a function, it gives its frames return addresses that follow no call.
    fn runs_function(&self, entry: StackEntry) -> bool {
        let mut frames = self.runtime_frames.iter();
        frames.any(|frame| frame.entry & ADDRESS_MASK == entry.address().0 && frame.function != 0)
    }

    pub(super) fn peek(&self, index: usize) -> Option<StackEntry> {
        let mask = if self.is_tagged { ADDRESS_MASK } else { u64::MAX };
        self.walk.get(index).map(|&entry| StackEntry::ReturnAddress(RuntimeAddress(entry & mask)))
    }

    pub(super) fn advance(&mut self) -> Option<StackEntry> {
        let next = self.peek(0);
        self.walk.split_off_first();
        next
    }
}
