//! A machine for the tracker's tests: each action changes its `/proc` and leaves the kernel's record.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::time::{Duration, SystemTime};
use std::{fs, io, mem};

use anyhow::Result;
use bytemuck::Zeroable;
use profiler_common::wait::{Wait, WaitRecord};
use profiler_common::{SampleDraft, SampleRecord};
use tempfile::TempDir;

use super::waits::without_stack;
use crate::pipeline::events::{EventSource, Then};
use crate::process::ProcessTable;
use crate::sampler::{Change, ChangeKind, Changes, OpenWaits, RawBatch, RawSample};
use crate::sys::clock::Time;
use crate::sys::procfs::{AddressSpace, MappingRecord, Stat};
use crate::target::Target;

/// The sampling period. Each action takes one.
pub const TICK_NS: u64 = 1_000_000;

const LONGEST_KERNEL_TICK: Duration = Duration::from_millis(10);

/// Simulated pids must be above the kernel's limit, as files are still looked for under the real `/proc`.
#[derive(Clone)]
pub struct Simulation {
    target: Target,
    files: Rc<TempDir>,
    state: Rc<RefCell<State>>,
}

#[derive(Default)]
struct State {
    now: Time,
    processes: BTreeMap<u32, SimulatedProcess>,
    changes: Changes,
    ring: RawBatch,
    /// By pid, when each sleeping process fell asleep.
    asleep_since: BTreeMap<u32, u64>,
    new_cpu_since: Option<Time>,
    /// Runs once, just after the next read of side-band records.
    race: Option<Box<dyn FnOnce()>>,
}

#[derive(Clone, Default)]
struct SimulatedProcess {
    name: String,
    /// What the process has written over its arguments.
    title: Option<String>,
    mappings: BTreeMap<u64, MappingRecord>,
}

impl Simulation {
    pub fn new(target: Target) -> Self {
        // The clock is far ahead of the real one, so no file seems to be written after it was mapped.
        let state = State { now: Time(TICK_NS << 40), ..State::default() };
        Self { target, files: Rc::new(TempDir::new().unwrap()), state: Rc::new(state.into()) }
    }

    pub fn pass(&self, ticks: u64) -> Time {
        let now = &mut self.state.borrow_mut().now;
        now.0 += ticks * TICK_NS;
        *now
    }

    /// An unknown parent gives a child without a name or mappings.
    pub fn fork(&self, parent: u32, child: u32) {
        let copy = self.process(parent).unwrap_or_default();
        self.state.borrow_mut().processes.insert(child, copy);
        self.record(child, ChangeKind::Forked { parent });
    }

    pub fn exec(&self, pid: u32, name: &str) {
        let process = SimulatedProcess { name: name.into(), ..SimulatedProcess::default() };
        self.state.borrow_mut().processes.insert(pid, process);
        self.record(pid, ChangeKind::Executed { name: name.into() });
    }

    /// Maps a file's code, in place of whatever starts at `address`.
    pub fn map(&self, pid: u32, address: u64, file: &str) {
        let path = self.files.path().join(file);
        if !path.exists() {
            fs::write(&path, object::elf::ELFMAG).unwrap();
            // A file that was written within a tick of the kernel's clock may be newer than its mapping.
            std::thread::sleep(LONGEST_KERNEL_TICK);
        }
        let (end, inode) = (address + 0x1000, path.metadata().unwrap().ino());
        let line = format!("{address:x}-{end:x} r-xp 0 0:1 {inode} {}", path.display());
        let mapping = MappingRecord::parse(line.as_bytes()).unwrap();
        let mut state = self.state.borrow_mut();
        state.processes.get_mut(&pid).unwrap().mappings.insert(address, mapping.clone());
        drop(state);
        self.record(pid, ChangeKind::Mapped(mapping));
    }

    pub fn exit(&self, pid: u32) {
        self.state.borrow_mut().processes.remove(&pid);
        self.record(pid, ChangeKind::ThreadExited);
    }

    pub fn sample(&self, pid: u32) {
        self.sample_from(self.pass(1), pid);
    }

    /// Leaves no record, as in the kernel.
    pub fn retitle(&self, pid: u32, title: &str) {
        self.state.borrow_mut().processes.get_mut(&pid).unwrap().title = Some(title.into());
    }

    /// Takes a sample that carries its process's title, as it does if the kernel has BTF.
    pub fn sample_with_title(&self, pid: u32) {
        let (line, mut draft) = (self.command_line(pid).unwrap(), SampleDraft::zeroed());
        draft.add_title(|title| {
            (title.arguments_len, title.read_len) = (line.len() as u32, line.len() as u32);
            title.bytes.get_mut(..line.len()).map(|bytes| bytes.copy_from_slice(&line))
        });
        self.sample(pid);
        self.state.borrow_mut().ring.samples.last_mut().unwrap().sections =
            draft.section_words().into();
    }

    /// Delivers a sample that was taken at `time`.
    pub fn sample_from(&self, time: Time, pid: u32) {
        let mut sample = without_stack(&WaitRecord::zeroed());
        sample.record = SampleRecord { time_ns: time.0, pid, tid: pid, ..SampleRecord::zeroed() };
        self.state.borrow_mut().ring.samples.push(RawSample { wait: None, ..sample });
    }

    pub fn fall_asleep(&self, pid: u32) {
        let since = self.pass(1).0;
        self.state.borrow_mut().asleep_since.insert(pid, since);
    }

    /// Ends a wait, and walks its stack now, as Linux 6.16 and later do.
    pub fn wake(&self, pid: u32) {
        let mut state = self.state.borrow_mut();
        let since = state.asleep_since.remove(&pid).unwrap();
        let report = wait_report(pid, since, state.now);
        state.ring.samples.push(wait_stack(&report, false));
        state.ring.ended_waits.push(report);
    }

    /// Runs `actions` as if the kernel's buffer for records were full.
    pub fn losing_records(&self, actions: impl FnOnce()) {
        let since = self.unobserved(actions);
        self.state.borrow_mut().changes.missed_since = Some(since);
    }

    /// Runs `actions` on a CPU that has come online, and has no perf event yet.
    pub fn on_a_new_cpu(&self, actions: impl FnOnce()) {
        let since = self.unobserved(actions);
        self.state.borrow_mut().new_cpu_since = Some(since);
    }

    /// Runs `actions` without a trace but for `/proc`, as before the agent started. Returns when they began.
    pub fn unobserved(&self, actions: impl FnOnce()) -> Time {
        let (since, kept) = (self.pass(1), self.state.borrow().changes.processes.len());
        actions();
        self.state.borrow_mut().changes.processes.truncate(kept);
        since
    }

    pub fn after_records_are_read(&self, actions: impl FnOnce(&Self) + 'static) {
        let machine = self.clone();
        self.state.borrow_mut().race = Some(Box::new(move || actions(&machine)));
    }

    fn record(&self, pid: u32, kind: ChangeKind) {
        let time = self.pass(1);
        self.state.borrow_mut().changes.processes.push(Change { time, pid, tid: pid, kind });
    }

    fn process(&self, pid: u32) -> Option<SimulatedProcess> {
        self.state.borrow().processes.get(&pid).cloned()
    }

    /// No two readings of the clock are the same.
    fn read_clock(&self) -> Time {
        let now = &mut self.state.borrow_mut().now;
        now.0 += 1;
        *now
    }
}

fn wait_report(pid: u32, since: u64, until: Time) -> WaitRecord {
    let wait = Wait { since, woken: 0, state: 1 };
    WaitRecord { wait, until: until.0, pid, tid: pid, ..WaitRecord::zeroed() }
}

fn wait_stack(report: &WaitRecord, is_listed: bool) -> RawSample {
    let mut stack = without_stack(report);
    let wait = stack.wait.as_mut().unwrap();
    (wait.cause.since, wait.is_listed) = (report.wait.since, is_listed);
    stack
}

impl EventSource for Simulation {
    fn target(&self) -> &Target {
        &self.target
    }

    fn now(&self) -> Time {
        self.read_clock()
    }

    fn take_samples(&mut self, _: Then) -> Result<RawBatch> {
        Ok(mem::take(&mut self.state.borrow_mut().ring))
    }

    fn take_changes(&mut self) -> Changes {
        let changes = mem::take(&mut self.state.borrow_mut().changes);
        let race = self.state.borrow_mut().race.take();
        race.into_iter().for_each(|actions| actions());
        changes
    }

    fn follow_hotplug(&mut self) -> Option<Time> {
        self.state.borrow_mut().new_cpu_since.take()
    }

    fn list_open_waits(&mut self, has_stack: impl Fn(&WaitRecord) -> bool) -> Result<OpenWaits> {
        let state = self.state.borrow();
        let report = |(&pid, &since)| wait_report(pid, since, state.now);
        let reports = Vec::from_iter(state.asleep_since.iter().map(report));
        let stacks = reports.iter().filter(|it| !has_stack(it)).map(|it| wait_stack(it, true));
        Ok(OpenWaits { stacks: stacks.collect(), reports, ..OpenWaits::default() })
    }
}

impl ProcessTable for Simulation {
    fn now(&self) -> Time {
        self.read_clock()
    }

    fn stat(&self, pid: u32) -> Option<Stat> {
        Some(Stat {
            cpu: Default::default(),
            name: self.process(pid)?.name.into(),
            parent: 1,
            is_exiting: false,
            is_kernel_thread: false,
            started: SystemTime::UNIX_EPOCH,
        })
    }

    fn threads(&self, pid: u32) -> Vec<u32> {
        Vec::from_iter(self.process(pid).map(|_| pid))
    }

    fn address_space(&self, pid: u32) -> io::Result<AddressSpace> {
        let process = self.process(pid).ok_or(io::ErrorKind::NotFound)?;
        Ok(AddressSpace { tid: pid, mappings: process.mappings.into_values().collect() })
    }

    fn command_line(&self, pid: u32) -> io::Result<Vec<u8>> {
        let process = self.process(pid).ok_or(io::ErrorKind::NotFound)?;
        Ok((process.title.unwrap_or(process.name + "\0--flag") + "\0").into())
    }
}
