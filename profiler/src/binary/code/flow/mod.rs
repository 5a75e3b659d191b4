//! Works out the rule at one instruction that has neither unwind data nor a known function around it,
//! as in all of musl.

mod aarch64;
mod x86_64;

use std::sync::Arc;

use profiler_common::Arch;

pub use self::x86_64::{Search, successors};
use super::memo::Memo;
use super::runtime_code::RuntimeCode;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::elf::Elf;
use crate::binary::unwind::rule::FrameRule;

pub struct Flow {
    elf: Arc<Elf>,
    runtime: Arc<RuntimeCode>,
    rules: Memo<StackEntry<ElfAddress>, FrameRule>,
}

impl Flow {
    pub fn new(elf: Arc<Elf>, runtime: Arc<RuntimeCode>) -> Self {
        Self { rules: Memo::new(&elf), elf, runtime }
    }

    pub fn clear_cache(&self) {
        self.rules.clear();
    }

    /// If the code proves nothing, the rule says that the frame pointer may hold anything.
    /// None in a file with a runtime's built-ins, which have conventions and a walker of their own.
    pub fn rule_at(&self, entry: StackEntry<ElfAddress>) -> Option<FrameRule> {
        let read = |range| self.elf.bytes(range);
        let search = || match self.elf.arch() {
            Arch::X86_64 => Search::new(&read).rule_at(entry),
            Arch::Aarch64 => {
                let at = entry.address();
                let mut segments = self.elf.layout.segments.iter();
                let segment = segments.find(|it| it.addresses().contains(&entry.instruction()));
                let start = at.back(aarch64::REACH_BYTES).max(segment.map_or(at, |it| it.address));
                aarch64::rule_at(&read(start..at + aarch64::REACH_BYTES), start, entry)
            }
        };
        self.runtime.built_ins().is_none().then(|| self.rules.get(entry, search))
    }

    /// Whether the function that starts at `start` gets to `address` without leaving for another.
    pub fn leads_to(&self, start: ElfAddress, address: ElfAddress) -> bool {
        self.elf.arch() == Arch::X86_64
            && Search::new(&|range| self.elf.bytes(range)).leads_to(start, address)
    }
}
