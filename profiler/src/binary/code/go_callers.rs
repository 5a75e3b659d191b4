//! Before Go 1.21, `systemstack` and `asmcgocall` link no frame, and so hide their caller from a walk.
//! So does a prologue or epilogue whose return address is too far up the stack for a sample to have it.
//! The code around them often shows which call that was.

use profiler_common::Arch;

use super::decode::decode;
use super::instruction::{Action, Destination};
use crate::address::ElfAddress;
use crate::binary::elf::Elf;
use crate::binary::go::GoTable;

/// A closure is at most this many functions after the one that makes it.
const MAX_CLOSURES: usize = 16;
const MAX_FUNCTION_BYTES: u64 = 64 << 10;

/// Three functions of a stack, by their starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Gap {
    pub callee: Option<ElfAddress>,
    pub frameless: ElfAddress,
    /// The missing one, if the next entry's call names it.
    pub caller: Option<ElfAddress>,
}

impl Gap {
    /// The return address that is missing: after the caller's only call of the frameless function, or
    /// else after its only call to which it passes the callee.
    pub fn return_address(self, elf: &Elf, table: &GoTable) -> Option<ElfAddress> {
        let calls_in = |function| self.calls_in(elf, table, function).unwrap_or_default();
        let passing = |calls: &[(_, bool)]| {
            let mut sites = calls.iter().filter(|(_, passes)| *passes).map(|&(at, _)| at);
            sites.next().filter(|_| sites.next().is_none())
        };
        match self.caller.map(calls_in).as_deref() {
            Some([(only, _)]) => Some(*only),
            Some(calls) => passing(calls),
            None => {
                let before =
                    |start: &ElfAddress| Some(table.function_at(start.back(1))?.range.start);
                let functions = std::iter::successors(self.callee, before).take(MAX_CLOSURES);
                functions.into_iter().find_map(|function| passing(&calls_in(function)))
            }
        }
    }

    /// A function that captures nothing is passed as a pointer to its address. Any function may do
    /// that, so it counts only in a caller that is known.
    fn is_callee(self, elf: &Elf, loaded: ElfAddress) -> bool {
        self.callee.is_some_and(|callee| {
            loaded == callee
                || (self.caller.is_some()
                    && *elf.bytes(loaded..loaded + 8) == callee.0.to_le_bytes())
        })
    }

    /// Where each returns to, and whether it is passed the callee.
    fn calls_in(
        self,
        elf: &Elf,
        table: &GoTable,
        function: ElfAddress,
    ) -> Option<Vec<(ElfAddress, bool)>> {
        let range = table.function_at(function).filter(|_| elf.arch() == Arch::X86_64)?.range;
        let code = elf.bytes(range.start..range.end.min(range.start + MAX_FUNCTION_BYTES));
        let (mut calls, mut has_callee) = (Vec::new(), false);
        for instruction in decode(elf.arch(), &code, range.start) {
            match instruction.action {
                Action::Loads(address) => has_callee |= self.is_callee(elf, ElfAddress(address)),
                Action::Call(to) if to == Destination::Direct(self.frameless) => {
                    calls.push((instruction.end(), std::mem::take(&mut has_callee)));
                }
                _ => {}
            }
        }
        Some(calls)
    }
}
