//! A source map (ECMA-426) that has been checked against the script that runs.

use std::borrow::Cow;

use oxc_sourcemap::Token;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::definitions::is_letter;
use super::lines::{LineColumn, Lines};
use super::literals;
use super::map_file::{MapFile, beside, has_scheme, path_of_url};
use crate::profile::SourceMapFault;
use crate::sys::budget::Charge;

/// The most that the decoder takes for each mapping, name or source, with the room that a list grows into.
const ITEM_BYTES: u64 = 64;
/// The limit on that for one map, however large the memory budget is.
const MAX_DECODED_BYTES: u64 = 512 << 20;
const MAX_NAME_BYTES: usize = 256;
/// A map is of another build if any run of this many mappings has over [`MAX_MISFITS`]. An edit
/// shifts only the code after it, which may be a small part of a bundle.
const RUN: usize = 64;
const MAX_MISFITS: usize = 4;

pub struct OriginalSources {
    /// In order of their places in the script.
    tokens: Box<[Token]>,
    names: Vec<String>,
    sources: Vec<Option<String>>,
    source_root: String,
    /// What relative sources start from.
    path: String,
    _charge: Charge,
}

/// A place in one of a map's sources.
#[derive(Clone, Copy)]
pub struct Original {
    pub source: u32,
    pub place: LineColumn,
    /// Where the script has the code for that place.
    pub generated: LineColumn,
}

/// The members of an index map that the decoder multiplies: it puts a section's root before each of its sources.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Roots {
    source_root: Option<String>,
    sources: Option<Vec<IgnoredAny>>,
    sections: Option<Vec<SectionRoots>>,
}

#[derive(Deserialize)]
struct SectionRoots {
    map: Roots,
}

impl Roots {
    fn bytes(&self) -> u64 {
        let own = self.source_root.as_ref().map_or(0, String::len)
            * self.sources.as_ref().map_or(0, Vec::len);
        self.sections.iter().flatten().map(|section| section.map.bytes()).sum::<u64>() + own as u64
    }
}

impl OriginalSources {
    pub fn parse(file: &MapFile, text: &[u8], lines: &Lines) -> Result<Self, SourceMapFault> {
        let json = str::from_utf8(&file.json).map_err(|_| SourceMapFault::Corrupt)?;
        let json = json.trim_start_matches('\u{feff}');
        let mut charge = Charge::default();
        let mut grow = |bytes| match charge.bytes() + bytes <= MAX_DECODED_BYTES {
            true => Ok(charge.grow(bytes)?),
            false => Err(SourceMapFault::TooLarge),
        };
        grow(
            json.len() as u64
                + ITEM_BYTES * memchr::memchr2_iter(b',', b';', &file.json).count() as u64,
        )?;
        grow(serde_json::from_str::<Roots>(json).map_err(|_| SourceMapFault::Corrupt)?.bytes())?;
        let map = oxc_sourcemap::SourceMap::from_json_string(json)
            .map_err(|_| SourceMapFault::Corrupt)?;
        let map = map.into_parts();
        let ids = debug_id(text).zip(map.debug_id.as_deref());
        if ids.is_some_and(|(ours, its)| !ours.starts_with(its.as_bytes()))
            || !fits(&map.tokens, text, lines)
            || !literals::agree(&map.tokens, &map.source_contents, text, lines)
        {
            return Err(SourceMapFault::Stale);
        }
        let names = Vec::from_iter(map.names.into_iter().map(Cow::into_owned));
        let sources = Vec::from_iter(map.sources.into_iter().map(|it| it.map(Cow::into_owned)));
        let source_root = map.source_root.unwrap_or_default().into_owned();
        let texts = names.iter().chain(sources.iter().flatten()).chain([&source_root]);
        let text_bytes: u64 = texts.map(|text| ITEM_BYTES + text.len() as u64).sum();
        charge.resize(text_bytes + size_of_val(&*map.tokens) as u64)?;
        Ok(Self {
            tokens: map.tokens,
            names,
            sources,
            source_root,
            path: file.path.clone(),
            _charge: charge,
        })
    }

    /// What the code at `place` was made from. None for code that the bundler has added.
    pub fn original(&self, place: LineColumn) -> Option<Original> {
        let token = self.token_at(place)?;
        Some(Original {
            source: token.get_source_id()?,
            place: LineColumn { line: token.get_src_line(), column: token.get_src_col() },
            generated: generated(token),
        })
    }

    /// The original name of the word that starts exactly at `place`.
    pub fn name_at(&self, place: LineColumn) -> Option<&str> {
        let token = self.token_at(place).filter(|&token| generated(token) == place)?;
        self.names
            .get(token.get_name_id()? as usize)
            .map(String::as_str)
            .filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()))
    }

    /// Whether all mappings are for code after `place`.
    pub fn starts_after(&self, place: LineColumn) -> bool {
        self.tokens
            .iter()
            .find(|it| it.get_source_id().is_some())
            .is_some_and(|it| generated(it) > place)
    }

    pub fn has_one_source(&self) -> bool {
        self.sources.len() == 1
    }

    /// A path, or a URL of the bundler's such as `webpack://shop/src/cart.ts`.
    pub fn source_path(&self, source: u32) -> Option<String> {
        let source = self.sources.get(source as usize)?.as_deref().filter(|it| !it.is_empty())?;
        let url = match self.source_root.as_str() {
            root if root.is_empty() || has_scheme(source) => source.into(),
            root => format!("{}/{source}", root.strip_suffix('/').unwrap_or(root)),
        };
        Some(path_of_url(&url).unwrap_or_else(|| {
            if has_scheme(&url) { url.clone() } else { beside(&self.path, &url) }
        }))
    }

    fn token_at(&self, place: LineColumn) -> Option<&Token> {
        let index =
            self.tokens.partition_point(|token| generated(token) <= place).checked_sub(1)?;
        Some(&self.tokens[index]).filter(|token| token.get_dst_line() == place.line)
    }
}

fn generated(token: &Token) -> LineColumn {
    LineColumn { line: token.get_dst_line(), column: token.get_dst_col() }
}

/// The script from its debug id on, which some builds put in both files.
fn debug_id(text: &[u8]) -> Option<&[u8]> {
    const COMMENT: &[u8] = b"\n//# debugId=";
    text.get(memchr::memmem::rfind(text, COMMENT)? + COMMENT.len()..)
}

/// Whether the mappings start where this script's words do.
fn fits(tokens: &[Token], text: &[u8], lines: &Lines) -> bool {
    let is_misfit = |[before, token]: &[Token; 2]| {
        let (before, place) = (generated(before), generated(token));
        let Some(at) = lines.character(place).map(|at| at as usize) else { return true };
        let is_in_word = at > 0
            && text
                .get(at - 1..=at)
                .is_some_and(|pair| pair.iter().all(|&it| is_letter(it) && it.is_ascii()));
        // Some tools map each character.
        is_in_word && (before.line != place.line || place.column - before.column > 1)
    };
    let most = MAX_MISFITS.min(tokens.len() / 8);
    tokens.chunks(RUN).all(|run| run.array_windows().filter(|pair| is_misfit(pair)).count() <= most)
}
