//! The second phase: whether each entry of the walk is the caller of the one before.

use profiler_common::unwind::{self, Rule};
use profiler_common::{Arch, Registers};

use super::code_lookup::{CodeLookup, EndRole, UnwindInfo};
use super::judge::Judge;
use super::steps::Step;
use crate::address::{RuntimeAddress, StackEntry};
use crate::binary::rule::{FrameRule, Link};
use crate::profile::{Effect, Marker};

impl<C: CodeLookup> Judge<'_, C> {
    /// Returns the next true entry, or ends the stack.
    pub(super) fn frame(
        &mut self,
        entry: StackEntry,
        info: UnwindInfo,
        may_blame: bool,
    ) -> Option<StackEntry> {
        // Nothing called from before a trampoline, so its own address is the one to name.
        let is_trampoline = info == UnwindInfo::SignalTrampoline;
        let named =
            if is_trampoline { StackEntry::InstructionPointer(entry.address()) } else { entry };
        if self.has_lost_base(entry, info) {
            // The rest of the walk began at a guess, so it proves nothing, even by failing.
            (self.met_unreadable_stack, self.null_end) = (false, None);
            if self.was_found_by_table() {
                (self.walk, self.hit_limit) = (&[], false);
            }
        }
        let starts_coroutine = self.starts_coroutine(entry, info);
        self.judged.steps.push(Step::Frame { entry: named, blame: None });
        if starts_coroutine {
            return None;
        }
        if self.was_found_by_table() {
            let link =
                if let UnwindInfo::Described(rule) = info { rule.link } else { Link::Linked };
            return self.table_step(entry, info, link, may_blame);
        }
        self.has_lost_stack_pointer = match info {
            UnwindInfo::Described(rule) if rule.link == Link::Linked => {
                !rule.has_usual_frame(self.arch)
            }
            _ => self.arch == Arch::Aarch64,
        };
        let link = match info {
            UnwindInfo::Described(rule) => rule.link,
            UnwindInfo::Undescribed => Link::Linked,
            UnwindInfo::Opaque | UnwindInfo::Implausible => {
                return self.end(Marker::Unverified, None);
            }
            UnwindInfo::SignalTrampoline => {
                // arm64 adds a record with the interrupted link register, which may be stale.
                if self.arch == Arch::Aarch64 {
                    self.advance();
                }
                return self.cross_gap(false);
            }
        };
        // A derived rule can cast doubt on the walk, but the function is blamed only if a repair confirms it.
        let may_blame = || {
            may_blame
                && !(self.met_unreadable_stack && self.walk.is_empty())
                && self.code.role(entry) == EndRole::Ordinary
                && self.code.unwind_info(entry) != UnwindInfo::Undescribed
        };
        match link {
            Link::Outermost => None,
            Link::Linked if self.peek(0).is_some_and(|next| self.is_plausible(next)) => {
                self.advance()
            }
            _ if self.has_reached_start() => None,
            Link::Linked => self.end_of_walk(None),
            Link::Untouched if let Some(caller) = self.caller_above_leaf(entry, info) => {
                Some(caller)
            }
            Link::Untouched if let Some(caller) = self.missing_caller() => Some(caller),
            Link::Untouched => self.cross_gap(may_blame()),
            Link::Clobbered if self.is_tagged && self.walk.is_empty() && self.hit_limit => {
                self.end(Marker::TooDeep, None)
            }
            Link::Clobbered if may_blame() => self.end(Marker::Truncated, Some(Effect::Truncates)),
            Link::Clobbered => self.end(Marker::Unverified, None),
        }
    }

    /// Believes the next entry if it was found by the very rule that the file has for this one.
    pub(super) fn table_step(
        &mut self,
        entry: StackEntry,
        info: UnwindInfo,
        link: Link,
        may_blame: bool,
    ) -> Option<StackEntry> {
        // Frame pointers lead from `main` into the C library, so a repair goes as far.
        let is_at_start = link != Link::Linked && self.has_reached_start();
        let leaves_main = || self.peek(0).is_some_and(|next| self.code.is_main(entry, next));
        if is_at_start && !leaves_main() {
            return None;
        }
        let is_interrupted = matches!(entry, StackEntry::InstructionPointer(_));
        let by_runtime = Rule::of_kind(Rule::RUNTIME);
        let rules = match info {
            UnwindInfo::Described(rule) => {
                let rule = rule.packed(self.arch);
                &[rule, rule.from_opcode()][..]
            }
            UnwindInfo::SignalTrampoline => &[Rule::of_kind(Rule::SIGNAL)],
            // The walker has seen a prologue or a return.
            UnwindInfo::Undescribed if is_interrupted => &[
                Rule::on_entry(self.arch).from_opcode(),
                Rule::AFTER_PUSH.from_opcode(),
                Rule::AFTER_THREE_PUSHES,
                by_runtime,
            ],
            UnwindInfo::Undescribed => &[Rule::AFTER_THREE_PUSHES, by_runtime],
            _ => &[],
        };
        let tag = self.walk.first().map(|&next| unwind::tag_of(next));
        let rule = rules.iter().find(|rule| Some(rule.tag()) == tag).copied();
        let on_frame_pointer = Registers::frame_pointer_index(self.arch);
        let is_sound = rule.is_some_and(|rule| {
            let is_by_record = self.arch == Arch::Aarch64 && rule.has_record();
            !self.has_lost_stack_pointer
                || usize::from(rule.base) == on_frame_pointer
                || is_by_record
        });
        let next = match self.advance() {
            Some(next) if info == UnwindInfo::SignalTrampoline => {
                Some(StackEntry::InstructionPointer(next.address()))
            }
            next => next,
        };
        // Generated code only gets its rule on the runtime's word, and must have been entered from C.
        let is_assumed = info == UnwindInfo::Undescribed && rule == Some(Rule::AFTER_THREE_PUSHES);
        let may_be_caller = |next| match is_assumed {
            true => self.code.calls_by_pointer(next),
            false => self.is_plausible(next),
        };
        let Some(next) = next.filter(|&next| is_sound && may_be_caller(next)) else {
            return if self.has_reached_start() {
                None
            } else {
                self.end(Marker::Unverified, None)
            };
        };
        self.has_lost_stack_pointer = false;
        self.judged.is_repaired |= !is_at_start
            && (link != Link::Linked || info == UnwindInfo::SignalTrampoline || is_assumed);
        if link != Link::Linked && may_blame && self.code.role(entry) == EndRole::Ordinary {
            self.blame(Some(if link == Link::Untouched {
                Effect::Skips
            } else {
                Effect::Truncates
            }));
        }
        Some(next)
    }

    /// The walker only has the leaf's registers. One of them is the caller's too if nothing else has
    /// run since the call, and the leaf preserves it.
    fn has_lost_base(&self, entry: StackEntry, info: UnwindInfo) -> bool {
        let UnwindInfo::Described(rule) = info else { return false };
        rule.untracked_base(self.arch).is_some_and(|base| match self.judged.steps[..] {
            [] => false,
            [Step::Frame { entry: leaf, .. }] => {
                !(self.code.calls(entry, leaf) && self.code.preserves_register(leaf, base))
            }
            _ => true,
        })
    }

    fn missing_caller(&self) -> Option<StackEntry> {
        let (last, below) = self.judged.steps.split_last()?;
        let callee = if let Some(step) = below.last() { Some(step.entry()?) } else { None };
        self.code.missing_caller(callee, last.entry()?, self.peek(0)?)
    }

    /// A function that has called the leaf without using the stack has its own return address right
    /// above the leaf's. Go's stubs for the write barrier do that before Go 1.21.
    fn caller_above_leaf(&self, entry: StackEntry, info: UnwindInfo) -> Option<StackEntry> {
        let is_stub = info == UnwindInfo::Described(FrameRule::on_entry(Arch::X86_64));
        let slot =
            self.judged.leaf_frame_end.filter(|_| is_stub && self.judged.steps.len() == 2)?;
        let address = self.leaf_state.as_ref()?.word_at(slot)?;
        Some(StackEntry::ReturnAddress(RuntimeAddress(address)))
            .filter(|&caller| self.code.calls(caller, entry))
    }

    pub(super) fn cross_gap(&mut self, blame: bool) -> Option<StackEntry> {
        if !self.resumes_after_gap() {
            return self.end_of_walk(blame.then_some(Effect::Truncates));
        }
        self.mark(Marker::CallerMissing, blame.then_some(Effect::Skips));
        self.advance()
    }

    /// A hidden caller may have left a pointer to its locals in the register, and stacks are full of
    /// stale return addresses. So one plausible entry is not enough: it needs more evidence.
    fn resumes_after_gap(&self) -> bool {
        let Some(next) = self.peek(0) else { return false };
        let chain_goes_on = || match self.peek(1) {
            Some(after) => self.is_plausible(after),
            None => self.hit_limit,
        };
        let is_linked = match self.code.unwind_info(next) {
            UnwindInfo::Implausible | UnwindInfo::Opaque => return false,
            UnwindInfo::Described(rule) => rule.link == Link::Linked,
            UnwindInfo::Undescribed | UnwindInfo::SignalTrampoline => true,
        };
        (is_linked && chain_goes_on())
            || self.code.calls_linking_function(next)
            || self.code.role(next) == EndRole::ThreadStart
    }
}
