//! What a graph shows of each function.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::package;
use crate::format::folded::{self, FoldedTable};
use crate::format::style::Style;
use crate::profile::{Effect, Frame, Profile};
use crate::query::Names;

/// A template can have hundreds of instances.
const MAX_FULL_NAMES: usize = 3;

/// The frames that have one label.
pub struct GraphFunction<'a> {
    pub name: String,
    pub style: Style,
    /// Any one of the frames.
    pub frame: &'a Frame,
    /// One frame for each effect that the function is blamed for.
    pub culprits: BTreeMap<Effect, &'a Frame>,
    full_names: BTreeSet<String>,
}

impl GraphFunction<'_> {
    /// The full names that differ from the one shown, as lines of a tooltip.
    pub fn full_names(&self) -> Vec<String> {
        let more = self.full_names.len().checked_sub(MAX_FULL_NAMES).filter(|&more| more > 0);
        let shown = self.full_names.iter().take(MAX_FULL_NAMES).cloned();
        shown.chain(more.map(|more| format!("and {more} more"))).collect()
    }
}

/// The functions are in the order of the table's labels.
pub fn table<'a, const N: usize>(
    profiles: [&'a Profile; N],
    names: &Names<'_>,
) -> (FoldedTable<N>, Vec<GraphFunction<'a>>) {
    let mut functions = IndexMap::<_, GraphFunction<'a>, RandomState>::default();
    let label = |frame: &'a Frame| {
        let (suffix, style) = (folded::suffix(frame), Style::of(frame));
        let name = match names.are_full() {
            true => folded::label(frame).trim_end_matches(suffix).to_owned(),
            false => package::moved_to_end(frame, names.frame(frame)),
        };
        let full_name = match &frame.file {
            Some(path) if frame.is_script() => Some(format!("{} in {path}", frame.name)),
            _ => (!name.starts_with(&*frame.name)).then(|| frame.name.to_string()),
        };
        let label = format!("{name}{suffix}");
        let new = || GraphFunction {
            name,
            style,
            frame,
            culprits: BTreeMap::new(),
            full_names: BTreeSet::new(),
        };
        let function = functions.entry(label.clone()).or_insert_with(new);
        function.style = function.style.max(style);
        function.full_names.extend(full_name.filter(|full| *full != function.name));
        function.culprits.extend(frame.blame.as_ref().map(|blame| (blame.effect, frame)));
        label
    };
    let table = FoldedTable::merging(profiles, label, Some(names));
    (table, functions.into_values().collect())
}
