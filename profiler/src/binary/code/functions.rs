//! Checks a function's unwind rules against its instructions, where the rules alone mislead.

use std::ops::Range;
use std::sync::Arc;

use profiler_common::Arch;

use super::decode::decode;
use super::instruction::{Action, Destination};
use super::memo::Memo;
use super::{aarch64, x86_64};
use crate::address::ElfAddress;
use crate::binary::elf::Elf;
use crate::binary::unwind::rule::{Cfa, FrameRule, Link, Register, Slot};
use crate::binary::unwind::{UnwindData, UnwindEntry};

/// A prologue is over within this many bytes.
const PROLOGUE_BYTES: u64 = 128;
/// The longest function whose instructions are all followed.
pub const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub struct Functions {
    elf: Arc<Elf>,
    unwind: Arc<UnwindData>,
    linking: Memo<ElfAddress, Option<bool>>,
    parts: Memo<(ElfAddress, ElfAddress), bool>,
    preserving: Memo<(ElfAddress, Register), bool>,
    endless: Memo<ElfAddress, bool>,
}

impl Functions {
    pub fn new(elf: Arc<Elf>, unwind: Arc<UnwindData>) -> Self {
        let (linking, parts, preserving) = (Memo::new(&elf), Memo::new(&elf), Memo::new(&elf));
        Self { endless: Memo::new(&elf), elf, unwind, linking, parts, preserving }
    }

    pub fn clear_cache(&self) {
        self.linking.clear();
        self.parts.clear();
        self.preserving.clear();
        self.endless.clear();
    }

    /// The function around `address`, by its unwind entry or else its symbol.
    pub fn range_at(&self, address: ElfAddress) -> Option<Range<ElfAddress>> {
        let by_symbol = || self.elf.bounds().at(address).filter(|range| !range.is_empty());
        self.unwind.entry_at(address).map(|entry| entry.range).or_else(by_symbol)
    }

    pub(super) fn has_unwind_entry(&self, address: ElfAddress) -> bool {
        (*self.unwind.table()).as_ref().is_ok_and(|table| table.covers(address))
    }

    pub(super) fn actions(&self, range: Range<ElfAddress>) -> Vec<Action> {
        let code = self.elf.bytes(range.clone());
        decode(self.elf.arch(), &code, range.start).map(|each| each.action).collect()
    }

    /// Whether the function that starts at `address` ever links a frame, if that is known.
    pub fn links_frame(&self, address: ElfAddress) -> Option<bool> {
        self.linking.get(address, || {
            let entry = self.unwind.entry_at(address).filter(|_| !self.elf.is_plt(address))?;
            Some(self.checked(entry)?.rows.iter().any(|(_, rule)| rule.link == Link::Linked))
        })
    }

    /// The entry with rules that can be trusted, or none if it does not describe its code.
    pub fn checked(&self, mut entry: UnwindEntry) -> Option<UnwindEntry> {
        if self.has_empty_entry(&entry) {
            return None;
        }
        if self.elf.arch() == Arch::Aarch64 && self.saves_pair_without_linking(&entry) {
            for (_, rule) in entry.rows.iter_mut().filter(|(_, rule)| rule.link == Link::Linked) {
                rule.link = Link::Clobbered;
            }
        }
        Some(entry)
    }

    /// Whether the code at `part` was split off `whole`: it starts inside a frame, and jumps back.
    pub fn is_part_of(&self, part: ElfAddress, whole: &Range<ElfAddress>) -> bool {
        self.parts.get((part, whole.start), || {
            let Some(entry) = self.unwind.entry_at(part) else { return false };
            let jumps_back = |action| matches!(action, Action::Jump(Destination::Direct(to)) if to > whole.start && to < whole.end);
            entry.rule_at(part) != Some(FrameRule::on_entry(self.elf.arch()))
                && self.actions(part..entry.range.end.min(part + MAX_FUNCTION_BYTES)).into_iter().any(jumps_back)
        })
    }

    /// Whether the function that starts at `start` neither returns nor jumps out of itself.
    pub fn never_returns(&self, start: ElfAddress) -> bool {
        self.endless.get(start, || {
            let Some(range) = self.range_at(start) else { return false };
            let leaves = |action| match action {
                Action::Jump(Destination::Direct(to)) => !range.contains(&to),
                action => matches!(action, Action::Return | Action::Jump(_)),
            };
            range.end.bytes_after(start) <= MAX_FUNCTION_BYTES
                && !self.actions(range.clone()).into_iter().any(leaves)
        })
    }

    /// Whether `register` is the same all through the function that starts at `start`.
    pub fn preserves_register(&self, start: ElfAddress, register: Register) -> bool {
        self.preserving.get((start, register), || {
            self.range_at(start).is_some_and(|range| {
                self.elf.arch() == Arch::X86_64
                    && range.end.bytes_after(range.start) <= MAX_FUNCTION_BYTES
                    && x86_64::preserves_register(&self.elf.bytes(range), register)
            })
        })
    }

    /// Whether the rules are of a kind that no compiler emits.
    pub fn is_hand_written(&self, entry: &UnwindEntry) -> bool {
        let usual = match self.elf.arch() {
            Arch::X86_64 => x86_64::COMPILER_CFA_REGISTERS,
            Arch::Aarch64 => aarch64::COMPILER_CFA_REGISTERS,
        };
        let is_unusual = |rule: &FrameRule| match rule.cfa {
            Cfa::Register { register, offset } => {
                let on_frame_pointer = register == usual[0];
                !usual.contains(&register)
                    || (on_frame_pointer && offset > 0 && rule.link != Link::Linked)
            }
            Cfa::Indirect { .. } | Cfa::Expression => {
                self.elf.arch() == Arch::X86_64 && rule.frame_pointer != Slot::AtFramePointer
            }
            Cfa::PltStub { .. } => false,
        };
        entry.rows.iter().any(|(_, rule)| is_unusual(rule)) || self.has_empty_entry(entry)
    }

    /// Whether the entry is empty although the function uses the stack, as in some assembly.
    pub fn has_empty_entry(&self, entry: &UnwindEntry) -> bool {
        let [(start, only_rule)] = entry.rows[..] else { return false };
        let prologue = start..entry.range.end.min(start + PROLOGUE_BYTES / 4);
        let mut is_overwritten = false;
        only_rule == FrameRule::on_entry(self.elf.arch())
            && !self.elf.is_plt(start)
            && (self.actions(prologue).into_iter())
                .take_while(|action| !matches!(action, Action::Return | Action::Jump(_)))
                .any(|action| {
                    // OpenSSL's subroutines use the register freely once their caller has saved it.
                    is_overwritten |= action == Action::OverwritesFramePointer;
                    action == Action::GrowsStack
                        || (action == Action::SavesFramePointer && !is_overwritten)
                })
    }

    /// For an empty entry whose rules cannot be derived: a rule that says so, unless it links a frame.
    pub(super) fn unlinked(&self, range: Range<ElfAddress>) -> Option<UnwindEntry> {
        let prologue = self.actions(range.start..range.end.min(range.start + PROLOGUE_BYTES));
        let rule =
            FrameRule::new(self.elf.arch(), Cfa::Expression, Slot::Elsewhere, Slot::Elsewhere);
        let entry = UnwindEntry { rows: vec![(range.start, rule)], range, is_signal_frame: false };
        (!prologue.contains(&Action::SetsFramePointer)).then_some(entry)
    }

    /// A function that uses x29 for data saves it next to x30 too, but never points it there.
    fn saves_pair_without_linking(&self, entry: &UnwindEntry) -> bool {
        match entry.rows.iter().find(|(_, rule)| rule.link == Link::Linked) {
            // A cold part starts out saved. Its prologue is in another entry.
            Some(&(saved, _)) if saved > entry.range.start => {
                let start = saved.back(PROLOGUE_BYTES).max(entry.range.start);
                let end = (saved + 2 * PROLOGUE_BYTES).min(entry.range.end);
                !self.actions(start..end).contains(&Action::SetsFramePointer)
            }
            _ => false,
        }
    }
}
