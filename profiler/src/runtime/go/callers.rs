//! Before Go 1.21, `systemstack` and `asmcgocall` link no frame, and so hide their caller from a walk.
//! So does a prologue or epilogue whose return address is too far up the stack for a sample to have it.
//! The code around them often shows which call that was.

use profiler_common::Arch;

use super::table::GoTable;
use crate::address::ElfAddress;
use crate::binary::instruction::{Action, Destination};
use crate::binary::{Elf, Gap, decode};

/// A closure is at most this many functions after the one that makes it.
const MAX_CLOSURES: usize = 16;
/// How much of a function is searched for its calls.
const MAX_SEARCHED_BYTES: u64 = 64 << 10;

/// A call of a gap's frameless function.
struct Call {
    returns_to: ElfAddress,
    passes_callee: bool,
}

/// The address after the caller's only call of the frameless function, or else after its only call
/// to which it passes the callee.
pub fn hidden_return_address(gap: Gap, elf: &Elf, table: &GoTable) -> Option<ElfAddress> {
    let calls_in = |function| calls_in(function, gap, elf, table).unwrap_or_default();
    let only_passing = |calls: &[Call]| {
        let mut sites = calls.iter().filter(|call| call.passes_callee).map(|call| call.returns_to);
        sites.next().filter(|_| sites.next().is_none())
    };
    match gap.caller.map(calls_in).as_deref() {
        Some([only]) => Some(only.returns_to),
        Some(calls) => only_passing(calls),
        None => {
            let before = |start: &ElfAddress| Some(table.function_at(start.back(1))?.range.start);
            let mut functions = std::iter::successors(gap.callee, before).take(MAX_CLOSURES);
            functions.find_map(|function| only_passing(&calls_in(function)))
        }
    }
}

fn calls_in(function: ElfAddress, gap: Gap, elf: &Elf, table: &GoTable) -> Option<Vec<Call>> {
    let range = table.function_at(function).filter(|_| elf.arch() == Arch::X86_64)?.range;
    let code = elf.bytes(range.start..range.end.min(range.start + MAX_SEARCHED_BYTES));
    let (mut calls, mut has_callee) = (Vec::new(), false);
    for instruction in decode(elf.arch(), &code, range.start) {
        match instruction.action {
            Action::Loads(address) => has_callee |= is_callee(ElfAddress(address), gap, elf),
            Action::Call(to) if to == Destination::Direct(gap.frameless) => {
                let passes_callee = std::mem::take(&mut has_callee);
                calls.push(Call { returns_to: instruction.end(), passes_callee });
            }
            _ => {}
        }
    }
    Some(calls)
}

/// A function that captures nothing is passed as a pointer to its address. Any function may do
/// that, so such a pointer counts only in a caller that is known.
fn is_callee(loaded: ElfAddress, gap: Gap, elf: &Elf) -> bool {
    gap.callee.is_some_and(|callee| {
        loaded == callee
            || (gap.caller.is_some() && *elf.bytes(loaded..loaded + 8) == callee.0.to_le_bytes())
    })
}
