//! One window as pprof, with only the locations, functions and strings that its samples use.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jiff::Timestamp;

use crate::pool::{DrawnStack, Pool};
use crate::proto;

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// The recording's ids, in the order in which the window uses them. Each id is an index plus one.
#[derive(Default)]
struct Ids(IndexSet<u64, RandomState>);

impl Ids {
    fn renumber(&mut self, id: u64) -> u64 {
        if id == 0 { 0 } else { self.0.insert_full(id).0 as u64 + 1 }
    }

    /// The entries that are used, each with its new id.
    fn used<T>(self, all: &[T]) -> impl Iterator<Item = (&T, u64)> {
        self.0.into_iter().map(|id| &all[id as usize - 1]).zip(1..)
    }
}

struct Strings<'a> {
    recording: &'a proto::Profile,
    used: IndexSet<Cow<'a, [u8]>, RandomState>,
}

impl<'a> Strings<'a> {
    fn add(&mut self, text: impl Into<Cow<'a, [u8]>>) -> proto::Text {
        self.used.insert_full(text.into()).0 as proto::Text
    }

    fn keep(&mut self, index: proto::Text) -> proto::Text {
        self.add(&self.recording.strings[index as usize][..])
    }

    fn label(&mut self, key: &'a str, text: impl Into<Cow<'a, [u8]>>, number: i64) -> proto::Label {
        proto::Label { key: self.add(key.as_bytes()), text: self.add(text), number }
    }
}

/// Each sample has its pid, its stack and its count. A process's unit is named after it.
pub fn message(
    pool: &Pool,
    samples: impl IntoIterator<Item = ((i64, DrawnStack), i64)>,
    start: Timestamp,
    seconds: i64,
    frequency_hz: i64,
) -> proto::Profile {
    let recording = &pool.recording;
    let mut strings = Strings { recording, used: IndexSet::from_iter([Cow::default()]) };
    let [mut locations, mut functions, mut mappings] = <[Ids; 3]>::default();
    let period = NANOSECONDS_PER_SECOND / frequency_hz;

    let samples = Vec::from_iter(samples.into_iter().map(|((pid, stack), count)| {
        let [process, verdict] = ["process", "verdict"].map(|key| pool.label(&stack, key));
        let labels = vec![
            strings.label("process", process.as_bytes(), 0),
            strings.label("verdict", verdict.as_bytes(), 0),
            strings.label("unit", [process, ".service"].concat().into_bytes(), 0),
            strings.label("pid", Cow::default(), pid),
        ];
        let [location_ids, hidden_location_ids] = [stack.locations, stack.hidden_locations]
            .map(|ids| ids.into_iter().map(|id| locations.renumber(id)).collect());
        proto::Sample {
            location_ids,
            hidden_location_ids,
            labels,
            values: vec![count, count * period],
        }
    }));
    let locations = Vec::from_iter(locations.used(&recording.locations).map(|(location, id)| {
        let line = |it: &proto::Line| proto::Line {
            function_id: functions.renumber(it.function_id),
            ..*it
        };
        let lines = location.lines.iter().map(line).collect();
        proto::Location {
            id,
            mapping_id: mappings.renumber(location.mapping_id),
            lines,
            ..*location
        }
    }));
    let functions = Vec::from_iter(functions.used(&recording.functions).map(|(function, id)| {
        let mut function = proto::Function { id, ..*function };
        function.texts_mut().into_iter().for_each(|text| *text = strings.keep(*text));
        function
    }));
    let mappings =
        Vec::from_iter(mappings.used(&recording.mappings).map(|(it, id)| proto::Mapping {
            id,
            file: strings.keep(it.file),
            build_id: strings.keep(it.build_id),
            ..*it
        }));
    let sample_types =
        Vec::from_iter(recording.sample_types.iter().map(|it| proto::ValueType {
            kind: strings.keep(it.kind),
            unit: strings.keep(it.unit),
        }));
    proto::Profile {
        period_type: sample_types.last().cloned(),
        period,
        time_nanos: start.as_nanosecond() as i64,
        duration_nanos: seconds * NANOSECONDS_PER_SECOND,
        strings: strings.used.into_iter().map(Cow::into_owned).collect(),
        sample_types,
        samples,
        mappings,
        locations,
        functions,
        ..proto::Profile::default()
    }
}
