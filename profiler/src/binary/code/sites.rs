//! Everything that a binary can say about one stack entry.

use std::sync::Arc;

use super::decode::{decode, final_call, is_signal_return};
use super::functions::Functions;
use super::instruction::{Action, Destination};
use super::memo::Memo;
use super::runtime_code::RuntimeCode;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::elf::Elf;
use crate::binary::unwind::UnwindData;
use crate::binary::unwind::rule::FrameRule;

/// Enough for the longest call, and for a signal trampoline.
const WINDOW_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// None without unwind data.
    pub rule: Option<FrameRule>,
    /// Where the function starts, by its unwind entry, a runtime's table or else its symbol.
    pub function: Option<ElfAddress>,
    pub reached_by: ReachedBy,
}

/// How a thread can have got to a stack entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReachedBy {
    /// The thread was running there.
    Interrupted,
    /// By returning from a call, with the callee if the instruction names it.
    Call(Option<ElfAddress>),
    /// By returning from a signal handler.
    SignalReturn,
    /// In no way: the entry is garbage, or was planted by a runtime.
    Impossible,
}

pub struct Sites {
    elf: Arc<Elf>,
    unwind: Arc<UnwindData>,
    functions: Arc<Functions>,
    runtime: Arc<RuntimeCode>,
    cache: Memo<StackEntry<ElfAddress>, Site>,
}

impl Sites {
    pub fn new(
        elf: Arc<Elf>,
        unwind: Arc<UnwindData>,
        functions: Arc<Functions>,
        runtime: Arc<RuntimeCode>,
    ) -> Self {
        Self { cache: Memo::new(&elf), elf, unwind, functions, runtime }
    }

    pub fn clear_cache(&self) {
        self.cache.clear();
    }

    pub fn at(&self, entry: StackEntry<ElfAddress>) -> Site {
        self.cache.get(entry, || self.examine(entry))
    }

    fn examine(&self, entry: StackEntry<ElfAddress>) -> Site {
        let (arch, address, at) = (self.elf.arch(), entry.address(), entry.instruction());
        let unwind_entry = self.unwind.entry_at(at);
        let in_table = self.runtime.site(entry);
        let function = (unwind_entry.as_ref().map(|entry| entry.range.start))
            .or(in_table.map(|site| site.function))
            .or_else(|| Some(self.elf.bounds().at(at)?.start));
        let in_signal_frame = unwind_entry.as_ref().is_some_and(|entry| entry.is_signal_frame);
        // A runtime's table is the unwind data of assembly that breaks the chain.
        let mut rule = (unwind_entry.and_then(|entry| self.functions.checked(entry)?.rule_at(at)))
            .or_else(|| in_table.filter(|site| site.borrows_frame_pointer)?.rule);
        let ahead = self.elf.bytes(address..address + WINDOW_BYTES);
        let reached_by = match entry {
            _ if is_signal_return(arch, &ahead) => ReachedBy::SignalReturn,
            StackEntry::InstructionPointer(_) if in_signal_frame => ReachedBy::SignalReturn,
            StackEntry::InstructionPointer(_) if in_table.is_some() => ReachedBy::Interrupted,
            StackEntry::InstructionPointer(_) => {
                // Not all compilers describe epilogues, and most linkers skip their own stubs.
                let next = decode(arch, &ahead, address).next();
                let returns = next.is_some_and(|next| next.action == Action::Return);
                if returns || (rule.is_none() && (self.elf.is_plt(at) || function == Some(at))) {
                    rule = Some(FrameRule::on_entry(arch));
                }
                ReachedBy::Interrupted
            }
            StackEntry::ReturnAddress(_) => self.call_before(address),
        };
        Site { rule, function, reached_by }
    }

    fn call_before(&self, address: ElfAddress) -> ReachedBy {
        let behind = (1..=WINDOW_BYTES)
            .rev()
            .map(|length| address.back(length))
            .find(|start| self.elf.is_code(*start))
            .map(|start| self.elf.bytes(start..address));
        match behind.and_then(|code| final_call(self.elf.arch(), &code, address)) {
            Some(Destination::Direct(callee)) if self.elf.is_code(callee) => {
                ReachedBy::Call(Some(callee))
            }
            // The bytes of a longer call can look like a direct one to nowhere.
            Some(_) => ReachedBy::Call(None),
            None => ReachedBy::Impossible,
        }
    }
}
