//! Draws stacks that are like a recording's, without repeating it.
//!
//! The share of a recording's samples whose stack it has only once is an estimate of how often the
//! next sample has a new stack (Good and Turing). So such a stack is never drawn as it is: from a
//! random frame up, it gets the callers that another stack has for that frame.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhash::HashMap;

use crate::proto;

/// A program with less than this part of the recording, such as a shell, is left out.
const LEAST_PART: usize = 50;
/// About 7 hours of windows, in which the first program's share rises and falls once.
const WINDOWS_PER_CYCLE: f64 = 2500.0;

pub struct Pool {
    pub recording: proto::Profile,
    /// For each program, the index of each of its samples, as often as that was taken.
    programs: Vec<Vec<usize>>,
    /// For each sample, the first one that has its process and its verdict.
    kinds: Vec<usize>,
    /// Each sample and position at which a kind of sample has a location.
    places: HashMap<(usize, u64), Vec<(usize, usize)>>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct DrawnStack {
    /// The sample whose labels the stack has.
    pub kind: usize,
    pub locations: Vec<u64>,
    pub hidden_locations: Vec<u64>,
}

impl Pool {
    pub fn of(recording: proto::Profile) -> Self {
        let (mut programs, mut firsts) = (BTreeMap::<_, Vec<_>>::new(), HashMap::default());
        let (mut kinds, mut places) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for (index, sample) in recording.samples.iter().enumerate() {
            let [process, verdict] = ["process", "verdict"].map(|it| label(&recording, sample, it));
            programs.entry(process).or_default().extend((0..sample.values[0]).map(|_| index));
            let kind = *firsts.entry((process, verdict)).or_insert(index);
            kinds.push(kind);
            for (position, &location) in sample.location_ids.iter().enumerate() {
                places.entry((kind, location)).or_default().push((index, position));
            }
        }
        let least = programs.values().map(Vec::len).sum::<usize>() / LEAST_PART;
        let programs = programs.into_values().filter(|samples| samples.len() > least).collect();
        Self { recording, programs, kinds, places }
    }

    /// Each program's share rises and falls at a pace of its own.
    pub fn any_program(&self, window: i64, random: &mut Rng) -> usize {
        loop {
            let program = random.usize(..self.programs.len());
            let phase = window as f64 / WINDOWS_PER_CYCLE * (1.0 + program as f64).sqrt();
            if random.f64() < 0.6 + 0.4 * (phase * std::f64::consts::TAU).sin() {
                return program;
            }
        }
    }

    pub fn draw(&self, program: usize, random: &mut Rng) -> DrawnStack {
        let index = self.programs[program][random.usize(..self.programs[program].len())];
        let (sample, kind) = (&self.recording.samples[index], self.kinds[index]);
        let mut locations = sample.location_ids.clone();
        if sample.values[0] == 1 {
            let cut = random.usize(..locations.len());
            let places = &self.places[&(kind, locations[cut])];
            let (other, position) = places[random.usize(..places.len())];
            locations.truncate(cut);
            locations.extend(&self.recording.samples[other].location_ids[position..]);
        }
        DrawnStack { kind, locations, hidden_locations: sample.hidden_location_ids.clone() }
    }

    pub fn label(&self, stack: &DrawnStack, key: &str) -> &str {
        label(&self.recording, &self.recording.samples[stack.kind], key)
    }
}

fn label<'a>(recording: &'a proto::Profile, sample: &proto::Sample, key: &str) -> &'a str {
    let text = |index: proto::Text| str::from_utf8(&recording.strings[index as usize]);
    let found = sample.labels.iter().find(|label| text(label.key) == Ok(key));
    found.and_then(|label| text(label.text).ok()).unwrap_or_default()
}
