//! pprof's messages, apart from the product's own definition of them.

use std::collections::BTreeSet;

use prost::Message;

#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Pair>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Pair>,
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    pub time_nanos: u64,
    #[prost(message, required, tag = "11")]
    pub period_type: Pair,
    #[prost(int64, tag = "12")]
    pub period: i64,
}

/// The first two fields of any message that starts with two numbers.
#[derive(Message)]
pub struct Pair(#[prost(uint64, tag = "1")] pub u64, #[prost(uint64, tag = "2")] pub u64);

#[derive(Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Pair>,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Pair>,
}

/// One sample of 7 in `work`. A column or the period's type reads `KIND/UNIT`, and a label `KEY=VALUE`.
pub fn of_one_sample(columns: &[&str], period_type: &str, labels: &[&str]) -> Vec<u8> {
    let mut strings = vec![String::new(), "work".into()];
    let mut pair = |text: &&str| {
        strings.extend(text.split(['/', '=']).map(String::from));
        Pair(strings.len() as u64 - 2, strings.len() as u64 - 1)
    };
    let value = |column: &&str| if column.ends_with("/count") { 7 } else { 70_000_000 };
    let sample = Sample {
        locations: vec![1],
        values: columns.iter().map(value).collect(),
        labels: labels.iter().map(&mut pair).collect(),
    };
    let profile = Profile {
        sample_types: columns.iter().map(&mut pair).collect(),
        period_type: pair(&period_type),
        period: 10_000_000,
        samples: vec![sample],
        locations: vec![Location { id: 1, mapping: 0, lines: vec![Pair(1, 0)] }],
        functions: vec![Pair(1, 1)],
        strings,
        ..Profile::default()
    };
    profile.encode_to_vec()
}

/// A profile as Pyroscope exports it, with no sample counts. Each stack is from its leaf, with
/// nanoseconds.
pub fn of_cpu_time(period: i64, stacks: &[(Vec<&str>, i64)]) -> Vec<u8> {
    let names = BTreeSet::from_iter(stacks.iter().flat_map(|(frames, _)| frames.iter().copied()));
    let strings = Vec::from_iter(["", "cpu", "nanoseconds"].into_iter().chain(names));
    let id = |name: &&str| strings.iter().position(|it| it == name).unwrap() as u64;
    let ids = 3..strings.len() as u64;
    let sample = |(frames, time): &(Vec<_>, _)| Sample {
        locations: frames.iter().map(id).collect(),
        values: vec![*time],
        labels: Vec::new(),
    };
    let profile = Profile {
        sample_types: vec![Pair(1, 2)],
        samples: stacks.iter().map(sample).collect(),
        locations: ids
            .clone()
            .map(|id| Location { id, mapping: 0, lines: vec![Pair(id, 0)] })
            .collect(),
        functions: ids.map(|id| Pair(id, id)).collect(),
        strings: strings.iter().map(|&text| text.into()).collect(),
        period_type: Pair(1, 2),
        period,
        ..Profile::default()
    };
    profile.encode_to_vec()
}
