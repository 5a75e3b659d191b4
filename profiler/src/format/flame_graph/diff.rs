//! The later of two profiles, coloured by how each box has changed.

use std::io::{self, Write};

use super::functions;
use super::looks::Appearance;
use super::svg::{self, GraphHeading};
use crate::format::style::{BYTES_CHANGE_LEGEND, CHANGE_LEGEND, CHANGE_SCALE, TIME_CHANGE_LEGEND};
use crate::profile::Profile;
use crate::query::Names;
use crate::query::comparison::{Basis, Comparison, growth_percent};
use crate::query::diff::overall_use;

pub fn write_diff(
    [before, after]: [&Profile; 2],
    comparison: &Comparison,
    names: &Names<'_>,
    title: &str,
    out: impl Write,
) -> io::Result<()> {
    let samples = (!after.mode.is_memory())
        .then(|| format!("Samples: {} before, {} after", before.samples(), after.samples()));
    let sentences = [overall_use(before, after), samples, Some("Widths are those after".into())];
    let subtitle = Vec::from_iter(sentences.into_iter().flatten()).join(". ");
    let (table, functions) = functions::table([before, after], names);
    let legend = match comparison.basis {
        Basis::Share => &CHANGE_LEGEND,
        Basis::Bytes => &BYTES_CHANGE_LEGEND,
        Basis::Time | Basis::Cores => &TIME_CHANGE_LEGEND,
    };
    let heading = GraphHeading { title, subtitle, legend, mode: after.mode };
    let ([_, whole], unit) = (comparison.whole(), comparison.basis.unit(after.mode));
    svg::draw(
        heading,
        table,
        |_, node| {
            let function = &functions[node.label];
            let counts = node.samples.map(|samples| samples as f64);
            let [before, after] = comparison.values(counts);
            let (points, stands_out) =
                (100.0 * (after - before) / whole, comparison.stands_out(counts));
            let change = match (comparison.basis, growth_percent([before, after])) {
                (Basis::Share, _) => format!("{before:.1}% before, {points:+.1} points"),
                (_, None) => "new".into(),
                (_, Some(growth)) => format!("{before:.3} {unit} before, {growth:+.1}%"),
            };
            let is_noise = !stands_out && points.abs() >= CHANGE_SCALE.smallest;
            let change = change + if is_noise { ", within sampling noise" } else { "" };
            let details = [vec![change], function.full_names()].concat();
            Appearance {
                name: function.name.clone(),
                color: CHANGE_SCALE.color(if stands_out { points } else { 0.0 }),
                details,
            }
        },
        out,
    )
}
