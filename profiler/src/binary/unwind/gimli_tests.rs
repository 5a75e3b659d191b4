//! Our CFI interpreter gives the rules that gimli's does, on every entry of real libraries.

use std::env::consts::ARCH;
use std::fs::File;
use std::io::Write;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, Encoding, EvaluationResult, Expression, Format,
    LittleEndian, Location, RegisterRule, UnwindContext, UnwindSection, UnwindTableRow, Value,
    Vendor,
};
use profiler_common::Arch;

use super::cfi::Reader;
use super::rule::{Cfa, FrameRule, Register, Slot, WalkRegisters};
use crate::address::ElfAddress;
use crate::binary::Binary;

/// A made-up thread, in which no two registers or words are the same.
struct Thread {
    roles: WalkRegisters,
    instruction: u64,
}

impl Thread {
    fn register(&self, register: Register) -> u64 {
        let is_rip = register == 16;
        if is_rip { self.instruction } else { (u64::from(register) + 1) << 32 }
    }

    fn word(&self, address: u64) -> u64 {
        address.wrapping_mul(31)
    }

    fn evaluate(&self, expression: Expression<Reader<'_>>) -> Option<u64> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
        let mut evaluation = expression.evaluation(encoding);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register.0)))
                }
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.word(address)))
                }
                _ => return None,
            };
        }
        let Location::Address { address } = evaluation.as_result()[0].location else { return None };
        Some(address)
    }

    /// For an expression that we do not evaluate, only checks that gimli has an expression too.
    fn agrees(
        &self,
        ours: FrameRule,
        theirs: &UnwindTableRow<usize>,
        section: &EhFrame<Reader<'_>>,
    ) -> bool {
        let value =
            |expression: &gimli::UnwindExpression<_>| self.evaluate(expression.get(section).ok()?);
        let is_same_cfa = match (ours.cfa, theirs.cfa()) {
            (cfa, &CfaRule::RegisterAndOffset { register, offset }) => {
                cfa == Cfa::Register { register: register.0, offset }
            }
            (Cfa::Indirect { register, offset, addend }, CfaRule::Expression(expression)) => {
                let word = self.word(self.register(register).wrapping_add_signed(offset));
                value(expression) == Some(word + addend)
            }
            (Cfa::PltStub { pushed_from }, CfaRule::Expression(expression)) => {
                let words = 1 + u64::from(self.instruction % 16 >= pushed_from.into());
                value(expression) == Some(self.register(self.roles.stack_pointer) + 8 * words)
            }
            (cfa, CfaRule::Expression(_)) => cfa == Cfa::Expression,
        };
        let is_same = |slot, register| match theirs.register(gimli::Register(register)) {
            None | Some(RegisterRule::SameValue) => slot == Slot::Unchanged,
            Some(RegisterRule::Undefined) => slot == Slot::Undefined,
            Some(RegisterRule::Offset(at)) => {
                [Slot::AtCfa(at), Slot::InRedZone(at)].contains(&slot)
            }
            Some(RegisterRule::Register(other)) => slot == Slot::InRegister(other.0),
            Some(RegisterRule::Expression(expression))
                if value(&expression) == Some(self.register(self.roles.frame_pointer)) =>
            {
                slot == Slot::AtFramePointer
            }
            Some(_) => slot == Slot::Elsewhere,
        };
        is_same_cfa
            && is_same(ours.frame_pointer, self.roles.frame_pointer)
            && is_same(ours.return_address, self.roles.return_address)
    }
}

fn compare_every_entry(path: &str) {
    let Ok(file) = File::open(path) else {
        assert!(std::env::var_os("CI").is_none(), "this test needs {path}");
        let notice = format!("NOT RUN: a test needs {path}; `cargo xtask test` provides it\n");
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    let Binary { elf, unwind, .. } =
        Binary::open(file.into(), crate::binary::RuntimeHooks::NONE).unwrap();
    let extent = elf.layout.section(".eh_frame").unwrap();
    let (bytes, bases) =
        (elf.read(extent).unwrap(), BaseAddresses::default().set_eh_frame(extent.address.0));
    let mut section = EhFrame::new(&bytes, LittleEndian);
    section.set_vendor(if elf.arch() == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default });

    let (mut entries, mut context) = (section.entries(&bases), UnwindContext::new());
    let (mut functions, mut rows) = (0, 0);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let function = partial.parse(EhFrame::cie_from_offset).unwrap();
        let ours = unwind.entry_at(ElfAddress(function.initial_address()));
        let mut table = function.rows(&section, &bases, &mut context).unwrap();
        while let Some(row) = table.next_row().unwrap() {
            let addresses = row.start_address()..row.end_address().min(function.end_address());
            for instruction in addresses.clone().take(1).chain(addresses.rev().take(1)) {
                let rule = ours.as_ref().unwrap().rule_at(ElfAddress(instruction)).unwrap();
                let thread = Thread { roles: WalkRegisters::of(elf.arch()), instruction };
                assert!(thread.agrees(rule, row, &section), "{instruction:#x}: {rule:?}, {row:?}");
            }
            rows += 1;
        }
        functions += 1;
    }
    println!("{path}: {rows} rows of {functions} entries agree");
    assert_eq!(functions, (*unwind.table()).as_ref().unwrap().len());
    assert!(functions > 1000);
}

#[test]
fn libc() {
    compare_every_entry(&format!("/usr/lib/{ARCH}-linux-gnu/libc.so.6"));
    compare_every_entry("/usr/aarch64-linux-gnu/lib/libc.so.6");
}

#[test]
fn libcrypto() {
    compare_every_entry(&format!("/usr/lib/{ARCH}-linux-gnu/libcrypto.so.3"));
}

#[test]
fn libpython() {
    compare_every_entry(&format!("/usr/lib/{ARCH}-linux-gnu/libpython3.11.so.1.0"));
}
