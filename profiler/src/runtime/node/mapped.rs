//! A script together with its source map: where each function is in the sources, and what it is called there.

use std::sync::Arc;

use super::definitions::{
    Word, accessor_prefix, async_function_of, call_around, class_word, naming_words, written_name,
};
use super::lines::{LineColumn, Lines, narrowed};
use super::source_map::OriginalSources;
use crate::runtime::code_objects::DecodedCode;

/// A mapping further before a function is for some other code.
const MAX_HEAD_BYTES: usize = 256;

pub struct MappedScript {
    pub map: OriginalSources,
    pub text: Vec<u8>,
    pub lines: Arc<Lines>,
}

#[derive(Clone, Copy)]
pub struct Start {
    /// One of the map's sources, or None for the script itself.
    pub source: Option<u32>,
    pub place: LineColumn,
}

/// A function as its source has it.
pub struct Definition {
    /// Where the script has the function's head.
    pub at: u32,
    pub start: Start,
    /// None if the original name is not known.
    pub name: Option<String>,
}

impl MappedScript {
    /// None for code that the bundler has added.
    pub fn definition(&self, function: &DecodedCode) -> Option<Definition> {
        let at = function.start_character;
        let written = |head: usize| {
            let (at, name) = (head as u32, Some(self.written_name(head)));
            Some(Definition { at, start: self.start(at)?, name })
        };
        match (self.added_call(at).filter(|_| function.name.is_empty()), self.start(at)) {
            (Some(call), _) => written(call),
            (None, Some(start)) => {
                Some(Definition { at, start, name: self.original_name(function) })
            }
            (None, None) => written(async_function_of(&self.text, at as usize)?),
        }
    }

    /// None unless a mapping is for the head of the very function at `at`, and not for some code before it.
    pub fn start(&self, at: u32) -> Option<Start> {
        if at == 0 {
            // A bundle's top level is from all of its sources.
            let place = LineColumn { line: 0, column: 0 };
            return self.map.has_one_source().then_some(Start { source: Some(0), place });
        }
        let original = self.map.original(self.lines.place(at)?)?;
        let between =
            self.text.get(self.lines.character(original.generated)? as usize..at as usize)?;
        (between.len() <= MAX_HEAD_BYTES && !between.iter().any(|it| b";,(){}".contains(it)))
            .then_some(Start { source: Some(original.source), place: original.place })
    }

    /// The name that the text gives the function at `at`, as the source spells it.
    pub fn written_name(&self, at: usize) -> String {
        written_name(&self.text, at, |word| self.renamed(word))
    }

    /// A call around the function that the source lacks, as `--keep-names` adds. It hides the name from V8.
    fn added_call(&self, at: u32) -> Option<usize> {
        let call = call_around(&self.text, at as usize)?;
        let place = self.lines.place(call as u32)?;
        let (of_call, of_function) =
            (self.map.original(place)?, self.map.original(self.lines.place(at)?)?);
        (of_call.generated == place && of_call.place == of_function.place).then_some(call)
    }

    /// V8's name, with each word as the source spells it. None if the text does not show where the name is from.
    fn original_name(&self, function: &DecodedCode) -> Option<String> {
        let text = &self.text;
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
                Some(word) => *part = self.renamed(&word).unwrap_or(part),
                None if index == 0 => return None,
                None => break,
            }
        }
        Some(prefix.to_owned() + &parts.join("."))
    }

    fn renamed(&self, word: &Word) -> Option<&str> {
        self.map.name_at(self.lines.place(word.start as u32)?)
    }
}
