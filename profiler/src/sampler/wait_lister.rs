//! Lists the target's threads that are waiting right now, with their stacks.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use aya::programs::Iter;
use bytemuck::Zeroable;
use profiler_common::wait::{OpenWait, Wait, WaitRecord};
use profiler_common::{RecordHeader, SampleRecord};

use super::event::{CodeRecords, RawSample};
use super::maps::{Plain, take_map};
use super::parse::parse_sample;
use super::program::Program;
use super::remote_walk::RemoteWalker;
use super::wait_detail::{RawDetail, WaitObject};
use super::{btf, loading};

const PROGRAM: &str = "open_waits";
/// The kernel's own buffer for one read.
const READ_BYTES: usize = 32 << 10;

pub struct WaitLister {
    waits: HashMap<MapData, u64, Plain<Wait>>,
    cgroup_members: HashMap<MapData, u32, u8>,
    /// What `cgroup_members` holds.
    members: BTreeSet<u32>,
    walker: RemoteWalker,
    depth: usize,
}

#[derive(Default)]
pub struct OpenWaits {
    pub reports: Vec<WaitRecord>,
    pub stacks: Vec<RawSample>,
    pub code: CodeRecords,
    /// Waiting threads past [`MAX_THREADS`](profiler_common::wait::MAX_THREADS).
    pub left_out: u64,
}

impl WaitLister {
    pub(super) fn load(program: &mut Program, iterator_id: u32) -> Result<Self> {
        let btf = btf::with_function(btf::TASK_ITERATOR, iterator_id)?;
        <&mut Iter>::try_from(loading::named(&mut program.ebpf, PROGRAM)?)?.load("task", &btf)?;
        Ok(Self {
            waits: take_map(&mut program.ebpf, "WAITS")?,
            cgroup_members: take_map(&mut program.ebpf, "CGROUP_MEMBERS")?,
            members: BTreeSet::new(),
            walker: RemoteWalker::new(&program.ebpf, program.settings, program.has_repair)?,
            depth: program.settings.depth as usize,
        })
    }

    pub fn set_cgroup_members(&mut self, pids: BTreeSet<u32>) {
        // A pid that found no room cannot be removed, and its threads would have found none either.
        self.members.difference(&pids).for_each(|pid| drop(self.cgroup_members.remove(pid)));
        pids.difference(&self.members).for_each(|pid| drop(self.cgroup_members.insert(pid, 0, 0)));
        self.members = pids;
    }

    /// Leaves out the stacks of the waits for which `has_stack`.
    pub fn list(
        &self,
        ebpf: &Mutex<Ebpf>,
        has_stack: impl Fn(&WaitRecord) -> bool,
    ) -> Result<OpenWaits> {
        let mut input = BufReader::with_capacity(READ_BYTES, start_iterator(ebpf)?);
        let (mut open, mut to_walk) = (OpenWaits::default(), Vec::new());
        while !input.fill_buf()?.is_empty() {
            let listed = ListedThread::read(&mut input)?;
            let report = listed.thread.record;
            if report.wait.since == 0 {
                open.left_out += 1;
            } else if has_stack(&report) {
                open.reports.push(report);
            } else {
                to_walk.push(listed);
            }
        }
        to_walk.sort_by_cached_key(ListedThread::pid);
        for threads in to_walk.chunk_by(|one, other| one.pid() == other.pid()) {
            let samples = self.walk_process(threads, &mut open.code)?;
            // The stack of a thread that has run meanwhile may be torn. The kernel reports that wait.
            for (ListedThread { thread, .. }, sample) in threads.iter().zip(samples) {
                let since = self.waits.get(&thread.task, 0).map(|Plain(wait)| wait.since);
                if since.is_ok_and(|since| since == thread.record.wait.since) {
                    open.reports.push(thread.record);
                    open.stacks.push(sample);
                }
            }
        }
        Ok(open)
    }

    fn walk_process(
        &self,
        threads: &[ListedThread],
        code: &mut CodeRecords,
    ) -> Result<Vec<RawSample>> {
        let mut process = self.walker.for_process(&threads[0].thread, code);
        let walk = |ListedThread { thread, sample, waits_on }: &ListedThread| {
            let sample = parse_sample(process.complete(thread, sample)?, self.depth)?;
            Some(RawSample { waits_on: waits_on.clone(), ..sample })
        };
        let mut samples: Vec<_> = threads
            .iter()
            .map(walk)
            .collect::<Option<_>>()
            .context("a listed thread is cut off")?;
        // The kernel side only knows the waiters that have blocked since we attached.
        let is_gil_wanted = samples.iter().any(|it| it.record.flags & SampleRecord::AT_GIL != 0);
        for sample in &mut samples {
            sample.wait.iter_mut().for_each(|wait| wait.is_listed = true);
            sample.record.flags |= if is_gil_wanted { SampleRecord::GIL_IS_WANTED } else { 0 };
        }
        Ok(samples)
    }
}

/// What the task iterator writes for one thread.
struct ListedThread {
    thread: OpenWait,
    /// The bytes of a sample that has no user frames.
    sample: Vec<u8>,
    waits_on: Option<WaitObject>,
}

impl ListedThread {
    fn read(input: &mut impl Read) -> Result<Self> {
        let mut thread = OpenWait::zeroed();
        input.read_exact(bytemuck::bytes_of_mut(&mut thread))?;
        let sample = read_record(input)?;
        let detail = RawDetail::parse(&read_record(input)?).context("a listed wait is cut off")?;
        Ok(Self { thread, sample, waits_on: detail.object })
    }

    fn pid(&self) -> u32 {
        self.thread.record.pid
    }
}

fn read_record(input: &mut impl Read) -> Result<Vec<u8>> {
    let mut header = RecordHeader::zeroed();
    input.read_exact(bytemuck::bytes_of_mut(&mut header))?;
    let mut record = bytemuck::bytes_of(&header).to_vec();
    record.resize(record.len().max(header.bytes as usize), 0);
    input.read_exact(&mut record[size_of::<RecordHeader>()..])?;
    Ok(record)
}

fn start_iterator(ebpf: &Mutex<Ebpf>) -> Result<File> {
    let mut ebpf = ebpf.lock().unwrap_or_else(PoisonError::into_inner);
    let program: &mut Iter = ebpf.program_mut(PROGRAM).context(PROGRAM)?.try_into()?;
    let link = program.attach()?;
    Ok(program.take_link(link)?.into_file()?)
}
