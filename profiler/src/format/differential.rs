//! Two profiles in one file, the earlier one scaled to the later one's total.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::color::Color;

use super::{flame_graph, folded};
use crate::profile::{Profile, Scale};

const LEGEND: [(Color, &str); 3] = [
    (Color { r: 255, g: 100, b: 100 }, "more time in the function itself"),
    (Color { r: 100, g: 100, b: 255 }, "less"),
    (Color { r: 255, g: 255, b: 255 }, "the same"),
];

/// `stack before after`, as other flame graph tools read it.
pub fn write_folded(before: &Profile, after: &Profile, mut out: impl Write) -> io::Result<()> {
    lines(before, after).iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub fn write_graph(
    before: &Profile,
    after: &Profile,
    title: &str,
    out: impl Write,
) -> io::Result<()> {
    let subtitle = format!(
        "Widths are those after. Before: {} samples, {:.1}% whole. After: {} samples, {:.1}% whole",
        before.samples(),
        before.percent_whole(),
        after.samples(),
        after.percent_whole()
    );
    flame_graph::draw(flame_graph::options(title, subtitle), &lines(before, after), &LEGEND, out)
}

fn lines(before: &Profile, after: &Profile) -> Vec<String> {
    let mut scale = Scale::by(after.samples() as f64 / before.samples() as f64);
    let mut counts: BTreeMap<_, _> = (folded::counts(before, folded::label).into_iter())
        .map(|(stack, samples)| (stack, (scale.next(samples), 0)))
        .collect();
    for (stack, samples) in folded::counts(after, folded::label) {
        counts.entry(stack).or_default().1 = samples;
    }
    counts.into_iter().map(|(stack, (before, after))| format!("{stack} {before} {after}")).collect()
}
