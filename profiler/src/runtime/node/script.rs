//! Makes the frames of one script's functions, each with a name that no other function of its file has.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::definitions::{
    Word, accessor_prefix, async_function_of, call_around, class_word, function_starts,
    is_export_getter, naming_words,
};
use super::functions::{ANONYMOUS, frame_of};
use super::lines::{LineColumn, Lines, narrowed};
use super::map_file::{MapFile, beside};
use super::source_map::OriginalSources;
use crate::profile::{Frame, Note, Origin, SourceLine, SourceMapFault, language};
use crate::runtime::code_objects::DecodedCode;
use crate::sys::budget::{Charge, NoRoom};
use crate::sys::confined_dir::ConfinedDir;
use crate::text::{file_name, printable};

/// Later functions of a script are not compared with the others.
const MAX_FUNCTIONS: usize = 1 << 18;
/// About what a name or a line takes in a set.
const ENTRY_BYTES: u64 = 48;
/// V8 may have a function start at a keyword before its parameters.
const KEYWORD_BYTES: u32 = 8;
const PACKAGES: &str = "/node_modules/";

/// A script as it was read from a process.
pub struct ScriptSource {
    pub file: Arc<str>,
    /// The [narrowed] characters, up to the map's URL.
    pub text: Vec<u8>,
    pub map_url: Option<String>,
    /// The number of lines before the script, if it is a part of a file.
    pub line_offset: i32,
    /// The process's root directory, with its user's rights.
    pub root: Option<ConfinedDir>,
    pub charge: Charge,
}

pub struct Script {
    /// A hash of all that the script's frames depend on.
    pub digest: u64,
    file: Arc<str>,
    lines: Lines,
    line_offset: i32,
    /// Held until the first frame is made, as the thread that reads compiled code must not wait for a map.
    source: Mutex<Option<ScriptSource>>,
    outline: OnceLock<Outline>,
    _charge: Charge,
}

#[derive(Default)]
struct Outline {
    mapped: Option<Mapped>,
    note: Option<Note>,
    /// Where the function of each name starts, by [`name_key`]. None if several have the name.
    starts: HashMap<u64, Option<u32>>,
    /// The lines on which several functions start.
    shared_lines: HashSet<(Source, u32)>,
    charge: Charge,
}

struct Mapped {
    map: OriginalSources,
    text: Vec<u8>,
    _charge: Charge,
}

/// One of the map's sources, or None for the script itself.
type Source = Option<u32>;

#[derive(Clone, Copy)]
struct Start {
    source: Source,
    place: LineColumn,
}

/// A function as its source has it.
struct Definition {
    /// Where the script has the function's head.
    at: u32,
    start: Start,
    file: Arc<str>,
    /// None if the original name is not known.
    name: Option<String>,
}

impl Script {
    pub fn new(source: ScriptSource, digest: u64) -> Result<Self, NoRoom> {
        Ok(Self {
            _charge: Charge::new(size_of::<Self>() as u64 + Lines::bytes_for(&source.text))?,
            digest,
            file: source.file.clone(),
            lines: Lines::of(&source.text),
            line_offset: source.line_offset,
            source: Mutex::new(Some(source)),
            outline: OnceLock::new(),
        })
    }

    pub fn is_prepared(&self) -> bool {
        self.outline.get().is_some()
    }

    /// Reads the source map, and finds the functions that have to be told apart.
    pub fn prepare(&self) {
        self.outline();
    }

    /// Why the script's source map is not used.
    pub fn note(&self) -> Option<&Note> {
        self.outline().note.as_ref()
    }

    /// The function's frame, with all its lines. `character` is the one that runs.
    pub fn frame(&self, function: &DecodedCode, character: Option<u32>) -> Option<Frame> {
        let outline = self.outline();
        let mapped = outline.mapped.as_ref();
        let Definition { at, start, file, name } =
            match mapped.and_then(|it| self.original(it, function)) {
                Some(original) => original,
                None => Definition {
                    at: function.start_character,
                    start: self.own_start(function.start_character)?,
                    file: self.file.clone(),
                    name: Some(function.name.clone()),
                },
            };
        let number = |place: LineColumn| {
            let offset = if start.source.is_none() { self.line_offset } else { 0 };
            place.line.checked_add(1)?.checked_add_signed(offset)
        };
        let start_line = number(start.place)?;
        let place = match at > 0 && outline.shared_lines.contains(&(start.source, start.place.line))
        {
            true => format!("{start_line}:{}", start.place.column.saturating_add(1)),
            false => start_line.to_string(),
        };
        let is_only_one = |name: &str| {
            let known = outline.starts.get(&name_key(start.source, name));
            known.is_none_or(|only| only.is_some_and(|only| only.abs_diff(at) <= KEYWORD_BYTES))
        };
        let name = match name {
            Some(name) if !name.is_empty() && !name.contains('<') && is_only_one(&name) => name,
            name => match name.as_ref().unwrap_or(&function.name).as_str() {
                "" => with_place(ANONYMOUS, &place),
                name => with_place(name, &place),
            },
        };
        // Compilers and bundlers put their helpers first.
        let is_helper = at > 0
            && start.source.is_none()
            && mapped.is_some_and(|it| it.map.starts_after(start.place));
        let running =
            character.and_then(|it| self.lines.place(it)).and_then(|place| match start.source {
                // A minifier may have inlined code of another source.
                Some(source) => {
                    Some(mapped?.map.original(place).filter(|it| it.source == source)?.place)
                }
                None => Some(place),
            });
        Some(Frame {
            name: printable(name).into(),
            line: running.and_then(number).map(|number| SourceLine { file: file.clone(), number }),
            start_line: Some(start_line),
            origin: is_helper.then_some(Origin::Library),
            file: (!file.is_empty()).then_some(file),
            ..Some(frame_of(function)).filter(|it| it.language == Some(language::JAVASCRIPT))?
        })
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            let source = self.source.lock().unwrap_or_else(PoisonError::into_inner).take();
            source.map(|source| self.outline_of(source)).unwrap_or_default()
        })
    }

    fn outline_of(
        &self,
        ScriptSource { text, map_url, root, mut charge, .. }: ScriptSource,
    ) -> Outline {
        // A build that hides its map still writes it beside the script.
        let is_named = map_url.is_some();
        let url = map_url.unwrap_or_else(|| format!("./{}.map", file_name(&self.file)));
        let map = MapFile::read(&url, &self.file, &text, root.as_ref())
            .and_then(|file| OriginalSources::parse(&file, &text, &self.lines));
        let mut outline = Outline::default();
        match map {
            Ok(map) => {
                // Shrinking never fails.
                let _ = charge.resize(text.len() as u64);
                let mapped = Mapped { map, text, _charge: charge };
                self.find_namesakes(&mapped.text, Some(&mapped), &mut outline);
                return Outline { mapped: Some(mapped), ..outline };
            }
            Err(SourceMapFault::Missing | SourceMapFault::Unreadable) if !is_named => {}
            // Many packages name a map and do not ship it, which their users cannot change.
            Err(SourceMapFault::Missing) if self.file.contains(PACKAGES) => {}
            Err(fault) => {
                outline.note = Some(Note::SourceMapUnused { file: self.file.clone(), fault })
            }
        }
        self.find_namesakes(&text, None, &mut outline);
        outline
    }

    fn find_namesakes(&self, text: &[u8], mapped: Option<&Mapped>, outline: &mut Outline) {
        // The script's top level is a function too.
        let top = mapped.and_then(|mapped| self.original_start(mapped, 0));
        let mut lines = HashSet::from_iter([(None, 0), (top.and_then(|it| it.source), 0)]);
        for at in function_starts(text).take(MAX_FUNCTIONS) {
            // A getter leaves the plain name to the function that it exports.
            if is_export_getter(text, at) {
                continue;
            }
            let original = mapped.and_then(|mapped| self.original_start(mapped, at as u32));
            let Some(start) = original.or_else(|| self.own_start(at as u32)) else { continue };
            if outline.charge.grow(2 * ENTRY_BYTES).is_err() {
                break;
            }
            let map = mapped.filter(|_| original.is_some()).map(|mapped| &mapped.map);
            let known =
                outline.starts.entry(name_key(start.source, &self.written_name(text, map, at)));
            known.and_modify(|only| *only = None).or_insert(Some(at as u32));
            if !lines.insert((start.source, start.place.line)) {
                outline.shared_lines.insert((start.source, start.place.line));
            }
        }
        let entries = outline.starts.len() + outline.shared_lines.len();
        let _ = outline.charge.resize(ENTRY_BYTES * entries as u64);
    }

    /// The name that the text gives the function at `at`, as the source spells it. Empty if it has none.
    fn written_name(&self, text: &[u8], map: Option<&OriginalSources>, at: usize) -> String {
        let words = naming_words(text, at);
        let spelling = |word: &Word| match map.and_then(|map| self.renamed(map, word)) {
            Some(name) => name.into(),
            None => String::from_utf8_lossy(&text[word.clone()]),
        };
        let prefix = words.first().map_or("", |word| accessor_prefix(text, word));
        prefix.to_owned() + &Vec::from_iter(words.iter().map(spelling)).join(".")
    }

    fn original(&self, mapped: &Mapped, function: &DecodedCode) -> Option<Definition> {
        let at = function.start_character;
        let written = |head: usize| {
            let name = self.written_name(&mapped.text, Some(&mapped.map), head);
            Some((head as u32, self.original_start(mapped, head as u32)?, Some(name)))
        };
        let wrapper = self.added_call(mapped, at).filter(|_| function.name.is_empty());
        let (at, start, name) = match (wrapper, self.original_start(mapped, at)) {
            (Some(wrapper), _) => written(wrapper)?,
            (None, Some(start)) => (at, start, self.original_name(mapped, function)),
            (None, None) => written(async_function_of(&mapped.text, at as usize)?)?,
        };
        Some(Definition { at, start, file: self.source_file(&mapped.map, start.source?)?, name })
    }

    /// A call around the function that the source lacks, as `--keep-names` adds. It hides the name from V8.
    fn added_call(&self, Mapped { map, text, .. }: &Mapped, at: u32) -> Option<usize> {
        let call = call_around(text, at as usize)?;
        let place = self.lines.place(call as u32)?;
        let (of_call, of_function) = (map.original(place)?, map.original(self.lines.place(at)?)?);
        (of_call.generated == place && of_call.place == of_function.place).then_some(call)
    }

    fn own_start(&self, at: u32) -> Option<Start> {
        Some(Start { source: None, place: self.lines.place(at)? })
    }

    /// None unless a mapping is for the head of this very function, and not for some code before it.
    fn original_start(&self, Mapped { map, text, .. }: &Mapped, at: u32) -> Option<Start> {
        const MAX_HEAD_BYTES: usize = 256;
        if at == 0 {
            // A bundle's top level is from all of its sources.
            let place = LineColumn { line: 0, column: 0 };
            return map.has_one_source().then_some(Start { source: Some(0), place });
        }
        let original = map.original(self.lines.place(at)?)?;
        let between = text.get(self.lines.character(original.generated)? as usize..at as usize)?;
        (between.len() <= MAX_HEAD_BYTES && !between.iter().any(|it| b";,(){}".contains(it)))
            .then_some(Start { source: Some(original.source), place: original.place })
    }

    /// V8's name, with each word as the source spells it. None if the text does not show where the name is from.
    fn original_name(
        &self,
        Mapped { map, text, .. }: &Mapped,
        function: &DecodedCode,
    ) -> Option<String> {
        let at = function.start_character as usize;
        let narrow = |name: &str| Vec::from_iter(name.encode_utf16().map(narrowed));
        let mut words = match class_word(text, at, &narrow(&function.name)) {
            Some(word) => vec![word],
            None => naming_words(text, at),
        };
        let prefix = accessor_prefix(text, words.first()?);
        let mut parts = Vec::from_iter(function.name.strip_prefix(prefix)?.split('.'));
        for (index, part) in parts.iter_mut().rev().enumerate() {
            match words.pop().filter(|word| text[word.clone()] == narrow(part)) {
                Some(word) => *part = self.renamed(map, &word).unwrap_or(part),
                None if index == 0 => return None,
                None => break,
            }
        }
        Some(prefix.to_owned() + &parts.join("."))
    }

    fn renamed<'a>(&self, map: &'a OriginalSources, word: &Word) -> Option<&'a str> {
        map.name_at(self.lines.place(word.start as u32)?)
    }

    fn source_file(&self, map: &OriginalSources, source: u32) -> Option<Arc<str>> {
        let path = map.source_path(source)?;
        // A package's map may name its author's folders, which would make its code look like the program's own.
        let path = match self.file.contains(PACKAGES) && !path.contains(PACKAGES) {
            true => beside(
                &self.file,
                &path.rsplit("://").next()?.trim_start_matches('/').replace("../", ""),
            ),
            false => path,
        };
        Some(printable(path).into())
    }
}

/// `(anonymous:12)`, `<static_initializer:12>` or `render:12`.
fn with_place(name: &str, place: &str) -> String {
    let (name, bracket) = name.split_at(name.trim_end_matches([')', '>']).len());
    format!("{name}:{place}{bracket}")
}

fn name_key(source: Source, name: &str) -> u64 {
    FixedState::default().hash_one((source, name))
}
