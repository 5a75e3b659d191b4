//! The first phase: the interrupted function, whose caller may be only in the registers or on top
//! of the stack.

use super::code_lookup::{CodeLookup, UnwindInfo};
use super::judge::Judge;
use super::steps::Step;
use crate::address::StackEntry;
use crate::binary::BuiltInFrame;
use crate::binary::rule::{FrameRule, Link};

impl<C: CodeLookup> Judge<'_, C> {
    /// Returns the next true entry, or ends the stack.
    pub(super) fn leaf(&mut self, leaf: StackEntry) -> Option<StackEntry> {
        let mut info = self.unwind_info_at(leaf);
        let Some(leaf_state) = &self.leaf_state else {
            // Most likely a system call wrapper, and no culprit on a kernel that gives us registers.
            let is_restorable =
                matches!(info, UnwindInfo::Described(rule) if rule.link == Link::Untouched);
            return self.frame(leaf, info, !is_restorable);
        };
        let at = leaf.address();
        let caller_by =
            |rule: &FrameRule| leaf_state.return_address(rule, at).map(StackEntry::ReturnAddress);
        let described = info;
        let built_in =
            (info == UnwindInfo::Undescribed).then(|| self.code.built_in_frame(leaf)).flatten();
        let caller = match &mut info {
            UnwindInfo::Described(rule) => {
                self.judged.leaf_frame_end = leaf_state.cfa(rule, at);
                rule.link = leaf_state.link(rule, at);
                caller_by(rule).filter(|_| rule.link == Link::Untouched)
            }
            UnwindInfo::Undescribed if let Some(frame) = built_in => {
                caller_by(&FrameRule::on_entry(self.arch))
                    .filter(|_| frame == BuiltInFrame::Frameless)
            }
            // A call to this very function that the walk does not have shows that it has no frame.
            UnwindInfo::Undescribed => caller_by(&FrameRule::on_entry(self.arch))
                .filter(|&caller| self.code.calls(caller, leaf) && self.peek(0) != Some(caller)),
            _ => None,
        };
        let caller = caller.filter(|&caller| self.is_plausible(caller));
        if let (UnwindInfo::Described(rule), true) = (info, self.was_found_by_table()) {
            self.judged.steps.push(Step::Frame { entry: leaf, blame: None });
            let link = if caller.is_some() { Link::Linked } else { rule.link };
            let may_blame = link == Link::Clobbered || self.code.is_frameless(leaf);
            return self.table_step(leaf, described, link, may_blame);
        }
        let leads_on = |&caller: &_| {
            !self.has_frameless_jit || self.code.unwind_info(caller) != UnwindInfo::Undescribed
        };
        match caller.filter(|_| !self.was_found_by_table()).filter(leads_on) {
            Some(caller) => {
                self.judged.steps.push(Step::Frame { entry: leaf, blame: None });
                Some(caller)
            }
            // The walker names a JavaScript caller by its frame, but a built-in one has only its address.
            None if built_in.is_some_and(|frame| frame != BuiltInFrame::Linked)
                && !self.was_found_by_table()
                && self.runtime_frames.first().is_none_or(|frame| frame.function == 0) =>
            {
                self.judged.steps.push(Step::Frame { entry: leaf, blame: None });
                self.cross_gap(false)
            }
            None => {
                // Not a stub, nor a prologue or epilogue whose caller happened to be out of reach.
                let is_transient = matches!(info, UnwindInfo::Described(rule) if rule.link == Link::Untouched)
                    && !self.code.is_frameless(leaf);
                self.frame(leaf, info, !is_transient)
            }
        }
    }
}
