//! Finds the functions of a file that allocate and free.

use std::collections::BTreeMap;

use profiler_common::allocation::Call;

use crate::address::FileOffset;
use crate::binary::{Elf, SymbolKind, probe_place};

/// What jemalloc, Rust's build of that, tcmalloc and mimalloc may put before the usual names.
const PREFIXES: [&str; 5] = ["", "je_", "_rjem_", "tc_", "mi_"];
/// C++'s `new` is not here. A return probe hides a function's caller from the unwinder, so
/// `bad_alloc` would end the process. The usual `new` calls `malloc`.
const FUNCTIONS: [(Call, &[&str]); 9] = [
    (Call::Free, &["free", "free_sized", "free_aligned_sized", "free_size", "dallocx", "sdallocx"]),
    (Call::Munmap, &["munmap"]),
    (Call::Realloc, &["realloc", "rallocx", "realloc_aligned"]),
    (Call::Mremap, &["mremap"]),
    (Call::Malloc, &["malloc", "mallocx", "zalloc", "malloc_aligned", "zalloc_aligned"]),
    (Call::Calloc, &["calloc"]),
    (Call::Memalign, &["memalign", "aligned_alloc"]),
    (Call::PosixMemalign, &["posix_memalign"]),
    (Call::Mmap, &["mmap"]),
];
/// jemalloc 5.2's `new` calls `malloc`, but its sized `delete` and `delete[]` call nothing that has a probe.
const SIZED_DELETES: [&str; 2] = ["_ZdlPvm", "_ZdaPvm"];
const PROLOGUE_BYTES: u64 = 32;

/// The functions that free are listed first, so that no block is recorded before its `free` has a probe.
pub fn places_in(elf: &Elf) -> Vec<(Call, FileOffset)> {
    let found =
        elf.find(SymbolKind::Functions, |name| str::from_utf8(name).ok().and_then(parse).is_some());
    let has =
        |prefix: &str, name| found.iter().any(|it| it.name.strip_prefix(prefix) == Some(name));
    let by_start = BTreeMap::from_iter(found.iter().filter_map(|symbol| {
        let (prefix, call) = parse(&symbol.name)?;
        // A program's own function may have one of these names, but hardly both.
        let is_allocator = has(prefix, "malloc") && has(prefix, "free");
        let is_needed = !SIZED_DELETES.contains(&&*symbol.name) || has(prefix, "sdallocx");
        (is_allocator && is_needed).then_some((symbol.range.start, call))
    }));
    let mut places = Vec::from_iter(by_start.into_iter().filter_map(|(start, call)| {
        let place = probe_place(elf.arch(), &elf.bytes(start..start + PROLOGUE_BYTES), start);
        Some((call, elf.layout.rest_of_segment(place).filter(|it| it.executable)?.offset))
    }));
    places.sort_by_key(|&(call, _)| call);
    places
}

fn parse(symbol: &str) -> Option<(&'static str, Call)> {
    // In a static program these may be its own, with other arguments.
    const ONLY_WITH_PREFIX: [&str; 5] =
        ["zalloc", "free_size", "malloc_aligned", "zalloc_aligned", "realloc_aligned"];
    let name = symbol.split('@').next().filter(|name| !ONLY_WITH_PREFIX.contains(name))?;
    if SIZED_DELETES.contains(&name) {
        return Some(("", Call::Free));
    }
    // Redis's own jemalloc also has forms that give the block's size back, in a last argument.
    let name = name.strip_suffix("_with_usize").unwrap_or(name);
    PREFIXES.into_iter().find_map(|prefix| {
        let name = name.strip_prefix(prefix)?;
        FUNCTIONS.iter().find(|(_, names)| names.contains(&name)).map(|&(call, _)| (prefix, call))
    })
}
