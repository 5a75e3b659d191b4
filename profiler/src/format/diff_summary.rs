//! A comparison as JSON. Fields may be added, never changed.

use std::io::{self, Write};

use serde::Serialize;

use crate::query::comparison::{Basis, Change, Comparison, Finding, growth_percent};

#[derive(Serialize)]
struct DiffSummary<'a> {
    schema: u32,
    by: Basis,
    before: f64,
    after: f64,
    samples_before: u64,
    samples_after: u64,
    functions_tested: usize,
    fail_above: Option<f64>,
    least_function_samples: Option<u64>,
    changes: Vec<ChangeEntry<'a>>,
}

#[derive(Serialize)]
struct ChangeEntry<'a> {
    function: &'a str,
    before: f64,
    after: f64,
    change_percent: Option<f64>,
    significant: bool,
    self_before: f64,
    self_after: f64,
    finding: Option<Finding>,
    samples_needed: Option<u64>,
}

/// `limit` is the percentage of `--fail-above`.
pub fn write<'a>(
    comparison: &'a Comparison,
    limit: Option<f64>,
    mut out: impl Write,
) -> io::Result<()> {
    let entry = |change: &'a Change| {
        let finding = limit.and_then(|limit| comparison.finding(change, limit));
        ChangeEntry {
            function: &change.function,
            before: change.total[0],
            after: change.total[1],
            change_percent: growth_percent(change.total),
            significant: change.is_significant,
            self_before: change.own[0],
            self_after: change.own[1],
            finding,
            samples_needed: (finding == Some(Finding::TooFewSamples))
                .then(|| comparison.samples_needed(change)),
        }
    };
    let [before, after] = comparison.whole();
    let summary = DiffSummary {
        schema: 1,
        by: comparison.basis,
        before,
        after,
        samples_before: comparison.samples[0],
        samples_after: comparison.samples[1],
        functions_tested: comparison.tested,
        fail_above: limit,
        least_function_samples: limit.and_then(|limit| comparison.least_function_samples(limit)),
        changes: comparison.changes.iter().map(entry).collect(),
    };
    serde_json::to_writer_pretty(&mut out, &summary)?;
    writeln!(out)
}
