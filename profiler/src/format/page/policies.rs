//! The rules and words that the page shares with the other outputs. They travel with the data, so
//! that the page has no copy of them.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::Serialize;

use crate::format::style::{self, CHANGE_LEGEND, CHANGE_SCALE, Style, rgb};
use crate::profile::{KnownLabel, Language, State, Verdict, label, language};
use crate::query::Group;
use crate::query::diff::WHOLENESS_GAP;
use crate::query::tables::FEW_SAMPLES;

/// Red, green and blue.
pub type Rgb = [u8; 3];

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Policies {
    /// Only the colours that the data has.
    legend: Vec<LegendEntry>,
    /// The colour of the box for all samples.
    root_color: Rgb,
    /// The colour of a culprit whose callers are still missing.
    break_color: Rgb,
    change: ChangeColors,
    /// The least difference in whole stacks that spoils a comparison, in percentage points.
    wholeness_gap: f64,
    /// With fewer samples than this, the page says that its shares are rough.
    few_samples: u64,
    states: Vec<StateLook>,
    verdicts: Vec<VerdictWords>,
    /// The labels that can be filtered by.
    label_filters: Vec<LabelFilter>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LegendEntry {
    meaning: String,
    color: Rgb,
}

/// How a comparison colours a box by the change in its share.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ChangeColors {
    same: Rgb,
    more: Rgb,
    less: Rgb,
    /// The least change that has a colour, in percentage points.
    smallest: f64,
    /// The least change that has the strongest colour.
    large: f64,
    legend: Vec<LegendEntry>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct StateLook {
    name: &'static str,
    label: String,
    color: Rgb,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct VerdictWords {
    name: Verdict,
    label: &'static str,
    meaning: &'static str,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LabelFilter {
    key: String,
    title: String,
}

impl Policies {
    /// `styles` and `languages` are those that the data's frames have.
    pub fn new(styles: &HashSet<Style>, languages: &HashSet<Language>, groups: &[Group]) -> Self {
        let legend = style::legend().filter(|(style, _)| styles.contains(style));
        let legend = legend.map(|(style, meaning)| {
            let shares_color = |it: &&Language| style == Style::Jit && it.palette.is_none();
            let sharing =
                language::ALL.iter().filter(shares_color).filter(|it| languages.contains(*it));
            let meanings = Vec::from_iter(sharing.map(|it| it.label).chain([meaning]));
            (style.color(""), meanings.join(", "))
        });
        let entry = |(color, meaning)| LegendEntry { meaning, color: rgb(color) };
        let look = |state: State| StateLook {
            name: state.name(),
            label: state.label(),
            color: style::state_color(state),
        };
        let words =
            |name: Verdict| VerdictWords { name, label: name.label(), meaning: name.meaning() };
        Self {
            legend: legend.map(entry).collect(),
            root_color: rgb(Style::Process.color("")),
            break_color: rgb(Style::Culprit.color("")),
            change: ChangeColors {
                same: rgb(CHANGE_SCALE.same),
                more: rgb(CHANGE_SCALE.more),
                less: rgb(CHANGE_SCALE.less),
                smallest: CHANGE_SCALE.smallest,
                large: CHANGE_SCALE.large,
                legend: CHANGE_LEGEND.map(|(color, meaning)| entry((color, meaning.into()))).into(),
            },
            wholeness_gap: WHOLENESS_GAP,
            few_samples: FEW_SAMPLES,
            states: State::of_threads().chain([State::TASK, State::Unknown]).map(look).collect(),
            verdicts: Verdict::ALL.map(words).into(),
            label_filters: label_filters(groups),
        }
    }
}

/// Our own labels come first. Another tool's are headed by their keys.
fn label_filters(groups: &[Group]) -> Vec<LabelFilter> {
    let known = label::KNOWN.iter().filter_map(|known| Some((known.key, known.title?)));
    let keys = groups.iter().flat_map(|group| group.labels.iter()).map(|label| label.key);
    let others = BTreeSet::from_iter(keys.filter(|key| KnownLabel::of(key).is_none()));
    let filter = |(key, title): (&str, &str)| LabelFilter { key: key.into(), title: title.into() };
    known.chain(others.into_iter().map(|key| (key, key))).map(filter).collect()
}
