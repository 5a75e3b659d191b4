//! The later of two profiles, coloured by how each box's share of the time has changed.

use std::io::{self, Write};

use inferno::flamegraph::color::Color;

use super::functions;
use super::looks::Appearance;
use super::svg::{self, Page};
use crate::profile::{Profile, percent};
use crate::query::Names;
use crate::query::diff::cpu_use;

const SAME: Color = Color { r: 212, g: 212, b: 212 };
const MORE: Color = Color { r: 255, g: 90, b: 80 };
const LESS: Color = Color { r: 90, g: 140, b: 255 };
const LEGEND: [(Color, &str); 3] = [
    (MORE, "a larger share of the time, with what it calls"),
    (LESS, "a smaller share"),
    (SAME, "about the same"),
];
/// In percentage points: the least change that has a colour, and the least that has the strongest.
const SMALLEST_CHANGE: f64 = 0.5;
const LARGE_CHANGE: f64 = 25.0;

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
    let page = Page { title, subtitle, legend: &LEGEND };
    svg::draw(
        page,
        table,
        |tree, node| {
            let function = &functions[node.label];
            let [before, after] =
                [0, 1].map(|side| percent(node.samples[side], tree.samples[side]));
            let change = format!("{before:.1}% before, {:+.1} points", after - before);
            let details = [vec![change], function.full_names()].concat();
            Appearance { name: function.name.clone(), color: color(after - before), details }
        },
        out,
    )
}

fn color(change: f64) -> Color {
    let strongest = if change > 0.0 { MORE } else { LESS };
    // The root makes small changes visible.
    let strength = if change.abs() < SMALLEST_CHANGE {
        0.0
    } else {
        (change.abs() / LARGE_CHANGE).sqrt().min(1.0)
    };
    let mix =
        |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * strength) as u8;
    Color { r: mix(SAME.r, strongest.r), g: mix(SAME.g, strongest.g), b: mix(SAME.b, strongest.b) }
}
