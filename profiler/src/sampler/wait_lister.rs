//! Lists the target's threads that are waiting right now, with their stacks.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use aya::programs::Iter;
use aya::{Btf, Ebpf, Endianness};
use profiler_common::wait::{OpenWait, Wait, WaitCause, WaitRecord};
use profiler_common::{MAX_DEPTH, SampleRecord};

use super::btf;
use super::event::{CodeRecords, RawSample};
use super::maps::{Plain, take_map};
use super::program::{Program, Tier};
use super::remote_walk::RemoteWalker;
use super::samples::parse;

const PROGRAM: &str = "open_waits";
/// The kernel's own buffer for one read.
const READ_BYTES: usize = 32 << 10;

pub struct WaitLister {
    waits: HashMap<MapData, u64, Plain<Wait>>,
    cgroup_members: HashMap<MapData, u32, u8>,
    /// What that map holds.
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
    pub(super) fn load(program: &mut Program, walker: Tier, iterator_id: u32) -> Result<Self> {
        let btf = Btf::parse(&btf::with_task_iterator(iterator_id), Endianness::default())?;
        <&mut Iter>::try_from(program.named(PROGRAM)?)?.load("task", &btf)?;
        Ok(Self {
            waits: take_map(&mut program.ebpf, "WAITS")?,
            cgroup_members: take_map(&mut program.ebpf, "CGROUP_MEMBERS")?,
            members: BTreeSet::new(),
            walker: RemoteWalker::new(&program.ebpf, &program.settings, walker)?,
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
        let (mut open, mut to_walk, mut bytes) = (OpenWaits::default(), Vec::new(), Vec::new());
        while !input.fill_buf()?.is_empty() {
            let thread = read_thread(&mut input, &mut bytes)?;
            if thread.record.wait.since == 0 {
                open.left_out += 1;
            } else if has_stack(&thread.record) {
                open.reports.push(thread.record);
            } else {
                to_walk.push((
                    thread,
                    parse(&bytes, self.depth).context("a listed thread is cut off")?,
                ));
            }
        }
        to_walk.sort_by_cached_key(|(thread, _)| thread.record.pid);
        for threads in to_walk.chunk_by_mut(|one, other| one.0.record.pid == other.0.record.pid) {
            self.walk_process(threads, &mut open.code);
        }
        // The stack of a thread that has run meanwhile may be torn. The kernel reports that wait.
        for (thread, sample) in to_walk {
            let since = self.waits.get(&thread.task, 0).map(|Plain(wait)| wait.since);
            if since.is_ok_and(|since| since == thread.record.wait.since) {
                open.reports.push(thread.record);
                open.stacks.push(sample);
            }
        }
        Ok(open)
    }

    fn walk_process(&self, threads: &mut [(OpenWait, RawSample)], code: &mut CodeRecords) {
        let WaitRecord { pid, tid, .. } = threads[0].0.record;
        let mut walker = self.walker.for_process(pid, tid);
        for (thread, sample) in &mut *threads {
            sample.wait.iter_mut().for_each(|wait| wait.is_listed = true);
            if sample.record.flags & SampleRecord::HAS_REGISTERS != 0 {
                walker.walk(thread, sample, code);
            }
        }
        if threads.iter().any(|(_, sample)| sample.record.flags & SampleRecord::AT_GIL != 0) {
            threads.iter_mut().for_each(|(_, it)| it.record.flags |= SampleRecord::GIL_IS_WANTED);
        }
    }
}

fn start_iterator(ebpf: &Mutex<Ebpf>) -> Result<File> {
    let mut ebpf = ebpf.lock().unwrap_or_else(PoisonError::into_inner);
    let program: &mut Iter = ebpf.program_mut(PROGRAM).context(PROGRAM)?.try_into()?;
    let link = program.attach()?;
    Ok(program.take_link(link)?.into_file()?)
}

/// Leaves the bytes of the thread's sample in `sample`.
fn read_thread(input: &mut impl Read, sample: &mut Vec<u8>) -> Result<OpenWait> {
    let mut thread = [0; size_of::<OpenWait>()];
    input.read_exact(&mut thread)?;
    sample.resize(size_of::<SampleRecord>(), 0);
    input.read_exact(sample)?;
    let frames = bytemuck::pod_read_unaligned::<SampleRecord>(sample).kernel.inline_frames as usize;
    sample.resize(
        sample.len() + size_of::<WaitCause>() + frames.min(MAX_DEPTH) * size_of::<u64>(),
        0,
    );
    input.read_exact(&mut sample[size_of::<SampleRecord>()..])?;
    Ok(bytemuck::pod_read_unaligned(&thread))
}
