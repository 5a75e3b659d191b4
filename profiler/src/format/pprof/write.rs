//! From a profile to pprof.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use super::proto::{self, Text};
use super::{
    COUNT, CPU_TIME, Measure, NANOSECONDS_PER_SECOND, WALL_TIME, compact, heap, labels, notes,
};
use crate::profile::{Entry, Frame, FrameId, Label, Labels, Mode, Profile, Role, State};

/// Who will read the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consumer {
    Any,
    /// Pyroscope makes a series of each set of labels, keeps one profile of a series for each
    /// millisecond, and tells functions apart by name alone. `part` numbers the profiles of one
    /// window.
    Pyroscope {
        part: usize,
    },
}

pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    out.write_all(&compress(&encode(profile, profile.entries(), Consumer::Any))?)
}

/// A whole file that takes longer to make and less space to keep. `fields` are added to the message.
pub fn pack_tightly(profile: &Profile, fields: &[u8]) -> io::Result<Vec<u8>> {
    let mut message = message(profile, profile.entries(), Consumer::Any);
    compact::sort(&mut message);
    gzip(&[&message.encode_to_vec(), fields].concat(), compact::GZIP_LEVEL)
}

pub fn compress(encoded: &[u8]) -> io::Result<Vec<u8>> {
    gzip(encoded, 3)
}

fn gzip(bytes: &[u8], level: u32) -> io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(level));
    gzip.write_all(bytes)?;
    gzip.finish()
}

/// A process's name for Pyroscope. Kernel threads are numbered after a slash.
pub fn process_label(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

/// The sampling period in nanoseconds. None if the frequency is not known.
pub fn period_ns(profile: &Profile) -> Option<i64> {
    let hertz = f64::from(profile.frequency_hz);
    (hertz > 0.0).then(|| (NANOSECONDS_PER_SECOND / hertz).round() as i64)
}

/// Some of the profile's entries, not yet compressed.
pub fn encode<'a>(
    profile: &'a Profile,
    entries: impl IntoIterator<Item = Entry<'a>>,
    consumer: Consumer,
) -> Vec<u8> {
    message(profile, entries, consumer).encode_to_vec()
}

fn message<'a>(
    profile: &'a Profile,
    entries: impl IntoIterator<Item = Entry<'a>>,
    consumer: Consumer,
) -> proto::Profile {
    let mut tables = PprofTables::new(profile, consumer);
    let is_memory = profile.mode.is_memory();
    let Layout { columns, period } =
        if is_memory { Layout::of_memory(profile) } else { Layout::of_time(profile, consumer) };
    let samples = entries.into_iter().map(|entry| {
        let value = |column: &Column| match (column.takes)(entry.state) {
            true => column.per_sample.saturating_mul(entry.samples as i64),
            false => 0,
        };
        proto::Sample { values: columns.iter().map(value).collect(), ..tables.sample(entry) }
    });
    let since_epoch = profile.started.and_then(|started| started.duration_since(UNIX_EPOCH).ok());
    let delay = match consumer {
        Consumer::Any => Duration::ZERO,
        Consumer::Pyroscope { part } => Duration::from_millis(part as u64),
    };
    proto::Profile {
        samples: samples.collect(),
        sample_types: columns.iter().map(|it| tables.value_type(it.measure)).collect(),
        default_sample_type: tables
            .optional(columns.last().filter(|_| is_memory).map(|it| it.measure.kind)),
        period_type: period.map(|(measure, _)| tables.value_type(measure)),
        period: period.map_or(0, |(_, period)| period),
        heap: if is_memory { heap::encode(&profile.heap) } else { Vec::new() },
        time_nanos: (since_epoch.unwrap_or_default() + delay).as_nanos() as i64,
        duration_nanos: profile.duration.as_nanos() as i64,
        lost: profile.lost,
        command_runs: profile.command_runs,
        has_failed_run: profile.has_failed_run,
        notes: if consumer == Consumer::Any { notes::encode(&profile.notes) } else { Vec::new() },
        mode: tables.optional((profile.mode != Mode::Cpu).then_some(profile.mode.into())),
        ..tables.finish()
    }
}

/// What a file's values measure.
struct Layout {
    /// Viewers show the last one first.
    columns: Vec<Column>,
    period: Option<(Measure, i64)>,
}

struct Column {
    measure: Measure,
    per_sample: i64,
    takes: fn(State) -> bool,
}

impl Layout {
    fn of_time(profile: &Profile, consumer: Consumer) -> Self {
        let (period, has_waits) = (period_ns(profile), profile.mode.has_waits());
        let has_counts = consumer == Consumer::Any || period.is_none();
        let has_cpu_time = !has_waits || (consumer == Consumer::Any && !profile.lacks_states());
        let column =
            |measure, each: Option<i64>, takes| Some(Column { measure, per_sample: each?, takes });
        let columns = [
            column(COUNT, has_counts.then_some(1), |_| true),
            column(CPU_TIME, period.filter(|_| has_cpu_time), |it| {
                !matches!(it, State::Waiting(_))
            }),
            column(WALL_TIME, period.filter(|_| has_waits), |_| true),
        ];
        let clock = if has_waits { WALL_TIME } else { CPU_TIME };
        Self {
            columns: columns.into_iter().flatten().collect(),
            period: period.map(|it| (clock, it)),
        }
    }

    fn of_memory(profile: &Profile) -> Self {
        let [shown, other] = heap::measures(profile.mode);
        let column = |measure, takes| Column { measure, per_sample: 1, takes };
        // A recording has both, even if one is zero. A report has read only one.
        let has_other = profile.samples_in(State::OtherMeasure) > 0
            || profile.heap.totals.is_some_and(|it| it.live_bytes.min(it.allocated_bytes) == 0);
        let other = has_other.then(|| column(other, |it| it == State::OtherMeasure));
        let period = i64::try_from(profile.heap.bytes_per_sample).ok().filter(|&it| it > 0);
        Self {
            columns: other
                .into_iter()
                .chain([column(shown, |it| it != State::OtherMeasure)])
                .collect(),
            period: period.map(|it| (heap::SPACE, it)),
        }
    }
}

/// An entry's id is its index plus one.
struct PprofTables<'a> {
    profile: &'a Profile,
    consumer: Consumer,
    strings: IndexSet<Cow<'a, str>, RandomState>,
    /// Each mapping's file and build id.
    mappings: IndexSet<(Text, Text), RandomState>,
    functions: IndexSet<proto::Function, RandomState>,
    /// The location of each function with those inlined into it.
    locations: IndexMap<&'a [FrameId], proto::Location, RandomState>,
}

impl<'a> PprofTables<'a> {
    fn new(profile: &'a Profile, consumer: Consumer) -> Self {
        Self {
            profile,
            consumer,
            strings: IndexSet::from_iter(["".into()]),
            mappings: IndexSet::default(),
            functions: IndexSet::default(),
            locations: IndexMap::default(),
        }
    }

    fn sample(&mut self, Entry { stack, labels, pid, state, .. }: Entry<'a>) -> proto::Sample {
        let profile = self.profile;
        // Not every reader takes a sample without a location, so the leaf is never a label.
        let mut code = stack.frames;
        let mut take_name = |role| {
            let frame = profile.frame(*code.first().filter(|_| code.len() > 1)?);
            code = &code[usize::from(frame.role == role)..];
            (frame.role == role).then_some(&*frame.name)
        };
        let (process, thread) = (take_name(Role::Process), take_name(Role::Thread));
        let (process, labels, pid) = match self.consumer {
            Consumer::Any => (process, Some(labels), pid),
            // The series names the service.
            Consumer::Pyroscope { .. } => (process.map(process_label), None, None),
        };
        let state = Some(state.name())
            .filter(|_| profile.mode.has_waits() && self.consumer == Consumer::Any);
        let ours = [
            (labels::PROCESS, process),
            (labels::THREAD, thread),
            (labels::STATE, state),
            (labels::VERDICT, Some(stack.verdict.into())),
        ];
        let ours = ours.into_iter().filter_map(|(key, value)| Some(Label { key, value: value? }));
        let texts = ours.chain(labels.into_iter().flat_map(Labels::iter));
        let mut labels = Vec::from_iter(texts.filter(|it| !it.value.is_empty()).map(|it| {
            proto::Label { text: self.text(it.value), key: self.text(it.key), number: 0 }
        }));
        if let Some(pid) = pid {
            labels.push(proto::Label { key: self.text(labels::PID), text: 0, number: pid.into() });
        }
        let functions = code.chunk_by(|_, &next| profile.frame(next).is_inlined);
        let mut sample = proto::Sample { labels, ..proto::Sample::default() };
        for frames in functions.rev() {
            let is_hidden = profile.frame(frames[0]).role == Role::Hidden;
            let ids =
                if is_hidden { &mut sample.hidden_location_ids } else { &mut sample.location_ids };
            ids.push(self.location(frames));
        }
        sample
    }

    fn location(&mut self, frames: &'a [FrameId]) -> u64 {
        if let Some(known) = self.locations.get(frames) {
            return known.id;
        }
        let profile = self.profile;
        let outer = profile.frame(frames[0]);
        let mapping_id = outer.file.as_deref().map_or(0, |file| {
            let key = (self.text(file), self.optional(outer.build_id.as_deref()));
            self.mappings.insert_full(key).0 as u64 + 1
        });
        let lines = frames.iter().rev().map(|&id| self.line(profile.frame(id))).collect();
        let id = self.locations.len() as u64 + 1;
        let address = outer.address.map_or(0, |address| address.0);
        self.locations.insert(frames, proto::Location { id, mapping_id, address, lines });
        id
    }

    fn line(&mut self, frame: &'a Frame) -> proto::Line {
        let blame = frame.blame.as_ref();
        let name =
            if self.consumer == Consumer::Any { (*frame.name).into() } else { frame.title() };
        let function = proto::Function {
            id: 0,
            name: self.text(name),
            source_file: self.optional(frame.source_file()),
            start_line: frame.start_line.map_or(0, i64::from),
            kind: self.text(frame.stored_kind()),
            origin: self.optional(frame.origin.map(Into::into)),
            why_unnamed: self.optional(frame.unnamed.map(Into::into)),
            effect: self.optional(blame.map(|blame| blame.effect.into())),
            package: self.optional(blame.and_then(|blame| blame.package.as_deref())),
            fix: self.optional(blame.map(|blame| &*blame.fix)),
        };
        proto::Line {
            function_id: self.functions.insert_full(function).0 as u64 + 1,
            number: frame.line.as_ref().map_or(0, |line| line.number.into()),
        }
    }

    fn value_type(&mut self, Measure { kind, unit }: Measure) -> proto::ValueType {
        proto::ValueType { kind: self.text(kind), unit: self.text(unit) }
    }

    fn text(&mut self, text: impl Into<Cow<'a, str>>) -> Text {
        self.strings.insert_full(text.into()).0 as Text
    }

    fn optional(&mut self, text: Option<&'a str>) -> Text {
        self.text(text.unwrap_or_default())
    }

    fn finish(self) -> proto::Profile {
        let has_addresses = self.locations.values().any(|location| location.address != 0);
        // Callers have no addresses, so a viewer must not try to symbolize again.
        let mapping = |((file, build_id), id)| proto::Mapping {
            id,
            file,
            build_id,
            memory_limit: if has_addresses { proto::Mapping::UNLIMITED } else { 0 },
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
            ..proto::Mapping::default()
        };
        let function = |(function, id)| proto::Function { id, ..function };
        proto::Profile {
            mappings: self.mappings.into_iter().zip(1..).map(mapping).collect(),
            functions: self.functions.into_iter().zip(1..).map(function).collect(),
            locations: self.locations.into_values().collect(),
            strings: self.strings.into_iter().map(|text| text.into_owned().into()).collect(),
            ..proto::Profile::default()
        }
    }
}
