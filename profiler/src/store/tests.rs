//! Whatever is merged, rolled up, damaged or interrupted, each sample counts once.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::format::pprof;
use crate::profile::{
    Frame, Labels, Mode, Profile, Reason, Role, SampleKey, Stack, State, Verdict, View, Window,
    WindowKind, label,
};
use crate::query::chart_filter::ChartFilter;
use crate::query::history::{Archive, History, Reading};
use crate::query::{Answer, Filter, Query, TimeRange};

const LENGTH: Duration = Duration::from_secs(10);
const ALL_TIME: TimeRange = TimeRange { since: Timestamp::MIN, until: Timestamp::MAX };
/// Each of the tests' windows takes one block.
const WINDOW_BYTES: u64 = 4096;

struct Host {
    folder: tempfile::TempDir,
    writer: Writer,
    next_start: Timestamp,
    frequency_hz: u32,
    /// How many stacks the next window has.
    stacks: usize,
    random: fastrand::Rng,
    /// What has been appended.
    totals: BTreeMap<String, u64>,
    deleted: u64,
    unpushed: u64,
}

fn limits(windows: u64) -> Limits {
    Limits { age: Duration::from_hours(168), bytes: windows * WINDOW_BYTES, backends: Vec::new() }
}

fn add_totals(totals: &mut BTreeMap<String, u64>, profile: &Profile) {
    for it in profile.entries() {
        let name = profile.process_name(it.stack);
        let key =
            format!("{name} {:?} {:?} {:?} {:?}", it.pid, it.labels, it.state, it.stack.verdict);
        *totals.entry(key).or_default() += it.samples;
    }
}

impl Host {
    fn new(limits: Limits) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let writer = Writer::open(folder.path(), limits).unwrap();
        let (next_start, random) = (Timestamp::now(), fastrand::Rng::with_seed(1));
        let (totals, deleted, unpushed) = Default::default();
        Self {
            folder,
            writer,
            next_start,
            frequency_hz: 10,
            stacks: 30,
            random,
            totals,
            deleted,
            unpushed,
        }
    }

    fn restarted(self, limits: Limits) -> Self {
        drop(self.writer);
        Self { writer: Writer::open(self.folder.path(), limits).unwrap(), ..self }
    }

    /// Adds a window of stacks that hardly repeat, each with that many samples.
    fn append(&mut self, samples: u64) {
        let mut profile = Profile::default();
        (profile.mode, profile.frequency_hz, profile.duration) =
            (Mode::Wall, self.frequency_hz, LENGTH);
        for number in 0..self.stacks {
            let (name, pid) = [("shop", 7), ("shop", 8), ("cart", 9)][number % 3];
            let mut frames = vec![profile.intern(Frame::new(Role::Process, name))];
            let code =
                (0..4).map(|_| Frame::new(Role::Native, format!("f{}", self.random.u8(..20))));
            frames.extend(code.map(|frame| profile.intern(frame)));
            let verdict = [Verdict::Complete, Verdict::Repaired][self.random.usize(..2)];
            let key = SampleKey {
                stack: profile.intern_stack(Stack { verdict, frames: &frames }),
                labels: profile.intern_labels(&Labels::from_iter([(label::UNIT, name.into())])),
                pid: Some(pid),
                state: if number < 20 { State::Running } else { State::Waiting(Reason::Disk) },
            };
            profile.add(key, samples);
        }
        add_totals(&mut self.totals, &profile);
        let mut bytes = Vec::new();
        pprof::write(&profile, &mut bytes).unwrap();
        self.writer.append(self.next_start, LENGTH, &bytes).unwrap();
        self.next_start += LENGTH;
    }

    fn run(&mut self, windows: usize) {
        for _ in 0..windows {
            self.append(1);
            self.settle();
        }
    }

    fn settle(&mut self) {
        while self.writer.urgency() != Urgency::Nothing {
            match self.writer.upkeep() {
                Change::DeletedEarly(window) => self.deleted += window.count,
                Change::Merged { unpushed, .. } => self.unpushed += unpushed,
                Change::None | Change::MergeFailed(_) => {}
            }
        }
    }

    fn files(&self, kind: WindowKind) -> Vec<Window> {
        let catalog = self.writer.store().catalog().unwrap();
        [catalog.windows, catalog.rollups]
            .concat()
            .into_iter()
            .filter(|it| it.kind == kind)
            .collect()
    }

    fn bytes_on_disk(&self) -> u64 {
        let files = walkdir::WalkDir::new(self.folder.path()).min_depth(2).into_iter();
        files.map(|it| it.unwrap().metadata().unwrap().len().next_multiple_of(WINDOW_BYTES)).sum()
    }

    #[track_caller]
    fn assert_exact(&self) -> Answer {
        let answer = report(self.writer.store(), false, || {});
        let mut found = BTreeMap::new();
        add_totals(&mut found, &answer.profile);
        assert!(!found.is_empty());
        assert_eq!(found, self.totals);
        answer
    }
}

/// `meanwhile` runs after each file.
fn report(store: &Store, timeline: bool, meanwhile: impl Fn() + Sync) -> Answer {
    let view = View { command_lines: false, ..View::ALL };
    let query = Query { range: ALL_TIME, filter: Filter::default(), view, mode: Some(Mode::Wall) };
    let progress = &|_, _| {
        meanwhile();
        ControlFlow::Continue(())
    };
    let reading = Reading { archive: store, sum: true, timeline, full_resolution: false, progress };
    query.over_history(reading, |all| query.select_windows(all)).unwrap().1
}

#[test]
fn a_full_store_gets_coarser_with_age_and_keeps_its_totals_and_its_spike() {
    let mut host = Host::new(limits(64));
    host.run(20);
    let spike = host.next_start.as_millisecond();
    host.append(50);
    for _ in 0..300 {
        host.run(1);
        assert!(host.bytes_on_disk() < limits(64).bytes);
    }
    assert_eq!((host.writer.bytes(), host.deleted), (host.bytes_on_disk(), 0));
    let counts = Vec::from_iter(host.writer.windows().map(|window| window.count));
    assert!(counts.is_sorted_by(|older, newer| older >= newer), "{counts:?}");
    assert!(counts[0] >= 32 && host.files(WindowKind::Recorded).len() > 16, "{counts:?}");

    let notes = host.assert_exact().note_texts(crate::profile::Audience::Service).join("\n");
    let resolution = humantime::format_duration(LENGTH * counts[0] as u32);
    assert!(
        notes.contains(&format!("the resolution is between 1m 20s and {resolution},")),
        "{notes}"
    );
    assert!(notes.contains("[rare stacks]"), "{notes}");

    let timeline = report(host.writer.store(), true, || {}).timeline.unwrap();
    assert_eq!(timeline.steps().map(|it| it.1.peak_cpus.round() as u32).max(), Some(15));
    let chart = History::default().chart(
        host.writer.store(),
        ALL_TIME,
        &ChartFilter::default(),
        Duration::MAX,
    );
    let chart = serde_json::to_value(chart.unwrap()).unwrap();
    let bars = chart["bars"].as_array().unwrap();
    let high = Vec::from_iter(bars.iter().filter(|bar| bar["peak"].as_f64() > Some(1.0)));
    assert_eq!((bars.len(), high.len(), &high[0]["start"]), (321, 1, &spike.into()));
    assert_eq!(high[0]["from"], bars[0]["start"]);
}

#[test]
fn a_merge_that_was_cut_short_counts_nothing_twice_and_is_finished() {
    let mut host = Host::new(limits(1000));
    host.run(70);
    let store = host.writer.store().clone();
    let mut left_behind = Vec::new();
    for room in [40, 8] {
        let files =
            [WindowKind::Recorded, WindowKind::Merged].map(|kind| host.files(kind)).concat();
        left_behind
            .extend(files.iter().map(|it| (store.path(it), fs::read(store.path(it)).unwrap())));
        host.writer.set_limits(limits(room));
        host.settle();
    }
    let settled = host.bytes_on_disk();
    for (path, contents) in left_behind.iter().step_by(2).chain(left_behind.iter().rev().take(30)) {
        fs::write(path, contents).unwrap();
    }
    assert!(host.bytes_on_disk() > settled);
    host.assert_exact();
    let host = host.restarted(limits(8));
    assert_eq!(host.bytes_on_disk(), settled);
    host.assert_exact();
}

#[test]
fn a_report_starts_anew_if_its_windows_are_merged_under_it() {
    let mut host = Host::new(limits(1000));
    (0..100).for_each(|_| host.append(1));
    let (store, host) = (host.writer.store().clone(), Mutex::new(host));
    let answer = report(&store, false, || {
        let mut host = host.lock().unwrap();
        host.writer.set_limits(limits(10));
        host.settle();
    });
    assert_eq!(answer.profile.samples(), 100 * 30);
    assert!(answer.remarks[0].contains("resolution"), "{:?}", answer.remarks);
}

#[test]
fn a_corrupt_roll_up_never_replaces_its_windows() {
    let mut host = Host::new(limits(1000));
    host.run(130);
    let rollups = host.files(WindowKind::RollUp);
    assert_eq!(rollups.len(), 1);
    rollups.iter().for_each(|it| fs::write(host.writer.store().path(it), "junk").unwrap());
    host.assert_exact();
    host.writer.set_limits(limits(6));
    host.settle();
    assert!(host.files(WindowKind::Merged)[0].count >= 128);
    host.assert_exact();
}

#[test]
fn no_merged_window_spans_a_gap_a_new_frequency_or_a_corrupt_window() {
    let mut host = Host::new(limits(1000));
    host.run(5);
    host.next_start += SignedDuration::from_hours(1);
    host.run(5);
    host.next_start -= SignedDuration::from_hours(2);
    host.run(5);
    host.frequency_hz = 20;
    host.run(10);
    let corrupt = host.writer.store().path(&host.files(WindowKind::Recorded)[19]);
    fs::write(&corrupt, "junk").unwrap();
    host.writer.set_limits(limits(9));
    host.settle();
    let numbers = Vec::from_iter(host.writer.windows().map(|window| window.numbers()));
    assert_eq!(numbers, [1..=5, 6..=10, 11..=15, 16..=19, 20..=20, 21..=24, 25..=25]);
    let remarks = report(host.writer.store(), false, || {}).remarks;
    assert!(remarks[0].contains("1 unreadable window"), "{remarks:?}");

    // Only the gaps are bridged before anything is deleted.
    host.writer.set_limits(limits(7));
    host.settle();
    assert_eq!((host.writer.windows().next().unwrap().numbers(), host.deleted), (1..=15, 0));
}

#[test]
fn what_is_not_pushed_is_merged_last_and_before_anything_is_deleted() {
    let mut host = Host::new(Limits { backends: vec![Backend::Otlp], ..limits(64) });
    fs::write(host.folder.path().join("pushed-otlp"), "40").unwrap();
    host.run(102);
    assert_eq!((host.files(WindowKind::Recorded)[0].number, host.unpushed), (41, 0));
    host.run(30);
    assert_eq!((host.unpushed > 0, host.deleted), (true, 0));
    host.assert_exact();
}

#[test]
fn history_is_deleted_early_only_if_merged_it_does_not_fit() {
    let mut host = Host::new(limits(4));
    host.run(40);
    assert_eq!(host.deleted, 0);
    host.writer.set_limits(limits(1));
    host.settle();
    assert_eq!((host.deleted, host.writer.windows().len()), (39, 1));
}

#[test]
fn a_merged_window_is_short_beside_the_retention_and_expires() {
    let mut host = Host::new(Limits { age: 80 * LENGTH, ..limits(8) });
    host.run(90);
    assert!(host.writer.windows().all(|window| window.count <= 10) && host.deleted > 0);
    host.writer.set_limits(Limits { age: Duration::ZERO, ..limits(12) });
    assert_eq!((host.bytes_on_disk(), host.writer.bytes()), (0, 0));
}

#[test]
fn a_lone_window_is_thinned_before_any_is_deleted() {
    let mut host = Host::new(limits(1000));
    host.stacks = 1500;
    for _ in 0..6 {
        host.run(1);
        host.next_start += SignedDuration::from_hours(1);
    }
    let store = host.writer.store().clone();
    let oldest = host.files(WindowKind::Recorded)[0];
    let contents = fs::read(store.path(&oldest)).unwrap();
    host.writer.set_limits(Limits { bytes: host.writer.bytes() * 3 / 4, ..limits(0) });
    host.settle();
    assert_eq!((host.files(WindowKind::Merged).len(), host.deleted), (5, 0));
    // As if the daemon had been killed before it removed the window.
    fs::write(store.path(&oldest), contents).unwrap();
    host.assert_exact();
}

#[test]
fn a_merge_that_has_failed_is_tried_again_after_one_deletion() {
    let mut host = Host::new(limits(1000));
    host.run(60);
    let obstacle = host.writer.store().folder(WindowKind::RollUp);
    fs::write(&obstacle, "").unwrap();
    host.writer.set_limits(limits(20));
    assert!(matches!(host.writer.upkeep(), Change::MergeFailed(_)));
    fs::remove_file(obstacle).unwrap();
    host.settle();
    assert_eq!((host.deleted, host.writer.windows().next().unwrap().number), (1, 2));
}
