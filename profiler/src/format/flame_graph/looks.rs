//! The colour and the tooltip of each box, in the form that inferno takes.
//!
//! inferno finds both by a frame's name, but two boxes of one function differ: in their samples, in
//! how they have changed, or in whether their caller is missing. So each name ends in a number that
//! is written with invisible characters. That ending also keeps a name such as `worker 7`, `f_[k]`
//! or `-` from being read as the syntax of folded stacks.

use std::io;
use std::rc::Rc;

use foldhash::HashMap;
use inferno::flamegraph::FuncFrameAttrsMap;
use inferno::flamegraph::color::{Color, PaletteMap};
use num_format::{Locale, ToFormattedString};

use crate::format::style::Style;
use crate::profile::{Mode, percent};

/// Unicode's word joiner and invisible operators, which have no width.
const DIGITS: [char; 5] = ['\u{2060}', '\u{2061}', '\u{2062}', '\u{2063}', '\u{2064}'];
/// A line feed would end inferno's record. An XML parser turns this character into one.
const NEW_LINE: char = '\r';

pub struct Appearance {
    pub name: String,
    pub color: Color,
    /// The lines of the tooltip after the first.
    pub details: Vec<String>,
}

pub struct Looks {
    all_samples: u64,
    mode: Mode,
    /// The name that inferno is given for each tooltip and colour.
    names: HashMap<(String, Color), Rc<str>>,
    /// How many of the names in `names` start with each text.
    uses: HashMap<String, usize>,
}

impl Looks {
    pub fn new(all_samples: u64, mode: Mode) -> Self {
        Self { all_samples, mode, names: HashMap::default(), uses: HashMap::default() }
    }

    /// Returns the name under which inferno will give a box that appearance.
    pub fn add(&mut self, look: Appearance, samples: u64) -> Rc<str> {
        let tooltip = tooltip(&look, &self.amount(samples), percent(samples, self.all_samples));
        let new_name = || {
            let mut name = frame_text(&look.name);
            let uses = self.uses.entry(name.clone()).or_default();
            *uses += 1;
            let base = DIGITS.len();
            let shifted = std::iter::successors(Some(*uses), |it| (*it >= base).then(|| it / base));
            name.extend(shifted.map(|it| DIGITS[it % base]));
            name.into()
        };
        self.names.entry((tooltip, look.color)).or_insert_with(new_name).clone()
    }

    fn amount(&self, samples: u64) -> String {
        match self.mode.is_memory() {
            true => self.mode.amount(samples),
            false => format!("{} samples", samples.to_formatted_string(&Locale::en)),
        }
    }

    pub fn finish(self) -> io::Result<(PaletteMap, FuncFrameAttrsMap)> {
        let (mut colors, mut attributes) = (PaletteMap::default(), String::new());
        // inferno's own box for all samples has no name.
        colors.insert("", Style::Process.color(""));
        for ((tooltip, color), name) in self.names {
            attributes.extend([&name, "\ttitle=\"", &tooltip, "\"\n"]);
            colors.insert(name, color);
        }
        Ok((colors, FuncFrameAttrsMap::from_reader(attributes.as_bytes())?))
    }
}

/// inferno's script labels a box with all of its tooltip that precedes the last `(`. So the details
/// stand within that bracket, and their own brackets become ones that only look the same.
fn tooltip(look: &Appearance, amount: &str, share: f64) -> String {
    let mut text = String::from_iter(look.name.chars().map(in_one_record));
    text += &format!(" ({amount}, {share:.2}%");
    text.extend((!look.details.is_empty()).then_some(';'));
    for line in &look.details {
        text.push(NEW_LINE);
        text.extend(line.chars().map(|character| match character {
            '(' => '❨',
            ')' => '❩',
            _ => in_one_record(character),
        }));
    }
    text + ")"
}

/// What a box says where no script runs.
fn frame_text(name: &str) -> String {
    // inferno trims each line, and skips one that starts as a comment does.
    let needs_guard = name.starts_with(|first: char| first.is_whitespace() || first == '#');
    let characters = name.chars().map(|character| match character {
        ';' => ':',
        _ if DIGITS.contains(&character) => char::REPLACEMENT_CHARACTER,
        _ => in_one_record(character),
    });
    needs_guard.then_some(DIGITS[0]).into_iter().chain(characters).collect()
}

/// A tab or a line feed would let a name set attributes.
fn in_one_record(character: char) -> char {
    if character.is_control() { char::REPLACEMENT_CHARACTER } else { character }
}
