//! Which frames the page counts as one function.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde::Serialize;

use crate::format::style::{Style, rgb};
use crate::profile::{Frame, Profile, Role};
use crate::query::Names;
use crate::text::file_name;

#[derive(Serialize)]
pub struct Function {
    /// No other function of code has it, so it can stand in a URL.
    name: String,
    kind: std::borrow::Cow<'static, str>,
    color: [u8; 3],
}

pub struct Functions<'a> {
    names: &'a Names<'a>,
    /// The names that one profile has in several files. Any other is one function in every profile,
    /// so that two builds compare.
    ambiguous: HashSet<String>,
    /// By name, and by kind unless it is code.
    all: IndexMap<(String, Option<Role>), Function, RandomState>,
}

impl<'a> Functions<'a> {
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

    /// The index of the frame's function, and the colour that the frame has in the SVG.
    pub fn of(&mut self, frame: &Frame) -> (usize, [u8; 3]) {
        let mut name = self.names.function(frame);
        let color = rgb(Style::of(frame).color(&name));
        if frame.is_code() && self.ambiguous.contains(&name) && !place(frame).is_empty() {
            name = format!("{name} ({})", place(frame));
        }
        let function =
            self.all.entry((name.clone(), Some(frame.role).filter(|_| !frame.is_code())));
        let index = function.index();
        function.or_insert(Function { name, kind: frame.stored_kind(), color });
        (index, color)
    }

    pub fn into_list(self) -> Vec<Function> {
        self.all.into_values().collect()
    }
}

/// The name of a script's function has its file already.
fn place(frame: &Frame) -> &str {
    match frame.role {
        Role::Kernel => "kernel",
        _ if frame.is_script() => "",
        _ => frame.file.as_deref().map_or("", file_name),
    }
}
