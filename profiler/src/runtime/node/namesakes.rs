//! Gives each of a script's functions a name that no other function of its file has.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::definitions::{function_starts, is_export_getter, written_name};
use super::functions::ANONYMOUS;
use super::lines::Lines;
use super::mapped::{Definition, MappedScript, Start};
use crate::sys::budget::Charge;

/// Later functions of a script are not compared with the others.
const MAX_FUNCTIONS: usize = 1 << 18;
/// About what a name or a line takes in a set.
const ENTRY_BYTES: u64 = 48;
/// V8 may have a function start at a keyword before its parameters.
const KEYWORD_BYTES: u32 = 8;

#[derive(Default)]
pub struct Namesakes {
    /// Where the function of each name starts, by [`name_key`]. None if several have the name.
    starts: HashMap<u64, Option<u32>>,
    /// The lines on which several functions start, each with its source.
    shared_lines: HashSet<(Option<u32>, u32)>,
    charge: Charge,
}

impl Namesakes {
    pub fn among(text: &[u8], lines: &Lines, mapped: Option<&MappedScript>) -> Self {
        let mut found = Self::default();
        // The script's top level is a function too.
        let top = mapped.and_then(|mapped| mapped.start(0)?.source);
        let mut taken_lines = HashSet::from_iter([(None, 0), (top, 0)]);
        // A getter leaves the plain name to the function that it exports.
        for at in
            function_starts(text).take(MAX_FUNCTIONS).filter(|&at| !is_export_getter(text, at))
        {
            let original = mapped.and_then(|it| Some((it.start(at as u32)?, it.written_name(at))));
            let own = || {
                Some((
                    Start { source: None, place: lines.place(at as u32)? },
                    written_name(text, at, |_| None),
                ))
            };
            let Some((start, name)) = original.or_else(own) else { continue };
            if found.charge.grow(2 * ENTRY_BYTES).is_err() {
                break;
            }
            let known = found.starts.entry(name_key(start, &name));
            known.and_modify(|only| *only = None).or_insert(Some(at as u32));
            if !taken_lines.insert((start.source, start.place.line)) {
                found.shared_lines.insert((start.source, start.place.line));
            }
        }
        // Shrinking never fails.
        let _ = found
            .charge
            .resize(ENTRY_BYTES * (found.starts.len() + found.shared_lines.len()) as u64);
        found
    }

    /// `in_script` is V8's name, and `line` the number that the function's first line is shown with.
    pub fn distinct_name(&self, definition: &Definition, in_script: &str, line: u32) -> String {
        let &Definition { at, start, ref name } = definition;
        let is_only_one = |name: &str| {
            let known = self.starts.get(&name_key(start, name));
            known.is_none_or(|only| only.is_some_and(|only| only.abs_diff(at) <= KEYWORD_BYTES))
        };
        let place = match at > 0 && self.shared_lines.contains(&(start.source, start.place.line)) {
            true => format!("{line}:{}", start.place.column.saturating_add(1)),
            false => line.to_string(),
        };
        match name.as_deref().unwrap_or(in_script) {
            "" => with_place(ANONYMOUS, &place),
            text if name.is_some() && !text.contains('<') && is_only_one(text) => text.into(),
            text => with_place(text, &place),
        }
    }
}

/// `(anonymous:12)`, `<static_initializer:12>` or `render:12`.
fn with_place(name: &str, place: &str) -> String {
    let (name, bracket) = name.split_at(name.trim_end_matches([')', '>']).len());
    format!("{name}:{place}{bracket}")
}

fn name_key(start: Start, name: &str) -> u64 {
    FixedState::default().hash_one((start.source, name))
}
