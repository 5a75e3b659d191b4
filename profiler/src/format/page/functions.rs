//! Which frames the page counts as one function.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde::Serialize;

use super::policies::Rgb;
use crate::format::folded::UNKNOWN_FILE;
use crate::profile::{Frame, Marker, Profile, RARE_FUNCTIONS, RARE_STACKS, Role};
use crate::query::Names;
use crate::text::file_name;

const STAND_IN_COLOR: Rgb = [205, 205, 212];

/// The frames that have one short name, and one file if that name is in several.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PageFunction {
    /// No other function of code has this name, so it can stand in a URL.
    name: String,
    color: Rgb,
    /// Whether the table of functions has a row for it.
    owns_time: bool,
    /// Whether it stands for frames that were taken out for being rare.
    is_rare: bool,
    /// What a marker or a stand-in says about the stack.
    meaning: Option<String>,
}

pub struct FunctionIndex<'a> {
    names: &'a Names<'a>,
    /// The names that one profile has in several files. Any other is one function in every profile,
    /// so that two builds compare.
    ambiguous: HashSet<String>,
    /// The names that some frame has without a file, as in folded stacks. No file can divide these.
    unplaced: HashSet<String>,
    /// The functions that some stack starts with. Folded stacks may have one in the place of a process.
    roots: HashSet<String>,
    /// The functions by name, and by role unless they are code.
    all: IndexMap<(String, Option<Role>), PageFunction, RandomState>,
}

impl<'a> FunctionIndex<'a> {
    pub fn new<'p>(profiles: impl Iterator<Item = &'p Profile>, names: &'a Names<'a>) -> Self {
        let [mut ambiguous, mut unplaced, mut roots] = <[HashSet<String>; 3]>::default();
        for profile in profiles {
            let mut places = HashMap::default();
            for frame in profile.frames().filter(|frame| frame.is_code()) {
                let name = names.function(frame);
                if place(frame).is_empty() {
                    unplaced.insert(name.clone());
                }
                if *places.entry(name.clone()).or_insert(place(frame)) != place(frame) {
                    ambiguous.insert(name);
                }
            }
            let first =
                HashSet::from_iter(profile.entries().filter_map(|it| it.stack.frames.first()));
            let first = first.into_iter().map(|&id| profile.frame(id));
            roots.extend(first.filter(|frame| frame.is_code()).map(|frame| names.function(frame)));
        }
        Self { names, ambiguous, unplaced, roots, all: IndexMap::default() }
    }

    /// The name of the frame's function in the page.
    pub fn name(&self, frame: &Frame) -> String {
        let name = self.names.function(frame);
        let has_place = frame.role == Role::Kernel || !self.unplaced.contains(&name);
        match frame.is_code() && self.ambiguous.contains(&name) && has_place {
            true => format!("{name} ({})", place(frame)),
            false => name,
        }
    }

    /// Returns the index of the frame's function. A new function gets the frame's colour.
    pub fn add(&mut self, frame: &Frame, color: Rgb) -> usize {
        let name = self.name(frame);
        let is_code =
            frame.is_code() || (frame.role == Role::Process && self.roots.contains(&name));
        let function = self.all.entry((name.clone(), Some(frame.role).filter(|_| !is_code)));
        let index = function.index();
        let is_rare = [RARE_STACKS, RARE_FUNCTIONS].contains(&&*frame.name);
        function.or_insert_with(|| PageFunction {
            is_rare,
            name,
            color,
            owns_time: !is_rare && (is_code || frame.role.owns_time()),
            meaning: meaning(frame),
        });
        index
    }

    /// Adds a function that stands for frames which the page leaves out, and owns their time.
    pub fn add_stand_in(&mut self, name: String, meaning: String) -> (usize, Rgb) {
        let key = (name.clone(), Some(Role::Marker));
        let (color, meaning) = (STAND_IN_COLOR, Some(meaning));
        (
            self.all
                .insert_full(
                    key,
                    PageFunction { name, color, owns_time: true, is_rare: false, meaning },
                )
                .0,
            color,
        )
    }

    pub fn into_list(self) -> Vec<PageFunction> {
        self.all.into_values().collect()
    }
}

fn meaning(frame: &Frame) -> Option<String> {
    match &*frame.name {
        RARE_FUNCTIONS => Some("There were too many functions, so the rarest count as one.".into()),
        _ if frame.role != Role::Marker => None,
        RARE_STACKS => {
            Some("There were too many stacks, so the rarest have lost the frames here.".into())
        }
        text => Marker::of_text(text).map(Marker::meaning),
    }
}

/// What tells a function from another of its name. The name of a script's function has its file.
fn place(frame: &Frame) -> &str {
    match frame.role {
        Role::Kernel => "kernel",
        _ if frame.is_script() => "",
        _ => known_file(frame).map_or("", file_name),
    }
}

pub fn known_file(frame: &Frame) -> Option<&str> {
    frame.file.as_deref().filter(|&file| file != UNKNOWN_FILE)
}
