//! Interpreters whose frames no walker reads. Naming one tells the user why a profile has only its C code.

mod table;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use self::table::{INTERPRETERS, UnreadInterpreter};
use super::found::{FoundRuntime, Support};
use super::interface::{Build, Instance, Runtime};
use super::naming::SampledStack;
use crate::address::ElfAddress;
use crate::binary::{Binary, Elf, SymbolKind};
use crate::process::{CodeMapping, FileId, Location, Snapshot};
use crate::stack::Step;

pub struct Unread;

struct UnreadBuild {
    row: &'static UnreadInterpreter,
    found: FoundRuntime,
    file: FileId,
    /// Whether all of the file's code is taken for the interpreter's.
    fills_file: bool,
    code: OnceLock<Vec<Range<ElfAddress>>>,
}

impl Runtime for Unread {
    fn name(&self) -> &'static str {
        "an interpreter without a walker"
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        let (elf, exports) = (&code.binary.elf, code.binary.elf.export_hashes());
        let row = INTERPRETERS.iter().find(|row| {
            exports.may_have(row.export)
                && elf.range_of(SymbolKind::Functions, row.export).is_some()
        })?;
        let is_embedded = elf.layout.code_bytes() > row.max_code_bytes;
        let found = FoundRuntime {
            support: Support::NoReader { needs: row.needs, is_embedded },
            ..FoundRuntime::new(row.name, Some(String::new()), code.file)
        };
        // LuaJIT's hand-written interpreter is not among its exported functions.
        let fills_file = row.prefixes.is_empty() || (row.generates_code && !is_embedded);
        let (file, code) = (code.file.id, OnceLock::new());
        Some(Arc::new(UnreadBuild { row, found, file, fills_file, code }))
    }
}

impl Build for UnreadBuild {
    fn detect(self: Arc<Self>, _: &Snapshot, _: &CodeMapping<'_>) -> Option<Arc<dyn Instance>> {
        Some(self)
    }
}

impl Instance for UnreadBuild {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        self.found.clone()
    }

    fn is_running(&self, SampledStack { process, user, .. }: SampledStack<'_>, _: FileId) -> bool {
        // A jitdump file names the functions in generated code.
        if self.row.generates_code && process.jitdump.is_some() {
            return false;
        }
        let locator = process.locator();
        user.steps().iter().filter_map(Step::entry).any(|entry| match locator.locate(entry) {
            Location::Generated => self.row.generates_code,
            Location::Binary { file, binary, entry } if file.id == self.file => {
                self.fills_file || self.has_code_at(&binary.elf, entry.instruction())
            }
            _ => false,
        })
    }
}

impl UnreadBuild {
    fn has_code_at(&self, elf: &Elf, address: ElfAddress) -> bool {
        let code = self.code.get_or_init(|| {
            let own = elf.find_by_prefix(SymbolKind::Functions, self.row.prefixes);
            let is_own = |start| own.binary_search_by_key(&start, |it| it.range.start).is_ok();
            runs(elf.bounds().ranges(), is_own)
        });
        let after = code.partition_point(|run| run.start <= address);
        code[..after].last().is_some_and(|run| run.contains(&address))
    }
}

/// Joins the interpreter's neighbouring functions, as those between them in a stripped file are its own too.
fn runs(
    functions: impl Iterator<Item = Range<ElfAddress>>,
    is_own: impl Fn(ElfAddress) -> bool,
) -> Vec<Range<ElfAddress>> {
    let (mut runs, mut follows_own) = (Vec::<Range<ElfAddress>>::new(), false);
    for function in functions {
        let is_own = is_own(function.start);
        match runs.last_mut() {
            Some(run) if is_own && follows_own => run.end = run.end.max(function.end),
            _ => runs.extend(is_own.then_some(function)),
        }
        follows_own = is_own;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_the_host_ends_a_run() {
        let range = |start, end| ElfAddress(start)..ElfAddress(end);
        let functions = [10, 20, 30, 40, 50].map(|start| range(start, start + 2));
        let found = runs(functions.into_iter(), |start| ![10, 40].contains(&start.0));
        assert_eq!(found, [range(20, 32), range(50, 52)]);
    }
}
