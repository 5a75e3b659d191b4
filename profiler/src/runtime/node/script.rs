//! Makes the frames of one script's functions.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::functions::frame_of;
use super::lines::{LineColumn, Lines};
use super::map_file::{MapFile, beside};
use super::mapped::{Definition, MappedScript, Start};
use super::namesakes::Namesakes;
use super::source_map::OriginalSources;
use crate::profile::{Frame, Note, Origin, SourceLine, SourceMapFault, language};
use crate::runtime::code_objects::DecodedCode;
use crate::sys::budget::{Charge, NoRoom};
use crate::sys::confined_dir::ConfinedDir;
use crate::text::{file_name, printable};

const PACKAGES: &str = "/node_modules/";

/// A script as it was read from a process.
pub struct ScriptSource {
    pub file: Arc<str>,
    /// The [narrowed](super::lines::narrowed) characters, up to the map's URL.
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
    lines: Arc<Lines>,
    line_offset: i32,
    /// Held until the first frame is made, as the thread that reads compiled code must not wait for a map.
    source: Mutex<Option<ScriptSource>>,
    outline: OnceLock<Outline>,
    _charge: Charge,
}

#[derive(Default)]
struct Outline {
    mapped: Option<MappedScript>,
    note: Option<Note>,
    namesakes: Namesakes,
    /// For the text, which only a mapped script keeps.
    _charge: Charge,
}

impl Script {
    pub fn new(source: ScriptSource, digest: u64) -> Result<Self, NoRoom> {
        Ok(Self {
            _charge: Charge::new(size_of::<Self>() as u64 + Lines::bytes_for(&source.text))?,
            digest,
            file: source.file.clone(),
            lines: Lines::of(&source.text).into(),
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
        let original = mapped.and_then(|mapped| {
            let definition = mapped.definition(function)?;
            Some((self.source_file(&mapped.map, definition.start.source?)?, definition))
        });
        let (file, definition) =
            original.or_else(|| Some((self.file.clone(), self.own_definition(function)?)))?;
        let Definition { at, start, .. } = definition;
        let number = |place: LineColumn| {
            let offset = if start.source.is_none() { self.line_offset } else { 0 };
            place.line.checked_add(1)?.checked_add_signed(offset)
        };
        let start_line = number(start.place)?;
        let name = outline.namesakes.distinct_name(&definition, &function.name, start_line);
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
        let fault = match map {
            Ok(map) => {
                // Shrinking never fails.
                let _ = charge.resize(text.len() as u64);
                let mapped = MappedScript { map, text, lines: self.lines.clone() };
                let namesakes = Namesakes::among(&mapped.text, &self.lines, Some(&mapped));
                return Outline { mapped: Some(mapped), note: None, namesakes, _charge: charge };
            }
            Err(SourceMapFault::Missing | SourceMapFault::Unreadable) if !is_named => None,
            // Many packages name a map and do not ship it, which their users cannot change.
            Err(SourceMapFault::Missing) if self.file.contains(PACKAGES) => None,
            Err(fault) => Some(fault),
        };
        Outline {
            note: fault.map(|fault| Note::SourceMapUnused { file: self.file.clone(), fault }),
            namesakes: Namesakes::among(&text, &self.lines, None),
            ..Outline::default()
        }
    }

    fn own_definition(&self, function: &DecodedCode) -> Option<Definition> {
        let at = function.start_character;
        let start = Start { source: None, place: self.lines.place(at)? };
        Some(Definition { at, start, name: Some(function.name.clone()) })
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
