//! From pprof, ours or another tool's, to a profile.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::{HashMap, HashMapExt};
use prost::Message;
use smallvec::SmallVec;

use super::columns::{Columns, Heading, SampledClock, TimeColumn};
use super::labels::{self, SampleLabels};
use super::proto::{self, Text};
use super::weight::{self, Period};
use super::{decoded_size, heap, notes};
use crate::address::ElfAddress;
use crate::format::{Input, MAX_DEPTH, MAX_SAMPLES};
use crate::profile::{
    Blame, Frame, FrameId, Mode, Profile, Role, SampleKey, SourceLine, Stack, State, Unnamed,
    Verdict,
};
use crate::text::{file_name, printable};

/// The most frames of all stacks together. A small file can name a long location many times.
const MAX_FRAMES: usize = 1 << 27;
const MAX_DECODED_BYTES: u64 = 1 << 30;
const DANGLING: &str = "it is corrupt (it refers to an entry that it lacks); record it again";

pub fn read(bytes: &[u8]) -> Result<Input> {
    read_measure(bytes, None)
}

/// `measure` asks for the live or the allocated bytes of a heap profile.
pub fn read_measure(bytes: &[u8], measure: Option<Mode>) -> Result<Input> {
    ensure!(
        decoded_size::estimate(bytes) <= MAX_DECODED_BYTES,
        "its entries would take more than the limit of {} GiB; split it",
        MAX_DECODED_BYTES >> 30
    );
    let message = proto::Profile::decode(bytes).ok().filter(|found| !found.sample_types.is_empty());
    let message = message
        .context("it is a pprof profile that is cut off or corrupt; copy or record it again")?;
    let reader = PprofReader {
        strings: message.strings.iter().map(|bytes| printable(bytes).into()).collect(),
        mappings: message.mappings.iter().map(|mapping| (mapping.id, mapping)).collect(),
        functions: message.functions.iter().map(|function| (function.id, function)).collect(),
        message: &message,
    };
    let weights = reader.weights(measure)?;
    let note = (!weights.remarks.is_empty()).then(|| weights.remarks.join(", and "));
    Ok(Input { profile: reader.profile(&weights)?, note })
}

struct PprofReader<'a> {
    message: &'a proto::Profile,
    strings: Vec<Arc<str>>,
    mappings: HashMap<u64, &'a proto::Mapping>,
    functions: HashMap<u64, &'a proto::Function>,
}

/// Where a sample's count comes from.
struct Weights {
    mode: Mode,
    column: usize,
    /// What turns the column's values into counts or nanoseconds.
    factor: u64,
    /// None if the column has counts, rather than time.
    period: Option<Period>,
    /// Zero if the frequency is not known.
    frequency_hz: u32,
    /// What had to be assumed or left out.
    remarks: Vec<String>,
}

impl PprofReader<'_> {
    fn profile(&self, weights: &Weights) -> Result<Profile> {
        let message = self.message;
        let nanoseconds = |value: i64| Duration::from_nanos(value.max(0) as u64);
        let mut profile = Profile::default();
        profile.lost = message.lost;
        profile.command_runs = message.command_runs;
        profile.has_failed_run = message.has_failed_run;
        profile.notes = notes::decode(&message.notes);
        profile.duration = nanoseconds(message.duration_nanos);
        profile.started =
            (message.time_nanos > 0).then(|| UNIX_EPOCH + nanoseconds(message.time_nanos));
        (profile.mode, profile.frequency_hz) = (weights.mode, weights.frequency_hz);
        if profile.mode.is_memory() {
            profile.heap = heap::decode(&message.heap, message.period);
        }

        let mut locations =
            HashMap::<_, SmallVec<[FrameId; 4]>>::with_capacity(message.locations.len());
        for location in &message.locations {
            let frames = self.frames(location)?.into_iter();
            locations.insert(location.id, frames.map(|frame| profile.intern(frame)).collect());
        }
        let is_ours = self.is_ours();
        let (mut samples_so_far, mut frames_so_far) = (0_u64, 0);
        let (mut frames, mut label_sets) = (Vec::new(), HashMap::default());
        for sample in &message.samples {
            let value = *sample.values.get(weights.column).context(DANGLING)?;
            let value = u64::try_from(value).map_err(|_| {
                anyhow!("it has negative counts, as a difference does; give the two profiles")
            })?;
            let value = value.saturating_mul(weights.factor);
            let samples = weights.period.map_or(value, |period| period.samples(value));
            samples_so_far = samples_so_far.saturating_add(samples);
            ensure!(samples_so_far <= MAX_SAMPLES, "it has more than {MAX_SAMPLES} samples");
            frames.clear();
            let SampleLabels { process, thread, pid, state, verdict, rest } =
                SampleLabels::read(&sample.labels, &self.strings, profile.mode, is_ours);
            for (role, name) in [(Role::Process, process), (Role::Thread, thread)] {
                frames.extend(name.map(|name| profile.intern(Frame::new(role, name))));
            }
            let labelled = frames.len();
            for id in sample.location_ids.iter().chain(&sample.hidden_location_ids).rev() {
                let location = locations.get(id).context(DANGLING)?;
                frames_so_far += location.len();
                ensure!(frames_so_far <= MAX_FRAMES, "it has more than {MAX_FRAMES} frames");
                location.iter().for_each(|&frame| frames.push(frame));
                ensure!(
                    frames.len() <= MAX_DEPTH,
                    "a stack has more than the limit of {MAX_DEPTH} frames"
                );
            }
            let is_root = |&id: &FrameId| profile.frame(id).role == Role::Process;
            if !frames[..(labelled + 1).min(frames.len())].iter().any(is_root) {
                frames.insert(0, profile.intern(Frame::new(Role::Process, self.program())));
            }
            if samples > 0 {
                let verdict = verdict.unwrap_or(Verdict::Unverified);
                let stack = profile.intern_stack(Stack { verdict, frames: &frames });
                let labels = *label_sets.entry(rest).or_insert_with_key(|rest| {
                    profile.intern_labels(&labels::as_text(rest, &self.strings))
                });
                let state = state.unwrap_or_else(|| unlabelled_state(&profile, &frames));
                let key = SampleKey { stack, labels, pid, state };
                profile.add(key, samples);
            }
        }
        Ok(profile)
    }

    fn is_ours(&self) -> bool {
        self.text(self.message.mode).parse::<Mode>().is_ok()
            || labels::has_verdicts(&self.message.samples, &self.strings)
    }

    fn weights(&self, measure: Option<Mode>) -> Result<Weights> {
        let message = self.message;
        let has_label = |key| {
            let mut all = message.samples.iter().flat_map(|sample| &sample.labels);
            all.any(|label| labels::has_key(label, key, &self.strings))
        };
        // `go tool pprof` drops our own field, but keeps the columns and the labels.
        let stored_mode = self.text(message.mode).parse().ok().filter(|it: &Mode| !it.is_memory());
        let has_states = stored_mode.is_some() || has_label(labels::STATE);
        let headings = Vec::from_iter(message.sample_types.iter().map(|it| self.heading(it)));
        let period_type = message.period_type.as_ref().map(|it| self.heading(it));
        if let Some((mode, column)) =
            heap::choose(&headings, self.text(message.default_sample_type), measure)?
        {
            return Ok(Weights {
                mode,
                column,
                factor: 1,
                period: None,
                frequency_hz: 0,
                remarks: Vec::new(),
            });
        }
        let Columns { clock, counts, times, has_other_clock } =
            Columns::choose(&headings, period_type, has_states)?;
        let is_wall = clock == Some(SampledClock::Wall);
        let mode = stored_mode.unwrap_or(if is_wall { Mode::Wall } else { Mode::Cpu });
        let declared = (period_type.filter(|it| it.clock() == clock))
            .and_then(|it| {
                u64::try_from(message.period).ok()?.checked_mul(it.nanoseconds_per_unit()?)
            })
            .filter(|&period| period > 0);
        let values = |column: usize, factor: u64| {
            let all = message.samples.iter().filter_map(move |sample| sample.values.get(column));
            all.map(move |&value| (value.max(0) as u64).saturating_mul(factor))
        };
        let total = |column, factor| values(column, factor).fold(0, u64::saturating_add);
        let mut remarks = Vec::new();
        if has_other_clock {
            let read = mode.label();
            remarks.push(format!("has both CPU and wall-clock time, of which {read} time is read"));
        }
        if clock.is_none() && !self.is_ours() {
            remarks.push("does not say what its samples measure, which may not be CPU time".into());
        }
        if let Some(column) = counts {
            let time = times.map(|it| total(it.index, it.nanoseconds_per_unit));
            let measured = time.and_then(|time| time.checked_div(total(column, 1)));
            let periods = measured.into_iter().chain(declared);
            let frequency_hz = periods.filter_map(weight::frequency_hz).next().unwrap_or(0);
            return Ok(Weights { mode, column, factor: 1, period: None, frequency_hz, remarks });
        }
        let TimeColumn { index: column, nanoseconds_per_unit: factor } = times.context(DANGLING)?;
        let period = Period::of(declared, values(column, factor));
        if Some(period.0) != declared {
            remarks.push(format!(
                "has {} time but no sample counts, so each {:.0?} counts as one sample",
                mode.label(),
                Duration::from_nanos(period.0)
            ));
        }
        let frequency_hz = period.frequency_hz();
        Ok(Weights { mode, column, factor, period: Some(period), frequency_hz, remarks })
    }

    /// By convention the first mapping is the executable.
    fn program(&self) -> &str {
        let file = self.message.mappings.first().map(|mapping| self.text(mapping.file));
        file_name(file.filter(|file| !file.is_empty()).unwrap_or("[unknown]"))
    }

    /// The function, then those inlined into it.
    fn frames(&self, location: &proto::Location) -> Result<Vec<Frame>> {
        let mapping = self.mappings.get(&location.mapping_id);
        let place = Frame {
            file: mapping.and_then(|mapping| self.optional(mapping.file)),
            build_id: mapping.and_then(|mapping| self.optional(mapping.build_id)),
            ..Frame::new(Role::Native, "")
        };
        if location.lines.is_empty() {
            let bias =
                mapping.map_or(0, |found| found.memory_start.wrapping_sub(found.file_offset));
            let file = file_name(place.file.as_deref().unwrap_or("[unknown]"));
            let name = format!("{file}+{:#x}", location.address.wrapping_sub(bias));
            return Ok(vec![Frame { name: name.into(), ..place }.unnamed(Unnamed::NotSymbolized)]);
        }
        let address = (location.address != 0 && mapping.is_some_and(|it| it.has_elf_addresses()))
            .then_some(ElfAddress(location.address));
        let frames = location.lines.iter().rev().enumerate().map(|(depth, line)| {
            let function = self.functions.get(&line.function_id).context(DANGLING)?;
            let name = self.optional(function.name).unwrap_or_default();
            let named =
                Frame::of_stored_kind(self.text(function.kind), name.clone()).unwrap_or_else(
                    || Frame { is_inlined: depth > 0, ..Frame::new(Role::Native, name) },
                );
            let number = u32::try_from(line.number).ok().filter(|&number| number > 0);
            let blame = self.text(function.effect).parse().ok().map(|effect| Blame {
                effect,
                package: self.optional(function.package),
                fix: self.optional(function.fix).unwrap_or_default(),
            });
            Ok(Frame {
                // A location has one mapping, but a script may be inlined into another.
                file: (self.optional(function.source_file))
                    .filter(|_| named.is_inlined && named.is_script())
                    .or_else(|| place.file.clone()),
                build_id: place.build_id.clone(),
                line: number.map(|number| SourceLine {
                    file: self.optional(function.source_file).unwrap_or_default(),
                    number,
                }),
                start_line: u32::try_from(function.start_line).ok().filter(|&line| line > 0),
                source: self.optional(function.source_file).filter(|_| named.language.is_none()),
                origin: self.text(function.origin).parse().ok(),
                address: address.filter(|_| depth == 0),
                unnamed: self.text(function.why_unnamed).parse().ok(),
                blame,
                ..named
            })
        });
        frames.collect()
    }

    fn heading(&self, found: &proto::ValueType) -> Heading<'_> {
        Heading { kind: self.text(found.kind), unit: self.text(found.unit) }
    }

    fn text(&self, index: Text) -> &str {
        self.strings.get(index as usize).map_or("", |text| text)
    }

    fn optional(&self, index: Text) -> Option<Arc<str>> {
        self.strings.get(index as usize).filter(|text| !text.is_empty()).cloned()
    }
}

/// Other tools' wall-clock samples do not say whether a thread ran. Ours keep their reason's frame
/// on their way through Pyroscope.
fn unlabelled_state(profile: &Profile, frames: &[FrameId]) -> State {
    let reason = || State::of_frame(&profile.frame(*frames.last()?).name);
    if profile.mode.has_waits() { reason().unwrap_or(State::Unknown) } else { State::Running }
}
