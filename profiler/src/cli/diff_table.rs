//! The tables that `diff` prints.

use super::style::{BAD, FAINT, GOOD, STRONG, paint};
use crate::profile::{Profile, State};
use crate::query::comparison::{Basis, Change, Comparison, growth_percent};
use crate::query::diff;
use crate::text::shortened;

const ROWS: usize = 20;
/// Rows for functions that are gone, besides those among the largest changes.
const VANISHED_ROWS: usize = 5;
/// The smallest change that gets a row, in percent of the larger profile.
const SMALLEST_CHANGE: f64 = 0.05;
const NAME_WIDTH: usize = 64;
const COLUMNS: &str = " before   after  change";

pub fn states(before: &Profile, after: &Profile) -> Vec<String> {
    let row = |(state, [before, after]): (State, [f64; 2])| {
        let has_colour = (after - before).abs() >= SMALLEST_CHANGE;
        format!("{}  {}", columns([before, after], Basis::Share, has_colour), state.label())
    };
    let rows = Vec::from_iter(diff::states(before, after).into_iter().map(row));
    if rows.is_empty() {
        return rows;
    }
    [vec![paint(STRONG, format!("{COLUMNS}  state, %"))], rows, vec![String::new()]].concat()
}

pub fn functions(comparison: &Comparison, unit: &str, top: Option<usize>) -> Vec<String> {
    let [before, after] = comparison.whole();
    let is_large =
        |[one, other]: [f64; 2]| 100.0 * (other - one).abs() >= SMALLEST_CHANGE * before.max(after);
    let row = |change: &Change| {
        let remark = match change.total {
            [_, 0.0] => " (gone)",
            [0.0, _] => " (new)",
            _ => "",
        };
        let [own, total] = [change.own, change.total]
            .map(|it| columns(it, comparison.basis, change.is_significant && is_large(it)));
        let mark = if change.is_significant { '*' } else { ' ' };
        format!("{own}   {total} {mark} {}{remark}", shortened(&change.function, NAME_WIDTH))
    };
    let mut visible = comparison.changes.iter().filter(|it| is_large(it.own) || is_large(it.total));
    let mut rows: Vec<_> = visible.by_ref().take(top.unwrap_or(ROWS)).map(row).collect();
    let vanished = visible.filter(|change| change.total[1] == 0.0 && top.is_none());
    rows.extend(vanished.take(VANISHED_ROWS).map(row));
    if rows.is_empty() {
        return vec![match comparison.basis {
            Basis::Share => {
                format!("No function's share has changed by {SMALLEST_CHANGE}% or more.")
            }
            Basis::Bytes => format!(
                "No function's bytes have changed by {SMALLEST_CHANGE}% of the whole or more."
            ),
            _ => format!(
                "No function's time has changed by {SMALLEST_CHANGE}% of the whole or more."
            ),
        }];
    }
    let headings = [
        format!("{:^23}   {:^23}", format!("self, {unit}"), format!("total, {unit}")),
        format!("{COLUMNS}   {COLUMNS}   function"),
    ];
    let legend = match comparison.changes.iter().any(|change| change.is_significant) {
        true => "* The total has changed by more than sampling noise or broken stacks explain.",
        false => "Sampling noise or broken stacks can explain each of these changes.",
    };
    let headings = headings.into_iter().map(|heading| paint(STRONG, heading.trim_end()));
    headings.chain(rows).chain([paint(FAINT, legend)]).collect()
}

/// A share changes by points, and time by percent of itself.
fn columns([before, after]: [f64; 2], basis: Basis, has_colour: bool) -> String {
    let change = match (basis, growth_percent([before, after])) {
        (Basis::Share, _) => format!("{:+.1}", after - before),
        (_, Some(growth @ ..999.0)) => format!("{growth:+.1}%"),
        (_, Some(growth)) => format!("{:.0}x", 1.0 + growth / 100.0),
        (_, None) => if after > 0.0 { "new" } else { "" }.into(),
    };
    let digits = match before.max(after) {
        100_000.0.. => 0,
        1000.0.. => 1,
        _ if basis == Basis::Share => 1,
        _ => 3,
    };
    let style = match has_colour {
        true if after > before => BAD,
        true => GOOD,
        false => FAINT,
    };
    format!("{before:7.digits$} {after:7.digits$} {}", paint(style, format!("{change:>7}")))
}
