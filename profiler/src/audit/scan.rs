//! Finds and classes every function of a binary.

use std::ops::Range;

use anyhow::{Result, anyhow};
use memchr::memmem;
use rayon::prelude::*;

use super::function::AuditedFunction;
use crate::address::ElfAddress;
use crate::binary::{Binary, SymbolKind, UnwindEntry, decode};

/// Unwind entries in one piece of work for a thread.
const BATCH: usize = 256;
/// Code is read this much at a time.
const WINDOW_BYTES: u64 = 64 << 10;
/// What compilers link into every file without unwind data, to run constructors and destructors.
const START_UP_STUB_BYTES: u64 = 208;
const START_UP_STUBS: [&str; 7] = [
    "_init",
    "_fini",
    "call_weak_fn",
    "deregister_tm_clones",
    "register_tm_clones",
    "__do_global_dtors_aux",
    "frame_dummy",
];

pub struct Scan {
    /// The functions in order of address, without start-up code and the linker's stubs.
    pub functions: Vec<AuditedFunction>,
    /// Whether the functions make up at least half of the code.
    pub is_representative: bool,
}

pub fn scan(binary: &Binary) -> Result<Scan> {
    let mut functions = described(binary)?;
    let is_stub = |name: &[u8]| START_UP_STUBS.iter().any(|stub| stub.as_bytes() == name);
    let stubs = binary.elf.find(SymbolKind::Functions, is_stub);
    functions.extend(undescribed(binary, &functions));
    functions.sort_by_key(|function| function.range.start);

    let start_up = binary.thread_starts.start_up_code();
    let size = |range: &Range<ElfAddress>| {
        range.end.bytes_after(range.start).min(1 << 40).next_multiple_of(16)
    };
    let own_code = text_bytes(binary)
        .saturating_sub(START_UP_STUB_BYTES + start_up.iter().map(size).sum::<u64>());
    functions.retain(|function| {
        let start = function.range.start;
        let is_stub = stubs.iter().any(|it| it.range.start == start || it.range.contains(&start));
        !is_stub && !start_up.iter().any(|code| code.contains(&start))
    });
    let known: u64 = functions.iter().map(|function| size(&function.range)).sum();
    // With all its symbols, a file that seems to have no functions of its own really has none.
    let is_representative = 2 * known >= own_code && (known > 0 || binary.elf.has_all_symbols());
    Ok(Scan { functions, is_representative })
}

fn described(binary: &Binary) -> Result<Vec<AuditedFunction>> {
    let table = binary.unwind.table();
    let table = (*table).as_ref().map_err(|error| anyhow!("{error}"))?;
    let batches = (0..table.len()).into_par_iter().step_by(BATCH).map(|first| {
        let mut code = CodeWindow::new(binary);
        let entries = table.entries(first..table.len().min(first + BATCH))?.into_iter();
        let is_function =
            |entry: &UnwindEntry| !entry.is_signal_frame && !binary.elf.is_plt(entry.range.start);
        Ok(entries.filter(is_function).map(|entry| code.described(entry)).collect::<Vec<_>>())
    });
    Ok(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn undescribed(binary: &Binary, described: &[AuditedFunction]) -> Vec<AuditedFunction> {
    let is_described = |address| {
        let after = described.partition_point(|function| function.range.start <= address);
        described[..after].last().is_some_and(|function| function.range.contains(&address))
    };
    let mut symbols: Vec<_> = (binary.elf.bounds().ranges())
        .filter(|range| !range.is_empty() && !is_described(range.start))
        .filter(|range| !binary.elf.is_plt(range.start))
        .collect();
    symbols.dedup_by(|later, earlier| later.start < earlier.end);
    let cold =
        binary.elf.find(SymbolKind::Functions, |name| memmem::find(name, b".cold").is_some());
    let is_cold = |start| cold.binary_search_by_key(&start, |it| it.range.start).is_ok();
    // A compiler describes all of its functions or none.
    let is_assembly = described.len() > symbols.len();
    let batches = symbols.par_chunks(BATCH).flat_map_iter(|batch| {
        let mut code = CodeWindow::new(binary);
        batch.iter().map(move |range| match is_cold(range.start) {
            // The prologue is somewhere else.
            true => AuditedFunction::unknown(range.clone()),
            false => AuditedFunction { is_assembly, ..code.undescribed(range.clone()) },
        })
    });
    batches.collect()
}

fn text_bytes(binary: &Binary) -> u64 {
    let layout = &binary.elf.layout;
    let sections = (layout.sections.iter())
        .filter(|section| {
            !matches!(&*section.name, ".init" | ".fini")
                && !binary.elf.is_plt(section.extent.address)
        })
        .map(|section| section.extent);
    let extents =
        sections.chain(layout.segments.iter().copied().filter(|_| layout.sections.is_empty()));
    extents
        .filter(|extent| extent.executable)
        .fold(0, |total, extent| total.saturating_add(extent.size))
}

/// Functions come in order of address, so one read serves many.
struct CodeWindow<'a> {
    binary: &'a Binary,
    start: ElfAddress,
    bytes: Vec<u8>,
}

impl<'a> CodeWindow<'a> {
    fn new(binary: &'a Binary) -> Self {
        Self { binary, start: ElfAddress(0), bytes: Vec::new() }
    }

    fn described(&mut self, entry: UnwindEntry) -> AuditedFunction {
        let (binary, range) = (self.binary, entry.range.clone());
        match binary.functions.checked(entry) {
            Some(entry) => {
                let function = AuditedFunction::by_unwind_rules(
                    &entry,
                    decode(binary.elf.arch(), self.of(&range), range.start),
                );
                AuditedFunction {
                    is_assembly: !function.class.is_harmless()
                        && binary.functions.is_hand_written(&entry),
                    ..function
                }
            }
            None => AuditedFunction { is_assembly: true, ..self.undescribed(range) },
        }
    }

    fn undescribed(&mut self, range: Range<ElfAddress>) -> AuditedFunction {
        let instructions: Vec<_> =
            decode(self.binary.elf.arch(), self.of(&range), range.start).collect();
        AuditedFunction::by_prologue(range, &instructions)
    }

    fn of(&mut self, range: &Range<ElfAddress>) -> &[u8] {
        if range.start < self.start || range.end > self.start + self.bytes.len() as u64 {
            self.start = range.start;
            self.bytes =
                self.binary.elf.bytes(range.start..range.end.max(range.start + WINDOW_BYTES));
        }
        let offset =
            |address: ElfAddress| (address.bytes_after(self.start) as usize).min(self.bytes.len());
        &self.bytes[offset(range.start)..offset(range.end)]
    }
}
