//! The later of two profiles, coloured by how each box's share of the time has changed.

use std::io::{self, Write};

use super::functions;
use super::looks::Appearance;
use super::svg::{self, GraphHeading};
use crate::format::style::{CHANGE_LEGEND, CHANGE_SCALE};
use crate::profile::{Profile, percent};
use crate::query::Names;
use crate::query::diff::cpu_use;

pub fn write_diff(
    [before, after]: [&Profile; 2],
    names: &Names<'_>,
    title: &str,
    out: impl Write,
) -> io::Result<()> {
    let subtitle = format!(
        "{}Samples: {} before, {} after. Widths are those after",
        cpu_use(before, after).map(|cpu| cpu + ". ").unwrap_or_default(),
        before.samples(),
        after.samples(),
    );
    let (table, functions) = functions::table([before, after], names);
    let heading = GraphHeading { title, subtitle, legend: &CHANGE_LEGEND };
    svg::draw(
        heading,
        table,
        |tree, node| {
            let function = &functions[node.label];
            let [before, after] =
                [0, 1].map(|side| percent(node.samples[side], tree.samples[side]));
            let change = format!("{before:.1}% before, {:+.1} points", after - before);
            let details = [vec![change], function.full_names()].concat();
            Appearance {
                name: function.name.clone(),
                color: CHANGE_SCALE.color(after - before),
                details,
            }
        },
        out,
    )
}
