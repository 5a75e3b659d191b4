//! Everything that a binary can say about one stack entry.

use super::Binary;
use super::instruction::{self, Action, Destination};
use super::rule::{FrameRule, Link};
use crate::address::{ElfAddress, StackEntry};

/// Enough for the longest call, and for a signal trampoline.
const WINDOW_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// None without unwind data.
    pub rule: Option<FrameRule>,
    /// Where the function starts, by its unwind entry or else its symbol.
    pub function: Option<ElfAddress>,
    pub arrival: Arrival,
}

/// How a thread can have got to a stack entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It was running there.
    Interrupted,
    /// By returning from a call, with the callee if the instruction names it.
    Call(Option<ElfAddress>),
    /// By returning from a signal handler.
    SignalReturn,
    /// It cannot have: the entry is garbage, or was planted by a runtime.
    Impossible,
}

impl Binary {
    pub fn site(&self, entry: StackEntry<ElfAddress>) -> Site {
        self.sites.get(entry, || self.examine(entry))
    }

    /// Whether the function that starts at `address` ever links a frame, if that is known.
    pub fn links_frame(&self, address: ElfAddress) -> Option<bool> {
        self.linking.get(address, || {
            let entry = self.unwind_entry_at(address).filter(|_| !self.is_plt(address))?;
            Some(self.checked(entry)?.rows.iter().any(|(_, rule)| rule.link == Link::Linked))
        })
    }

    fn examine(&self, entry: StackEntry<ElfAddress>) -> Site {
        let (arch, address, at) = (self.arch(), entry.address(), entry.instruction());
        let unwind_entry = self.unwind_entry_at(at);
        let function = (unwind_entry.as_ref().map(|entry| entry.range.start))
            .or_else(|| Some(self.symbols().at(at)?.range.start));
        let in_signal_frame = unwind_entry.as_ref().is_some_and(|entry| entry.is_signal_frame);
        let mut rule = unwind_entry.and_then(|entry| self.checked(entry)?.rule_at(at));
        let ahead = self.bytes(address..address + WINDOW_BYTES);
        let arrival = match entry {
            _ if instruction::is_signal_return(arch, &ahead) => Arrival::SignalReturn,
            StackEntry::InstructionPointer(_) if in_signal_frame => Arrival::SignalReturn,
            StackEntry::InstructionPointer(_) => {
                // Not all compilers describe epilogues, and most linkers skip their own stubs.
                let next = instruction::decode(arch, &ahead, address).next();
                let returns = next.is_some_and(|next| next.action == Action::Return);
                if returns || (rule.is_none() && (self.is_plt(at) || function == Some(at))) {
                    rule = Some(FrameRule::on_entry(arch));
                }
                Arrival::Interrupted
            }
            StackEntry::ReturnAddress(_) => self.call_before(address),
        };
        Site { rule, function, arrival }
    }

    fn call_before(&self, address: ElfAddress) -> Arrival {
        let behind = (1..=WINDOW_BYTES)
            .rev()
            .map(|length| address.back(length))
            .find(|start| self.is_code(*start))
            .map(|start| self.bytes(start..address));
        match behind.and_then(|code| instruction::final_call(self.arch(), &code, address)) {
            Some(Destination::Direct(callee)) if self.is_code(callee) => {
                Arrival::Call(Some(callee))
            }
            // The bytes of a longer call can look like a direct one to nowhere.
            Some(_) => Arrival::Call(None),
            None => Arrival::Impossible,
        }
    }
}
