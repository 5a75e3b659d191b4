//! Rust's answers to the golden cases. `profiler/web/test/golden/golden.test.ts` gives the page's.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::functions::FunctionIndex;
use crate::format::style::{CHANGE_SCALE, rgb};
use crate::profile::{Mode, Profile, Role, State, View, golden};
use crate::query::chart_filter::ChartFilter;
use crate::query::own::OwnRule;
use crate::query::standing::Standings;
use crate::query::{Filter, Group, Names, culprits, tables};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GoldenCases {
    cases: Vec<GoldenCase>,
    /// A change in percentage points, and its colour.
    change_colors: Vec<(f64, [u8; 3])>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GoldenCase {
    name: String,
    profile: String,
    /// The parameters of the page's URL.
    select: BTreeMap<String, String>,
    /// Some fields of [`answers`].
    expect: BTreeMap<String, Value>,
}

/// Selects as `report` does. No flag picks a verdict or one reason, so those are picked by hand.
fn select(profile: &Profile, parameters: &BTreeMap<String, String>) -> Profile {
    let (mut filter, mut mode, mut state, mut verdict) =
        (Filter::default(), profile.mode, None, None);
    let mut hides_idle = false;
    for (name, value) in parameters {
        match (name.as_str(), value.as_str()) {
            ("process", _) => filter.names.push(value.clone()),
            ("pid", _) => filter.pids.push(value.parse().unwrap()),
            ("state", "running") => mode = Mode::Cpu,
            ("state", "waiting") => mode = Mode::OffCpu,
            ("state", "busy") => hides_idle = true,
            ("state", reason) => state = Some(State::of_name(reason)),
            ("frames", _) => {}
            ("verdict", wanted) => verdict = Some(wanted),
            (key, _) => {
                let key = key.strip_prefix("label.").unwrap_or(key);
                filter.labels.insert(key.into(), vec![value.clone()]);
            }
        }
    }
    let filtered = filter.select(profile, View::ALL, mode);
    let standings = Standings::of(&filtered, &OwnRule::default().apply(&filtered));
    filtered.select(View::ALL, |entry| {
        let has_verdict = |wanted| match wanted {
            "whole" => entry.stack.verdict.is_whole(),
            "broken" => !entry.stack.verdict.is_whole(),
            name => name.parse() == Ok(entry.stack.verdict),
        };
        state.is_none_or(|state| entry.state == state)
            && verdict.is_none_or(has_verdict)
            && !(hides_idle && standings.is_idle(entry))
    })
}

fn answers(whole_profile: &Profile, selected: &Profile, frames: Option<&String>) -> Value {
    let names = Names::of(&[whole_profile], false);
    let index = FunctionIndex::new([whole_profile].into_iter(), &names);
    let own = OwnRule::default().apply(selected);
    let is_shown = |id| match frames.map(String::as_str) {
        _ if selected.frame(id).role == Role::State => true,
        None => selected.frame(id).role.owns_time(),
        Some("own") => own.is_own(id),
        Some(name) => selected.frame(id).language.is_some_and(|it| it.stored_name == name),
    };
    let key = |id| is_shown(id).then(|| index.name(selected.frame(id)));
    let functions = tables::functions_by_id(selected, key);
    let functions = functions.into_iter().map(|it| (it.key, [it.own, it.total]));
    let culprits = culprits::by_file(selected).into_iter().map(|file| {
        (file.culprits[0].file, [file.broken_samples, file.samples - file.broken_samples])
    });
    json!({
        "samples": selected.samples(),
        "running": selected.samples_in(State::Running),
        "whole": tables::whole_share(selected, &Vec::from_iter(selected.entries())).map(|share| format!("{share}%")),
        "functions": BTreeMap::from_iter(functions),
        "culprits": BTreeMap::from_iter(culprits),
    })
}

#[test]
fn queries_give_the_golden_answers() {
    let GoldenCases { cases, .. } = serde_json::from_str(golden::CASES).unwrap();
    let profiles = golden::profiles();
    assert!(!cases.is_empty());
    for case in cases {
        let profile = &profiles[&case.profile];
        let answers = answers(profile, &select(profile, &case.select), case.select.get("frames"));
        for (field, expected) in &case.expect {
            assert_eq!(answers.get(field), Some(expected), "{}: {field}", case.name);
        }
    }
}

#[test]
fn the_charts_filter_gives_the_golden_answers() {
    let GoldenCases { mut cases, .. } = serde_json::from_str(golden::CASES).unwrap();
    cases.retain(|case| case.expect.contains_key("samples") && !case.select.contains_key("state"));
    assert!(!cases.is_empty());
    let profiles = golden::profiles();
    for case in cases {
        let mut filter = ChartFilter::default();
        for (name, value) in case.select {
            match name.as_str() {
                "process" => filter.process = value,
                "pid" => filter.pid = value,
                "verdict" => filter.verdict = value,
                "frames" => {}
                key => filter.labels.push((key.trim_start_matches("label.").into(), value)),
            }
        }
        let profile = &profiles[&case.profile];
        let standings = Standings::of(profile, &OwnRule::default().apply(profile));
        let kept =
            profile.entries().filter(|&it| filter.matches(&Group::of(profile, it, &standings)));
        assert_eq!(case.expect["samples"], kept.map(|it| it.samples).sum::<u64>(), "{}", case.name);
    }
}

#[test]
fn changes_have_the_golden_colors() {
    let GoldenCases { change_colors, .. } = serde_json::from_str(golden::CASES).unwrap();
    assert!(!change_colors.is_empty());
    for (change, color) in change_colors {
        assert_eq!(rgb(CHANGE_SCALE.color(change)), color, "{change}");
    }
}
