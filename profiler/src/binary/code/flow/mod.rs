//! Works out the rule at one instruction that has neither unwind data nor a known function around it,
//! as in all of musl.

mod aarch64;
mod v8;
mod x86_64;

use std::sync::Arc;

use profiler_common::Arch;

pub use self::v8::BuiltInFrame;
use super::landmarks::{Landmark, Landmarks};
use super::memo::Memo;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::elf::Elf;
use crate::binary::unwind::rule::FrameRule;

pub struct Flow {
    elf: Arc<Elf>,
    landmarks: Arc<Landmarks>,
    rules: Memo<StackEntry<ElfAddress>, FrameRule>,
    built_ins: Memo<ElfAddress, BuiltInFrame>,
}

impl Flow {
    pub fn new(elf: Arc<Elf>, landmarks: Arc<Landmarks>) -> Self {
        Self { rules: Memo::new(&elf), built_ins: Memo::new(&elf), elf, landmarks }
    }

    pub fn clear_cache(&self) {
        self.rules.clear();
        self.built_ins.clear();
    }

    /// If the code proves nothing, the rule says that the frame pointer may hold anything.
    /// None in V8's built-ins, which have conventions and a walker of their own.
    pub fn rule_at(&self, entry: StackEntry<ElfAddress>) -> Option<FrameRule> {
        let read = |range| self.elf.bytes(range);
        let search = || match self.elf.arch() {
            Arch::X86_64 => x86_64::Search::new(&read).rule_at(entry),
            Arch::Aarch64 => {
                let at = entry.address();
                let mut segments = self.elf.layout.segments.iter();
                let segment = segments.find(|it| it.addresses().contains(&entry.instruction()));
                let start = at.back(aarch64::REACH_BYTES).max(segment.map_or(at, |it| it.address));
                aarch64::rule_at(&read(start..at + aarch64::REACH_BYTES), start, entry)
            }
        };
        (!self.has_v8()).then(|| self.rules.get(entry, search))
    }

    /// For a thread that was interrupted at `address`. None unless the file has V8 for x86-64.
    pub fn built_in_frame(&self, address: ElfAddress) -> Option<BuiltInFrame> {
        let read = |range| self.elf.bytes(range);
        let search = || {
            let mut code = x86_64::Search::new(&read);
            v8::frame_at(address, |at| code.decode(at))
        };
        (self.elf.arch() == Arch::X86_64 && self.has_v8())
            .then(|| self.built_ins.get(address, search))
    }

    fn has_v8(&self) -> bool {
        self.landmarks.has(Landmark::V8)
    }

    /// Whether the function that starts at `start` gets to `address` without leaving for another.
    pub fn leads_to(&self, start: ElfAddress, address: ElfAddress) -> bool {
        self.elf.arch() == Arch::X86_64
            && x86_64::Search::new(&|range| self.elf.bytes(range)).leads_to(start, address)
    }
}
