//! Names code in ELF files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rangemap::RangeMap;

use super::client::{Question, SymbolizerClient};
use super::debug_file::{self, DebugFile};
use super::declarations::UNNUMBERED_CLOSURE;
use super::protocol::{Key, NameSource, SourceFunction, Symbol};
use super::{SymbolizerOptions, placeholder};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::{Binary, SourceFrame};
use crate::process::{FileCache, FileId, MappedFile};
use crate::profile::{Frame, Note, Origin, Role, SourceLine, Unnamed};
use crate::sys::backoff::Backoff;
use crate::text::{crates_of, file_name, is_standard_crate, printable};

const LONGEST_RETRY_WAIT: Duration = Duration::from_hours(6);

#[derive(Default)]
pub struct NativeNames {
    files: FileCache<FileState>,
}

struct FileState {
    own: Asked,
    debug: Asked,
    /// None until the debug file has been looked for.
    debug_file: Option<Option<Arc<DebugFile>>>,
    retry: Backoff,
    /// Why a lookup has failed, unless the file's contents are to blame.
    note: Option<Note>,
    last_use: Instant,
    /// The file's crates from Cargo's registry. None until a Rust function without a source is met.
    registry_crates: Option<HashSet<String>>,
}

/// What the symbolizer has said about one ELF file.
struct Asked {
    key: Key,
    /// The lookups that are not made again until a retry is due.
    failed: Vec<NameSource>,
    /// Most new addresses are in a known function, and so need not wake the symbolizer.
    functions: RangeMap<u64, Symbol>,
}

impl FileState {
    /// Without a source file, only the binary says which crates are dependencies.
    fn mark_dependency(&mut self, frame: &mut Frame, binary: &Binary) {
        let Some(mut crates) = crates_of(&frame.name).filter(|_| frame.source.is_none()) else {
            return;
        };
        crates.retain(|name| !is_standard_crate(name));
        // A trait's crate is often not listed, as it never panics. So the type's decides, unless the
        // trait is of the crate that Cargo has named the binary after.
        let program = file_name(frame.file.as_deref().unwrap_or_default()).replace('-', "_");
        let Some(&first) = crates.first().filter(|_| !crates.contains(&&*program)) else { return };
        let read = || binary.elf.source.timed(|| binary.elf.registry_crates());
        if self.registry_crates.get_or_insert_with(read).contains(first) {
            frame.origin = Some(Origin::Library);
        }
    }
}

impl Asked {
    fn new(client: &mut SymbolizerClient) -> Self {
        Self { key: client.new_key(), failed: Vec::new(), functions: RangeMap::new() }
    }
}

/// Looks up some entries of one file.
struct NameLookup<'a> {
    state: &'a mut FileState,
    client: &'a mut SymbolizerClient,
    options: &'a mut SymbolizerOptions,
    file: &'a MappedFile,
    binary: &'a Binary,
    entries: &'a [StackEntry<ElfAddress>],
}

impl NativeNames {
    /// For each entry its function, then those inlined into it.
    pub fn frames(
        &mut self,
        client: &mut SymbolizerClient,
        options: &mut SymbolizerOptions,
        file: &Arc<MappedFile>,
        binary: &Binary,
        entries: &[StackEntry<ElfAddress>],
    ) -> Vec<Vec<Frame>> {
        let state = self.files.get_or_insert_with(file, || FileState {
            own: Asked::new(client),
            debug: Asked::new(client),
            debug_file: None,
            retry: Backoff::default(),
            note: None,
            last_use: Instant::now(),
            registry_crates: None,
        });
        state.last_use = Instant::now();
        let in_table = Vec::from_iter(entries.iter().map(|&entry| table_functions(binary, entry)));
        let others = entries.iter().zip(&in_table).filter(|(_, functions)| functions.is_none());
        let entries = &Vec::from_iter(others.map(|(&entry, _)| entry))[..];
        let mut others = match entries {
            [] => Vec::new().into_iter(),
            _ => NameLookup { state, client, options, file, binary, entries }.frames().into_iter(),
        };
        let frames = in_table.into_iter().map(|functions| match functions {
            Some(functions) => named(functions, file, options),
            None => others.next().unwrap_or_default(),
        });
        let mut frames = Vec::from_iter(frames);
        frames.iter_mut().flatten().for_each(|frame| state.mark_dependency(frame, binary));
        frames
    }

    /// Files whose frames lack something because of a failure, and should now be looked up again.
    pub fn files_to_retry(&mut self) -> Vec<FileId> {
        let is_due = |state: &mut FileState| {
            let FileState { own, debug, .. } = state;
            let is_due = state.retry.is_due()
                && own.failed.drain(..).chain(debug.failed.drain(..)).count() > 0;
            state.note.take_if(|_| is_due);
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
            (state.own.functions, state.debug.functions) = Default::default();
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = Note> {
        self.files.iter().filter_map(|(_, state)| state.note.clone())
    }

    pub fn remove_closed(&mut self, client: &mut SymbolizerClient) {
        let closed = self.files.remove_closed().into_iter();
        client.forget(closed.flat_map(|state| [state.own.key, state.debug.key]));
    }

    /// Closes the files that have been idle for `time`. The symbolizer parses them again when it is
    /// next asked.
    pub fn close_idle_for(&self, time: Duration, client: &mut SymbolizerClient) {
        let idle = self.files.iter().filter(|(_, state)| state.last_use.elapsed() >= time);
        client.forget(idle.flat_map(|(_, state)| [state.own.key, state.debug.key]));
    }
}

impl NameLookup<'_> {
    fn frames(mut self) -> Vec<Vec<Frame>> {
        let (file, binary, entries) = (self.file, self.binary, self.entries);
        let addresses = Vec::from_iter(entries.iter().map(|entry| entry.instruction()));
        let mut names = vec![None; entries.len()];
        let nameless = |names: &[Option<_>]| {
            let is_nameless =
                |&index: &usize| names[index].is_none() && !binary.elf.is_plt(addresses[index]);
            Vec::from_iter((0..names.len()).filter(is_nameless))
        };
        // The exported name is the one that people know, so the file's own table comes first.
        for place in [Place::OwnFile, Place::DebugFile] {
            let wanted = nameless(&names);
            let asked = Vec::from_iter(wanted.iter().map(|&index| addresses[index]));
            for (index, symbol) in
                wanted.into_iter().zip(self.ask(place, NameSource::Symbols, &asked))
            {
                names[index] = symbol.filter(|symbol| covers(symbol, binary, addresses[index]));
            }
        }
        let in_assembly = |index| Some((index, start_without_size(binary, entries[index])?));
        let (wanted, starts): (Vec<usize>, Vec<_>) =
            nameless(&names).into_iter().filter_map(in_assembly).unzip();
        for (index, symbol) in
            wanted.into_iter().zip(self.ask(Place::OwnFile, NameSource::Symbols, &starts))
        {
            names[index] = symbol;
        }
        let details = match (self.options.inlined || self.options.lines, binary.elf.has_dwarf()) {
            (true, true) => self.ask(Place::OwnFile, NameSource::Dwarf, &addresses),
            (true, false) => self.ask(Place::DebugFile, NameSource::Dwarf, &addresses),
            (false, _) => Vec::new(),
        };
        let mut details = details.into_iter();

        let why_not = match self.state.own.failed.contains(&NameSource::Symbols) {
            true if self.state.note.is_some() => Unnamed::SetAside,
            true => Unnamed::SymbolizerFailed,
            false => Unnamed::Stripped,
        };
        let frames = names.into_iter().zip(entries).map(|(name, &entry)| {
            match merge(name, details.next().flatten()) {
                _ if binary.elf.is_plt(entry.instruction()) => vec![stub(file)],
                Some(functions) => named(functions, file, self.options),
                None => vec![unnamed(file, binary, entry).unnamed(why_not)],
            }
        });
        frames.collect()
    }

    /// A symbol or none for each address, or nothing at all.
    fn ask(
        &mut self,
        place: Place,
        table: NameSource,
        addresses: &[ElfAddress],
    ) -> Vec<Option<Symbol>> {
        if addresses.is_empty() {
            return Vec::new();
        }
        let find = || debug_file::find(self.file, &self.binary.elf, self.options).map(Arc::new);
        let (asked, debug) = match place {
            Place::OwnFile => (&mut self.state.own, None),
            Place::DebugFile => match self.state.debug_file.get_or_insert_with(find) {
                Some(debug) if table == NameSource::Symbols || debug.elf.has_dwarf() => {
                    (&mut self.state.debug, Some(&**debug))
                }
                _ => return Vec::new(),
            },
        };
        let known =
            |at: &ElfAddress| asked.functions.get(&at.0).filter(|_| table == NameSource::Symbols);
        let mut found = Vec::from_iter(addresses.iter().map(|at| known(at).cloned()));
        let mut rest =
            Vec::from_iter(addresses.iter().zip(&mut found).filter(|(_, it)| it.is_none()));
        let source = &debug.map_or(&*self.binary.elf, |debug| &debug.elf).source;
        if rest.is_empty() || asked.failed.contains(&table) || self.file.trouble().is_some() {
            return found;
        }
        rest.sort_unstable_by_key(|(address, _)| **address);
        let addresses = &Vec::from_iter(rest.iter().map(|(address, _)| address.0));
        let question =
            Question { key: asked.key, file: source.file().descriptor(), table, addresses };
        let started = Instant::now();
        let answer = self.client.look_up(&question, &mut |part, rejected| {
            debug_file::parts(self.file, debug, part, self.options).nth(rejected)
        });
        match answer {
            Ok(symbols) => {
                for ((_, slot), symbol) in rest.into_iter().zip(symbols) {
                    if let Some(symbol @ &Symbol { start, end: Some(end), .. }) = symbol.as_ref()
                        && table == NameSource::Symbols
                        && start < end
                    {
                        asked.functions.insert(start..end, symbol.clone());
                    }
                    *slot = symbol;
                }
            }
            Err(trouble) => {
                asked.failed.push(table);
                self.state.retry.fail_costing(started.elapsed(), LONGEST_RETRY_WAIT);
                let note = trouble.map(|it| placeholder::note_on(self.file.shown_path.clone(), it));
                self.state.note = note.or(self.state.note.take());
            }
        }
        found
    }
}

#[derive(Clone, Copy)]
enum Place {
    OwnFile,
    DebugFile,
}

/// A runtime's function table has all that the file's symbols and DWARF have, and is far cheaper to read.
fn table_functions(binary: &Binary, entry: StackEntry<ElfAddress>) -> Option<Vec<SourceFunction>> {
    let frames = binary.runtime.table()?.source_frames(entry.instruction())?;
    let function =
        |SourceFrame { name, line, start_line }| SourceFunction { name, line, start_line };
    Some(frames.into_iter().map(function).collect())
}

/// A symbol without a size matches every address after it, its stripped neighbours included.
fn covers(symbol: &Symbol, binary: &Binary, at: ElfAddress) -> bool {
    // A symbol may also be a label within a function, or one of arm64's marks of code and data.
    let is_label = || {
        binary.elf.bounds().at(at).is_some_and(|function| !function.is_empty())
            || symbol.functions.first().is_some_and(|function| function.name.starts_with('$'))
    };
    let is_near = || match binary.unwind.entry_at(at) {
        Some(function) => symbol.start >= function.range.start.0,
        None => binary.elf.has_all_symbols() || symbol.start == at.0,
    };
    symbol.end.is_some() || (is_near() && !is_label())
}

/// The symbol's name, which DWARF may only have in short, with DWARF's lines and inlined calls.
fn merge(name: Option<Symbol>, detail: Option<Symbol>) -> Option<Vec<SourceFunction>> {
    let name = name.and_then(|symbol| symbol.functions.into_iter().next());
    let Some(mut functions) = detail.map(|symbol| symbol.functions) else {
        return Some(vec![name?]);
    };
    let outer = functions.first_mut()?;
    if let Some(function) = name.filter(|it| !is_closure_of(&outer.name, &it.name)) {
        outer.name = function.name;
    }
    (!outer.name.is_empty()).then_some(functions)
}

/// Whether `numbered` is the name that DWARF has for a closure whose symbol does not say which it is.
fn is_closure_of(numbered: &str, symbol: &str) -> bool {
    let function = symbol.trim_end_matches(UNNUMBERED_CLOSURE);
    function != symbol && numbered.strip_prefix(function).is_some_and(|it| it.starts_with("::{"))
}

fn named(
    mut functions: Vec<SourceFunction>,
    file: &MappedFile,
    options: &SymbolizerOptions,
) -> Vec<Frame> {
    if !options.inlined {
        functions.truncate(1);
    }
    functions.retain(|function| !function.name.is_empty());
    let frames = functions.into_iter().enumerate().map(|(depth, function)| {
        let line =
            function.line.map(|(path, number)| SourceLine { file: printable(path).into(), number });
        Frame {
            start_line: function.start_line.filter(|_| options.lines && line.is_some()),
            source: line.as_ref().map(|line| line.file.clone()),
            line: line.filter(|_| options.lines),
            is_inlined: depth > 0,
            ..Frame::new(Role::Native, printable(&function.name)).in_file(file.shown_path.clone())
        }
    });
    frames.collect()
}

fn stub(file: &MappedFile) -> Frame {
    let name = format!("{}@plt", file_name(&file.shown_path));
    Frame::new(Role::Native, name).in_file(file.shown_path.clone())
}

/// Assembly often has a symbol without a size, as musl's `memcpy` does.
fn start_without_size(binary: &Binary, entry: StackEntry<ElfAddress>) -> Option<ElfAddress> {
    let before = binary.elf.bounds().nearest_before(entry.instruction());
    let start = before.filter(|function| function.is_empty())?.start;
    let leads_here = || binary.elf.source.timed(|| binary.flow.leads_to(start, entry.address()));
    (start == entry.instruction() || leads_here()).then_some(start)
}

fn unnamed(file: &MappedFile, binary: &Binary, entry: StackEntry<ElfAddress>) -> Frame {
    let start = binary.sites.at(entry).function.unwrap_or(entry.instruction());
    let name = format!("{}+{:#x}", file_name(&file.shown_path), start.0);
    Frame::new(Role::Native, name).in_file(file.shown_path.clone())
}
