//! Which frames the page counts as one function.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde::Serialize;

use super::policies::Rgb;
use crate::profile::{Frame, Marker, Profile, RARE_STACKS, Role};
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
    /// What a marker or a stand-in says about the stack.
    meaning: Option<String>,
}

pub struct FunctionIndex<'a> {
    names: &'a Names<'a>,
    /// The names that one profile has in several files. Any other is one function in every profile,
    /// so that two builds compare.
    ambiguous: HashSet<String>,
    /// The functions by name, and by role unless they are code.
    all: IndexMap<(String, Option<Role>), PageFunction, RandomState>,
}

impl<'a> FunctionIndex<'a> {
    pub fn new<'p>(profiles: impl Iterator<Item = &'p Profile>, names: &'a Names<'a>) -> Self {
        let mut ambiguous = HashSet::default();
        for profile in profiles {
            let mut places = HashMap::default();
            for frame in profile.frames().filter(|frame| frame.is_code()) {
                let name = names.function(frame);
                if *places.entry(name.clone()).or_insert(place(frame)) != place(frame) {
                    ambiguous.insert(name);
                }
            }
        }
        Self { names, ambiguous, all: IndexMap::default() }
    }

    /// The name of the frame's function in the page.
    pub fn name(&self, frame: &Frame) -> String {
        let name = self.names.function(frame);
        match frame.is_code() && self.ambiguous.contains(&name) && !place(frame).is_empty() {
            true => format!("{name} ({})", place(frame)),
            false => name,
        }
    }

    /// Returns the index of the frame's function. A new function gets the frame's colour.
    pub fn add(&mut self, frame: &Frame, color: Rgb) -> usize {
        let name = self.name(frame);
        let function =
            self.all.entry((name.clone(), Some(frame.role).filter(|_| !frame.is_code())));
        let index = function.index();
        function.or_insert_with(|| PageFunction {
            name,
            color,
            owns_time: frame.role.owns_time(),
            meaning: meaning(frame),
        });
        index
    }

    /// Adds a function that stands for frames which the page leaves out, and owns their time.
    pub fn add_stand_in(&mut self, name: String, meaning: String) -> (usize, Rgb) {
        let key = (name.clone(), Some(Role::Marker));
        let (color, meaning) = (STAND_IN_COLOR, Some(meaning));
        (self.all.insert_full(key, PageFunction { name, color, owns_time: true, meaning }).0, color)
    }

    pub fn into_list(self) -> Vec<PageFunction> {
        self.all.into_values().collect()
    }
}

fn meaning(frame: &Frame) -> Option<String> {
    match &*frame.name {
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
        _ => frame.file.as_deref().map_or("", file_name),
    }
}
