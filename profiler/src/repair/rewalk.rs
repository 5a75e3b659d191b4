//! Walks the copy of a stack with the kernel's walker, by rules that come straight from the files.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use profiler_common::section::{Sections, UserEntry};
use profiler_common::unwind::{Cursor, Node, NodeKey, Page, Rule, StackPage, Tables};
use profiler_common::{
    Arch, CodeObject, KernelSettings, Memory, OwnIds, SampleDraft, SampleRecord, Trouble, WalkHost,
};

use crate::address::{ElfAddress, RuntimeAddress, StackEntry};
use crate::binary::{Binary, ReachedBy};
use crate::process::{Location, Locator, MappedFile, Snapshot};
use crate::sampler::{RawSample, StackCopy, Walk};
use crate::sys::budget::Charge;

/// No stack is below this, so a read there follows a frame pointer that is zero or holds a count.
const LOWEST_STACK: u64 = 1 << 16;

/// A sample whose walk has lacked a rule.
pub struct Miss {
    pub process: Arc<Snapshot>,
    record: SampleRecord,
    /// The kernel has followed the frame pointer where it lacked a rule.
    kernel_walk: Walk,
    copy: StackCopy,
    _charge: Charge,
}

/// A walk, and the flags of its sample, which say how it has ended.
pub struct Rewalk(Walk, u32);

pub struct Outcome<'a> {
    /// None if the kernel's walk has come at least as far.
    pub rewalk: Option<Rewalk>,
    /// The instructions whose rules were needed.
    pub visited: Vec<(&'a MappedFile, ElfAddress)>,
    /// The stack goes on past the copy.
    pub is_cut: bool,
}

impl Miss {
    /// Takes the copy out of the sample. None if there is none, or no memory to keep it.
    pub fn take(sample: &mut RawSample, process: &Arc<Snapshot>) -> Option<Self> {
        let copy = sample.stack_copy.take()?;
        Some(Self {
            _charge: Charge::new(copy.bytes() as u64).ok()?,
            process: process.clone(),
            record: sample.record,
            kernel_walk: sample.user.clone(),
            copy,
        })
    }

    pub fn bytes(&self) -> usize {
        self.copy.bytes()
    }

    /// Generated code in `generated` has [`Rule::AFTER_THREE_PUSHES`]. `draft` is only scratch space.
    pub fn walk<'a>(&'a self, generated: &[Range<u64>], draft: &mut SampleDraft) -> Outcome<'a> {
        draft.record = self.record;
        draft.begin();
        draft.record.flags &= !(SampleRecord::RULE_FAILED | SampleRecord::ENDS_AT_NULL);
        let mut host = Host {
            miss: self,
            locator: self.process.locator(),
            generated,
            settings: KernelSettings { arch: Arch::HOST as u32, ..Zeroable::zeroed() },
            page: Page { address_mask: self.process.address_mask(), ..Page::zeroed() },
            draft,
            visited: RefCell::default(),
            is_cut: Cell::new(false),
        };
        Cursor::zeroed().add_frames(&mut host);
        let Host { draft, visited, is_cut, .. } = host;
        let entries: Arc<[u64]> =
            bytemuck::cast_slice(Sections(draft.section_words()).get::<UserEntry>()).into();
        let kernels = &self.kernel_walk.entries;
        // Frame pointers may have led the kernel on, where the copy has ended.
        let is_worse = kernels.len() > entries.len()
            && kernels.starts_with(&entries)
            && draft.troubles & Trouble::AT_A_FRAME != 0;
        let walk = Walk { entries, hit_limit: draft.has(Trouble::TooDeep) };
        Outcome {
            rewalk: (!is_worse).then_some(Rewalk(walk, draft.record.flags)),
            visited: visited.into_inner(),
            is_cut: is_cut.get(),
        }
    }
}

impl Rewalk {
    pub fn put_in(self, sample: &mut RawSample) {
        Self(sample.user, sample.record.flags) = self;
    }
}

struct Host<'a, 'b> {
    miss: &'a Miss,
    locator: Locator<'a>,
    generated: &'b [Range<u64>],
    settings: KernelSettings,
    /// Has no version, so that the walker asks for each rule by itself.
    page: Page,
    draft: &'b mut SampleDraft,
    visited: RefCell<Vec<(&'a MappedFile, ElfAddress)>>,
    is_cut: Cell<bool>,
}

impl Tables for Host<'_, '_> {
    fn page(&self, _: u32) -> Option<&Page> {
        Some(&self.page)
    }

    fn node(&self, _: NodeKey) -> Option<&Node> {
        None
    }

    fn rule(&self, _: u16) -> Option<&Rule> {
        None
    }

    fn rule_without_table(&self, instruction: u64, is_interrupted: bool) -> Rule {
        let entry =
            if is_interrupted { StackEntry::InstructionPointer } else { StackEntry::ReturnAddress };
        let rule = match self.locator.locate(entry(RuntimeAddress(instruction))) {
            Location::Binary { file, binary, entry } => {
                self.visited.borrow_mut().push((file, entry.instruction()));
                rule_in_file(binary, entry)
            }
            _ => self
                .generated
                .iter()
                .any(|it| it.contains(&instruction))
                .then_some(Rule::AFTER_THREE_PUSHES),
        };
        rule.unwrap_or(Rule::of_kind(Rule::FOLLOW))
    }
}

/// The judge asks the same questions next, and finds the answers cached.
fn rule_in_file(binary: &Binary, entry: StackEntry<ElfAddress>) -> Option<Rule> {
    let site = binary.sites.at(entry);
    if site.reached_by == ReachedBy::SignalReturn {
        return Some(Rule::of_kind(Rule::SIGNAL));
    }
    let rule = site.rule.or_else(|| binary.derived.rule_at(entry.instruction()))?;
    Some(rule.packed(binary.elf.arch()))
}

impl Memory for Host<'_, '_> {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let SampleRecord { registers, leaf_code, .. } = &self.miss.record;
        if address == registers.instruction_pointer(Arch::HOST) {
            return leaf_code.read_into(0, buffer);
        }
        let span = StackPage::span(registers.stack_pointer(Arch::HOST));
        // Only the last read counts. A walk goes on if it cannot read the code that a signal has interrupted.
        self.is_cut.set(address >= LOWEST_STACK && !span.contains(&address));
        self.miss.copy.read_into(address, buffer)
    }
}

impl WalkHost for Host<'_, '_> {
    type CodeBuffer = CodeObject;

    fn settings(&self) -> &KernelSettings {
        &self.settings
    }

    fn draft(&self) -> &SampleDraft {
        self.draft
    }

    fn draft_mut(&mut self) -> &mut SampleDraft {
        self.draft
    }

    fn own_ids(&self, _: [u64; 2]) -> Option<OwnIds> {
        None
    }

    fn send_code(&mut self, _: &mut CodeObject) -> Option<()> {
        None
    }
}
