//! Finds Ruby's private functions and variables, by what its exported functions refer to.

use std::ops::Range;

use crate::address::ElfAddress;
use crate::binary::instruction::{Action, Destination};
use crate::binary::{Binary, SymbolKind, decode};

/// Every instruction of the VM is in `vm_exec_core`, so no function near it is as long.
const MIN_LOOP_BYTES: u64 = 8 << 10;
/// Only the start of a longer function is decoded.
const MAX_DECODED_BYTES: u64 = 8 << 10;
/// The most callees or variables that are taken from one function.
const MAX_REFERENCES: usize = 64;

type Code = Range<ElfAddress>;

pub struct Landmarks {
    /// `vm_exec`
    pub evaluation: Code,
    /// `vm_exec_core`
    pub instruction_loop: Code,
    /// Each list has the variables that may be the wanted one. Only a process can tell which is.
    /// This one is for `ruby_current_vm_ptr`.
    pub vm_pointers: Vec<ElfAddress>,
    /// For `ruby_global_symbols.ids`.
    pub symbol_tables: Vec<ElfAddress>,
    /// For the ID `__classpath__`, before 3.3.
    pub class_path_ids: Vec<ElfAddress>,
}

impl Landmarks {
    pub fn of(binary: &Binary) -> Option<Self> {
        let named = |name| binary.elf.range_of(SymbolKind::Functions, name);
        let with_loop = |evaluation: Code| {
            let callees = callees(binary, &evaluation).into_iter();
            let longest = callees.max_by_key(|it| it.end.bytes_after(it.start))?;
            (longest.end.bytes_after(longest.start) >= MIN_LOOP_BYTES)
                .then_some((evaluation, longest))
        };
        // `rb_iseq_eval` pushes a frame, and calls `vm_exec`.
        let candidates = named("rb_vm_exec").into_iter();
        let (evaluation, instruction_loop) =
            candidates.chain(callees(binary, &named("rb_iseq_eval")?)).find_map(with_loop)?;
        let used_by = |name| {
            let Some(function) = named(name) else { return Vec::new() };
            let functions = [function.clone()].into_iter().chain(callees(binary, &function));
            functions.flat_map(|it| variables(binary, &it)).take(MAX_REFERENCES).collect()
        };
        let vm_pointer = binary.elf.address_of("ruby_current_vm_ptr");
        Some(Self {
            evaluation,
            instruction_loop,
            vm_pointers: vm_pointer.map_or_else(|| used_by("ruby_vm_at_exit"), |it| vec![it]),
            symbol_tables: used_by("rb_id2str"),
            class_path_ids: used_by("rb_mod_name"),
        })
    }
}

fn actions(binary: &Binary, function: &Code) -> Vec<Action> {
    let code =
        binary.elf.bytes(function.start..function.end.min(function.start + MAX_DECODED_BYTES));
    decode(binary.elf.arch(), &code, function.start).map(|it| it.action).collect()
}

/// Includes those of tail calls.
fn callees(binary: &Binary, function: &Code) -> Vec<Code> {
    let callee = |action| match action {
        Action::Call(Destination::Direct(to)) | Action::Jump(Destination::Direct(to))
            if !function.contains(&to) && !binary.elf.is_plt(to) =>
        {
            Some(binary.unwind.entry_at(to)?.range).filter(|callee| callee.start == to)
        }
        _ => None,
    };
    actions(binary, function).into_iter().filter_map(callee).take(MAX_REFERENCES).collect()
}

fn variables(binary: &Binary, function: &Code) -> Vec<ElfAddress> {
    let variable = |action| match action {
        Action::LoadsFrom(address) => Some(address),
        Action::Loads(address) => Some(ElfAddress(address)),
        _ => None,
    };
    actions(binary, function).into_iter().filter_map(variable).collect()
}
