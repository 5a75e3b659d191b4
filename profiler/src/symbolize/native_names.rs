//! Names code in ELF files.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Options;
use super::client::Client;
use super::debug_file::{self, DebugFile};
use super::protocol::{Function, Key, Symbol, Table};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::{Binary, Elf};
use crate::process::{FileCache, FileId, MappedFile};
use crate::profile::{Frame, FrameKind, SourceLine, Unnamed};
use crate::sys::backoff::Backoff;
use crate::text::{demangled, file_name, printable};

const LONGEST_RETRY_WAIT: Duration = Duration::from_hours(6);

#[derive(Default)]
pub struct NativeNames {
    files: FileCache<FileState>,
}

struct FileState {
    key: Key,
    debug_key: Key,
    /// None until it has been looked for.
    debug_file: Option<Option<Arc<DebugFile>>>,
    /// The lookups that are not made again until `retry` is due.
    failed: Vec<(Key, Table)>,
    retry: Backoff,
    /// By the table, and where the function starts.
    demangled: HashMap<(Key, ElfAddress), String>,
}

/// Looks up some entries of one file.
struct Lookup<'a> {
    state: &'a mut FileState,
    client: &'a mut Client,
    options: &'a mut Options,
    file: &'a MappedFile,
    binary: &'a Binary,
    entries: &'a [StackEntry<ElfAddress>],
}

impl NativeNames {
    /// For each entry its function, then those inlined into it.
    pub fn frames(
        &mut self,
        client: &mut Client,
        options: &mut Options,
        (file, binary): (&Arc<MappedFile>, &Binary),
        entries: &[StackEntry<ElfAddress>],
    ) -> Vec<Vec<Frame>> {
        let state = self.files.get_or_insert_with(file, || FileState {
            key: client.new_key(),
            debug_key: client.new_key(),
            debug_file: None,
            failed: Vec::new(),
            retry: Backoff::default(),
            demangled: HashMap::default(),
        });
        let in_go = Vec::from_iter(entries.iter().map(|&entry| go_functions(binary, entry)));
        let others = entries.iter().zip(&in_go).filter(|(_, functions)| functions.is_none());
        let entries = &Vec::from_iter(others.map(|(&entry, _)| entry))[..];
        let mut others = match entries {
            [] => Vec::new().into_iter(),
            _ => Lookup { state, client, options, file, binary, entries }.frames().into_iter(),
        };
        let frames = in_go.into_iter().map(|functions| match functions {
            Some(functions) => named(functions, file, options),
            None => others.next().unwrap_or_default(),
        });
        frames.collect()
    }

    /// Files whose frames lack something because of a failure, and should now be looked up again.
    pub fn files_to_retry(&mut self) -> Vec<FileId> {
        let is_due = |state: &mut FileState| {
            let is_due = state.retry.is_due() && state.failed.drain(..).count() > 0;
            // The same cause may have hidden its debug file.
            state.debug_file.take_if(|found| is_due && found.is_none());
            is_due
        };
        self.files.iter_mut().filter_map(|(id, state)| is_due(state).then_some(id)).collect()
    }

    /// Forgets the names, and that a debug file was missing.
    pub fn clear(&mut self) {
        for (_, state) in self.files.iter_mut() {
            state.debug_file.take_if(|found| found.is_none());
            state.demangled = HashMap::default();
        }
    }

    pub fn remove_closed(&mut self, client: &mut Client) {
        let closed = self.files.remove_closed().into_iter();
        client.forget(closed.flat_map(|state| [state.key, state.debug_key]).collect());
    }
}

impl Lookup<'_> {
    fn frames(mut self) -> Vec<Vec<Frame>> {
        let (file, binary, entries) = (self.file, self.binary, self.entries);
        // The exported name is the one that people know, so the file's own table comes first.
        let names = self.in_own_file(Table::Symbols);
        let why_not = if names.is_some() { Unnamed::Stripped } else { Unnamed::SymbolizerFailed };
        let mut names = names.unwrap_or_else(|| vec![None; entries.len()]);
        let lacks_name = |(name, entry): (&Option<_>, &StackEntry<ElfAddress>)| {
            name.is_none() && !binary.elf.is_plt(entry.instruction())
        };
        if names.iter().zip(entries).any(lacks_name) {
            let more = self.in_debug_file(Table::Symbols).unwrap_or_default();
            names.iter_mut().zip(more).for_each(|(name, more)| *name = name.take().or(more));
        }
        let details = match (self.options.inlined || self.options.lines, binary.elf.has_dwarf()) {
            (true, true) => self.in_own_file(Table::Dwarf),
            (true, false) => self.in_debug_file(Table::Dwarf),
            (false, _) => None,
        };
        let mut details = details.unwrap_or_default().into_iter();

        let frames = names.into_iter().zip(entries).map(|(name, &entry)| {
            match merge(name, details.next().flatten()) {
                _ if binary.elf.is_plt(entry.instruction()) => vec![stub(file)],
                Some(functions) => named(functions, file, self.options),
                None => vec![fallback(file, binary, entry, why_not)],
            }
        });
        frames.collect()
    }

    fn in_own_file(&mut self, table: Table) -> Option<Vec<Option<Symbol>>> {
        self.ask((self.state.key, self.file.descriptor()?), &self.binary.elf, table)
    }

    fn in_debug_file(&mut self, table: Table) -> Option<Vec<Option<Symbol>>> {
        let find = || debug_file::find(self.file, &self.binary.elf, self.options).map(Arc::new);
        let debug = self.state.debug_file.get_or_insert_with(find).clone()?;
        (table == Table::Symbols || debug.elf.has_dwarf())
            .then(|| self.ask((self.state.debug_key, &debug.file), &debug.elf, table))?
    }

    /// `source` is the ELF file that `descriptor` reads.
    fn ask(
        &mut self,
        (key, descriptor): (Key, &File),
        source: &Elf,
        table: Table,
    ) -> Option<Vec<Option<Symbol>>> {
        let known = |entry: &StackEntry<ElfAddress>| {
            (table == Table::Symbols).then(|| self.state.sized(key, source, entry.instruction()))?
        };
        let mut found = Vec::from_iter(self.entries.iter().map(known));
        let rest = found.iter_mut().zip(self.entries).filter(|(symbol, _)| symbol.is_none());
        let rest = Vec::from_iter(rest);
        if rest.is_empty() {
            return Some(found);
        }
        if self.state.failed.contains(&(key, table)) {
            return None;
        }
        let addresses = rest.iter().map(|(_, entry)| entry.instruction().0).collect();
        let started = Instant::now();
        let symbols = self.client.look_up((key, descriptor), table, addresses, |part, rejected| {
            debug_file::find_part((self.file, descriptor), (part, rejected), self.options)
        });
        if symbols.is_none() {
            self.state.failed.push((key, table));
            self.state.retry.fail_costing(started.elapsed(), LONGEST_RETRY_WAIT);
        }
        for ((slot, &entry), symbol) in rest.into_iter().zip(symbols?) {
            let symbol = symbol.filter(|symbol| covers(symbol, self.binary, entry));
            *slot = symbol
                .map(|it| if table == Table::Symbols { with_best_alias(it, source) } else { it });
        }
        Some(found)
    }
}

impl FileState {
    /// The judge has read these symbols already, and one with a size leaves no doubt.
    fn sized(&mut self, key: Key, source: &Elf, at: ElfAddress) -> Option<Symbol> {
        let symbol = source.symbols().at(at);
        let symbol = symbol.filter(|it| it.range.contains(&at) && !it.name.is_empty())?;
        let start = symbol.range.start;
        let name = self.demangled.entry((key, start)).or_insert_with(|| demangled(&symbol.name));
        let functions = vec![Function { name: name.clone(), line: None }];
        Some(Symbol { start: start.0, is_bounded: true, functions })
    }
}

/// Go's table has all that its symbols and DWARF have, and is far cheaper to read.
fn go_functions(binary: &Binary, entry: StackEntry<ElfAddress>) -> Option<Vec<Function>> {
    let at = entry.instruction();
    let frames = binary.go.table()?.function_at(at)?.frames(at)?;
    Some(frames.into_iter().map(|it| Function { name: it.name, line: it.line }).collect())
}

/// blazesym gives any one of a function's names.
fn with_best_alias(mut symbol: Symbol, source: &Elf) -> Symbol {
    let best = source.symbols().at(ElfAddress(symbol.start));
    if let Some(best) = best.filter(|it| it.range.start.0 == symbol.start && !it.name.is_empty()) {
        symbol.functions = vec![Function { name: demangled(&best.name), line: None }];
    }
    symbol
}

/// A symbol without a size matches every address after it, its stripped neighbours included.
fn covers(symbol: &Symbol, binary: &Binary, entry: StackEntry<ElfAddress>) -> bool {
    let at = entry.instruction();
    // It may also be a label within a function, or one of arm64's marks of code and data.
    let is_label = || {
        binary.elf.symbols().at(at).is_some_and(|function| !function.range.is_empty())
            || symbol.functions.first().is_some_and(|function| function.name.starts_with('$'))
    };
    let is_near = || match binary.unwind.entry_at(at) {
        Some(function) => symbol.start >= function.range.start.0,
        None => binary.elf.has_all_symbols() || symbol.start == at.0,
    };
    symbol.is_bounded || (is_near() && !is_label())
}

/// The symbol's name, which DWARF may only have in short, with DWARF's lines and inlined calls.
fn merge(name: Option<Symbol>, detail: Option<Symbol>) -> Option<Vec<Function>> {
    let name = name.and_then(|symbol| symbol.functions.into_iter().next());
    let Some(mut functions) = detail.map(|symbol| symbol.functions) else {
        return Some(vec![name?]);
    };
    let outer = functions.first_mut()?;
    if let Some(function) = name {
        outer.name = function.name;
    }
    (!outer.name.is_empty()).then_some(functions)
}

fn named(mut functions: Vec<Function>, file: &MappedFile, options: &Options) -> Vec<Frame> {
    if !options.inlined {
        functions.truncate(1);
    }
    functions.retain(|function| !function.name.is_empty());
    let frames = functions.into_iter().enumerate().map(|(depth, function)| {
        let kind = if depth == 0 { FrameKind::Native } else { FrameKind::Inlined };

        let line = function.line.filter(|_| options.lines);
        Frame {
            line: line.map(|(path, number)| SourceLine { file: printable(path).into(), number }),
            ..Frame::new(kind, printable(&function.name)).in_file(file.shown_path.clone())
        }
    });
    frames.collect()
}

fn stub(file: &MappedFile) -> Frame {
    let name = format!("{}@plt", file_name(&file.shown_path));
    Frame::new(FrameKind::Native, name).in_file(file.shown_path.clone())
}

fn fallback(
    file: &MappedFile,
    binary: &Binary,
    entry: StackEntry<ElfAddress>,
    why: Unnamed,
) -> Frame {
    // blazesym skips a name that is not UTF-8, and prefers a label to the function that it is in.
    let (symbols, at) = (binary.elf.symbols(), entry.instruction());
    // Assembly often has a symbol without a size, as musl's `memcpy` does.
    let symbol = symbols.at(at).or_else(|| {
        let before = symbols.nearest_before(at).filter(|symbol| symbol.range.is_empty());
        before.filter(|symbol| binary.flow.leads_to(symbol.range.start, entry.address()))
    });
    if let Some(symbol) = symbol.filter(|symbol| !symbol.name.is_empty()) {
        return Frame::new(FrameKind::Native, demangled(&symbol.name))
            .in_file(file.shown_path.clone());
    }
    let start = binary.sites.at(entry).function.unwrap_or(entry.instruction());
    let name = format!("{}+{:#x}", file_name(&file.shown_path), start.0);
    Frame::new(FrameKind::Native, name).in_file(file.shown_path.clone()).unnamed(why)
}
