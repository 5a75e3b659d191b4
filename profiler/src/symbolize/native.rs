//! Names code in ELF files.

use std::cell::OnceCell;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::Options;
use super::client::Client;
use super::debug_file::{self, DebugFile};
use super::protocol::{Function, Key, Symbol, Table};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::Binary;
use crate::process::{FileId, MappedFile};
use crate::profile::{Frame, FrameKind, SourceLine, Unnamed};
use crate::text::{demangled, file_name, printable};

#[derive(Default)]
pub struct NativeNames {
    files: HashMap<FileId, Known>,
}

struct Known {
    file: Weak<MappedFile>,
    key: Key,
    debug_key: Key,
    debug_file: OnceCell<Option<DebugFile>>,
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
        let known = self.files.entry(file.id).or_insert_with(|| Known {
            file: Arc::downgrade(file),
            key: client.new_key(),
            debug_key: client.new_key(),
            debug_file: OnceCell::new(),
        });
        let own = file.descriptor().map(|descriptor| (known.key, descriptor));
        let wants_dwarf = options.inlined || options.lines;
        let mut separate = |needs_dwarf: bool| {
            let found = known.debug_file.get_or_init(|| debug_file::find(file, binary, options));
            let found = found.as_ref().filter(|found| found.has_dwarf || !needs_dwarf)?;
            Some((known.debug_key, &*found.file))
        };
        let mut look_up = |source: Option<_>, table| {
            let (key, descriptor) = source?;
            let addresses = entries.iter().map(|entry| entry.instruction().0).collect();
            let symbols =
                client.look_up(key, descriptor, table, addresses)?.into_iter().zip(entries);
            let covering = |(symbol, &entry): (Option<_>, _)| {
                symbol.filter(|symbol| covers(symbol, binary, entry))
            };
            Some(symbols.map(covering).collect::<Vec<_>>())
        };

        // The exported name is the one that people know, so the file's own table comes first.
        let names = look_up(own, Table::Symbols);
        let why_not = if names.is_some() { Unnamed::Stripped } else { Unnamed::SymbolizerFailed };
        let mut names = names.unwrap_or_else(|| vec![None; entries.len()]);
        let lacks_name = |(name, entry): (&Option<_>, &StackEntry<ElfAddress>)| {
            name.is_none() && !binary.is_plt(entry.instruction())
        };
        if names.iter().zip(entries).any(lacks_name) {
            let more = look_up(separate(false), Table::Symbols).unwrap_or_default();
            names.iter_mut().zip(more).for_each(|(name, more)| *name = name.take().or(more));
        }
        let mut dwarf = || if binary.has_dwarf() { own } else { separate(true) };
        let details = wants_dwarf.then(|| look_up(dwarf(), Table::Dwarf));
        let mut details = details.flatten().unwrap_or_default().into_iter();

        let frames = names.into_iter().zip(entries).map(|(name, &entry)| {
            match merge(name, details.next().flatten()) {
                _ if binary.is_plt(entry.instruction()) => vec![stub(file)],
                Some(functions) => named(functions, file, options),
                None => vec![fallback(file, binary, entry, why_not)],
            }
        });
        frames.collect()
    }

    pub fn forget_closed(&mut self, client: &mut Client) {
        for (_, known) in self.files.extract_if(|_, known| known.file.strong_count() == 0) {
            client.forget(known.key);
            client.forget(known.debug_key);
        }
    }
}

/// A symbol without a size matches every address after it, its stripped neighbours included.
fn covers(symbol: &Symbol, binary: &Binary, entry: StackEntry<ElfAddress>) -> bool {
    let at = entry.instruction();
    // It may also be a label within a function, or one of arm64's marks of code and data.
    let is_label = || {
        binary.symbols().at(at).is_some_and(|function| !function.range.is_empty())
            || symbol.functions.first().is_some_and(|function| function.name.starts_with('$'))
    };
    let is_near = || match binary.unwind_entry_at(at) {
        Some(function) => symbol.start >= function.range.start.0,
        None => binary.has_all_symbols() || symbol.start == at.0,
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
            line: line.map(|(path, number)| SourceLine { file: printable(path), number }),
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
    // blazesym passes over a name that is not UTF-8, and over a function for a label within it.
    if let Some(symbol) =
        binary.symbols().at(entry.instruction()).filter(|symbol| !symbol.name.is_empty())
    {
        return Frame::new(FrameKind::Native, demangled(&symbol.name))
            .in_file(file.shown_path.clone());
    }
    let start = binary.site(entry).function.unwrap_or(entry.instruction());
    let name = format!("{}+{:#x}", file_name(&file.shown_path), start.0);
    Frame::new(FrameKind::Native, name).in_file(file.shown_path.clone()).unnamed(why)
}
