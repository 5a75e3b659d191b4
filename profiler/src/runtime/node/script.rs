//! Makes the frames of one script's functions, each with a name that no other function of its file has.

use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};

use super::definitions::{
    Word, accessor_prefix, class_word, function_starts, is_export_getter, naming_words,
};
use super::functions::{ANONYMOUS, frame_of};
use super::lines::{LineColumn, Lines, narrowed};
use super::map_file::{MapFile, beside};
use super::source_map::OriginalSources;
use crate::profile::{Frame, Note, SourceLine, SourceMapFault, language};
use crate::runtime::code_objects::DecodedCode;
use crate::sys::budget::{Charge, NoRoom};
use crate::sys::confined_dir::ConfinedDir;
use crate::text::printable;

/// Later functions of a script are not compared with the others.
const MAX_FUNCTIONS: usize = 1 << 18;
/// About what a name or a line takes in a set.
const ENTRY_BYTES: u64 = 64;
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
    /// The names that several functions of one source have.
    shared_names: HashSet<(Source, String)>,
    /// The lines on which several functions start.
    shared_lines: HashSet<(Source, u32)>,
    /// Where the [getters](is_export_getter) start that have the name of what they export.
    getters: HashSet<u32>,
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
        let (outline, at) = (self.outline(), function.start_character);
        let mapped = outline.mapped.as_ref();
        let original = mapped.and_then(|mapped| {
            let start = self.original_start(mapped, at)?;
            Some((mapped, start, self.source_file(&mapped.map, start.source?)?))
        });
        let (start, file, name) = match original {
            Some((mapped, start, file)) => (start, file, self.original_name(mapped, function)),
            None => (self.own_start(at)?, self.file.clone(), Some(function.name.clone())),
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
        let name = match name {
            _ if function.name.is_empty() => with_place(ANONYMOUS, &place),
            Some(name)
                if !name.contains('<')
                    && !outline.getters.contains(&at)
                    && !outline.shared_names.contains(&(start.source, name.clone())) =>
            {
                name
            }
            name => with_place(name.as_ref().unwrap_or(&function.name), &place),
        };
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
        let map = map_url.map(|url| {
            OriginalSources::parse(
                &MapFile::read(&url, &self.file, &text, root.as_ref())?,
                &text,
                &self.lines,
            )
        });
        let mut outline = Outline::default();
        match map {
            Some(Ok(map)) => {
                // Shrinking never fails.
                let _ = charge.resize(text.len() as u64);
                let mapped = Mapped { map, text, _charge: charge };
                self.find_namesakes(&mapped.text, Some(&mapped), &mut outline);
                return Outline { mapped: Some(mapped), ..outline };
            }
            // Many packages name a map and do not ship it, which their users cannot change.
            Some(Err(SourceMapFault::Missing)) if self.file.contains(PACKAGES) => {}
            Some(Err(fault)) => {
                outline.note = Some(Note::SourceMapUnused { file: self.file.clone(), fault })
            }
            None => {}
        }
        self.find_namesakes(&text, None, &mut outline);
        outline
    }

    fn find_namesakes(&self, text: &[u8], mapped: Option<&Mapped>, outline: &mut Outline) {
        let (mut names, mut lines) = (Tally::default(), Tally::default());
        let mut getters = Vec::new();
        // The script's top level is a function too.
        count(&mut lines, (None, 0));
        if let Some(top) = mapped.and_then(|mapped| self.original_start(mapped, 0)) {
            count(&mut lines, (top.source, 0));
        }
        for at in function_starts(text).take(MAX_FUNCTIONS) {
            let original = mapped.and_then(|mapped| self.original_start(mapped, at as u32));
            let Some(start) = original.or_else(|| self.own_start(at as u32)) else { continue };
            let map = mapped.filter(|_| original.is_some()).map(|mapped| &mapped.map);
            let words = naming_words(text, at);
            let spelling = |word: &Word| match map.and_then(|map| self.renamed(map, word)) {
                Some(name) => name.into(),
                None => String::from_utf8_lossy(&text[word.clone()]),
            };
            let prefix = words.first().map_or("", |word| accessor_prefix(text, word));
            let name = prefix.to_owned() + &Vec::from_iter(words.iter().map(spelling)).join(".");
            if outline.charge.grow(2 * ENTRY_BYTES + name.len() as u64).is_err() {
                break;
            }
            if is_export_getter(text, at) {
                getters.push((at as u32, (start.source, name)));
            } else {
                count(&mut names, (start.source, name));
                count(&mut lines, (start.source, start.place.line));
            }
        }
        getters.retain(|(_, name)| names.contains_key(name));
        outline.getters = getters.into_iter().map(|(at, _)| at).collect();
        (outline.shared_names, outline.shared_lines) = (repeated(names), repeated(lines));
        let names = outline.shared_names.iter().map(|(_, name)| ENTRY_BYTES + name.len() as u64);
        let _ = outline.charge.resize(
            names.sum::<u64>()
                + ENTRY_BYTES * (outline.shared_lines.len() + outline.getters.len()) as u64,
        );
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

/// Whether each key was counted more than once.
type Tally<K> = HashMap<K, bool>;

fn count<K: Eq + Hash>(tally: &mut Tally<K>, key: K) {
    tally.entry(key).and_modify(|is_repeated| *is_repeated = true).or_insert(false);
}

fn repeated<K: Eq + Hash>(tally: Tally<K>) -> HashSet<K> {
    tally.into_iter().filter_map(|(key, is_repeated)| is_repeated.then_some(key)).collect()
}
