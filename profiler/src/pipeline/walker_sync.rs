//! A thread that keeps the BPF maps in sync with each process's runtimes and unwind tables.
//!
//! Syncing reads files, which the sampling thread must not wait for. Copied stacks are walked here too,
//! so that they do not pile up while the analysis waits for names.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;

use super::held_files::{Candidate, HeldFiles};
use super::tracker::ProcessUpdate;
use crate::memory::Probes;
use crate::repair::{Miss, Needs, Repair, RepairReport, RepairReports, Rewalk};
use crate::resolve::Batch;
use crate::runtime::WalkedProcesses;
use crate::sampler::{Coverage, UnwindMaps};

/// How often a process is updated again while it awaits its walker or its probes.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// With this much waiting, more copies are dropped. Their samples keep the kernel's walks.
const MAX_COPIED_BYTES: usize = 32 << 20;

pub struct WalkerSync {
    messages: mpsc::Sender<Message>,
    /// The size of the copies that are yet to be walked.
    copied_bytes: Arc<AtomicUsize>,
    report: Arc<Mutex<RepairReports>>,
}

/// A fence is passed once the kernel has every update that was sent before it.
pub struct Fence(mpsc::Receiver<()>);

impl Fence {
    pub fn wait(self) {
        self.is_passed_within(Duration::MAX);
    }

    pub fn is_passed_within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }
}

/// The walks that some samples of a batch are yet to get.
pub struct Rewalks {
    places: Vec<usize>,
    walks: mpsc::Receiver<Vec<Option<Rewalk>>>,
}

impl Rewalks {
    /// Waits for the walks. If the thread has failed, the samples keep the kernel's.
    pub fn put_in(self, batch: &mut Batch) {
        for (place, walk) in self.places.into_iter().zip(self.walks.recv().unwrap_or_default()) {
            if let Some((walk, (sample, _))) = walk.zip(batch.samples.get_mut(place)) {
                walk.put_in(sample);
            }
        }
    }
}

/// The copied stacks of one batch.
struct Copies {
    misses: Vec<Miss>,
    reply: mpsc::Sender<Vec<Option<Rewalk>>>,
}

enum Message {
    Updates(Vec<ProcessUpdate>),
    /// Wake-ups have become frequent.
    HoldFiles,
    Candidates(Vec<Candidate>),
    Copies(Copies),
    /// The sender is dropped once all earlier messages are dealt with.
    Fence(mpsc::Sender<()>),
}

impl WalkerSync {
    pub fn start(
        walked: WalkedProcesses,
        unwind: Option<UnwindMaps>,
        coverage: Coverage,
        held: Option<HeldFiles>,
        probes: Option<Probes>,
    ) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let (report, copied_bytes) = (Arc::default(), Arc::default());
        let mut worker = Worker {
            walked,
            repair: unwind.map(Repair::new),
            coverage,
            held,
            probes,
            copied_bytes: Arc::clone(&copied_bytes),
            report: Arc::clone(&report),
        };
        thread::Builder::new().name("walker-sync".into()).spawn(move || worker.run(&inbox))?;
        Ok(Self { messages, copied_bytes, report })
    }

    pub fn send(&self, updates: Vec<ProcessUpdate>) {
        if !updates.is_empty() {
            self.tell(Message::Updates(updates));
        }
    }

    /// From now on the kernel is told which files need no wake-up, if the recording allows that.
    pub fn hold_files(&self) {
        self.tell(Message::HoldFiles);
    }

    pub fn offer(&self, candidates: Vec<Candidate>) {
        if !candidates.is_empty() {
            self.tell(Message::Candidates(candidates));
        }
    }

    fn tell(&self, message: Message) {
        if self.messages.send(message).is_err() {
            log::error!("the thread that updates the BPF maps has failed");
        }
    }

    /// Takes the copies of stacks out of the batch, to be walked. None if it has none.
    pub fn rewalk(&self, batch: &mut Batch) -> Option<Rewalks> {
        let samples = batch.samples.iter_mut().enumerate();
        let misses = samples
            .filter_map(|(place, (sample, process))| Some((place, Miss::take(sample, process)?)));
        let (places, misses): (Vec<_>, Vec<_>) = misses.unzip();
        let has_room = self.copied_bytes.load(Relaxed) < MAX_COPIED_BYTES;
        let (reply, walks) = (has_room && !places.is_empty()).then(mpsc::channel)?;
        self.copied_bytes.fetch_add(misses.iter().map(Miss::bytes).sum(), Relaxed);
        self.messages.send(Message::Copies(Copies { misses, reply })).ok()?;
        Some(Rewalks { places, walks })
    }

    pub fn fence(&self) -> Fence {
        let (fence, passed) = mpsc::channel();
        // If the thread has failed, there is nothing to wait for.
        let _ = self.messages.send(Message::Fence(fence));
        Fence(passed)
    }

    /// What repair has left out since the last call.
    pub fn take_report(&self) -> RepairReport {
        self.report.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

struct Worker {
    walked: WalkedProcesses,
    repair: Option<Repair>,
    coverage: Coverage,
    held: Option<HeldFiles>,
    probes: Option<Probes>,
    copied_bytes: Arc<AtomicUsize>,
    report: Arc<Mutex<RepairReports>>,
}

impl Worker {
    fn run(&mut self, inbox: &mpsc::Receiver<Message>) {
        // Only a process's latest state matters, so falling behind makes less work.
        let mut latest = HashMap::default();
        loop {
            let patience = if latest.is_empty() { Duration::MAX } else { RETRY_INTERVAL };
            let first = match inbox.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let (mut fences, mut copies, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Updates(updates) => {
                        latest.extend(updates.into_iter().map(|it| (it.pid, it)))
                    }
                    Message::Copies(more) => copies.push(more),
                    Message::HoldFiles => self.held.iter_mut().for_each(HeldFiles::begin),
                    Message::Candidates(more) => candidates.extend(more),
                    Message::Fence(fence) => fences.push(fence),
                }
            }
            let mut updates = Vec::from_iter(std::mem::take(&mut latest).into_values());
            // Exits come first, as they make room for the tables of the others.
            updates.sort_by_key(|update| update.process.is_some());
            self.apply(&updates);
            copies.into_iter().for_each(|copies| self.rewalk(copies));
            if let Some(repair) = &self.repair {
                self.report.lock().unwrap_or_else(PoisonError::into_inner).add(repair.report());
            }
            let is_urgent = |file| self.repair.as_ref().is_some_and(|it| it.is_deep(file));
            self.held.iter_mut().for_each(|held| held.update(&candidates, is_urgent));
            let awaits_probes = |pid| self.probes.as_ref().is_some_and(|it| it.are_awaited_by(pid));
            updates.retain(|it| self.walked.awaits_walker(it.pid) || awaits_probes(it.pid));
            latest.extend(updates.into_iter().map(|it| (it.pid, it)));
        }
    }

    fn rewalk(&mut self, Copies { misses, reply }: Copies) {
        if let Some(repair) = &mut self.repair {
            // The analysis may have ended.
            let _ = reply.send(repair.rewalk(&misses));
        }
        self.copied_bytes.fetch_sub(misses.iter().map(Miss::bytes).sum(), Relaxed);
    }

    /// Runtimes come first, as tables take far longer.
    fn apply(&mut self, updates: &[ProcessUpdate]) {
        for ProcessUpdate { pid, process, .. } in updates {
            if let Err(error) = self.walked.update(*pid, process.as_deref()) {
                log::warn!("cannot tell the kernel about pid {pid}: {error:#}");
            }
        }
        if let Some(repair) = &mut self.repair {
            for update in updates.iter().filter(|update| update.wants_tables) {
                let pid = update.pid;
                let (has_compiler, covers_all) =
                    (self.walked.has_compiler(pid), self.coverage != Coverage::Runtimes);
                let needs = Needs {
                    whole_tables: has_compiler || self.coverage != Coverage::OnDemand,
                    left_out: self.walked.file_without_need_of_table(pid).filter(|_| !covers_all),
                    with_generated_code: self.walked.file_saving_three_registers(pid),
                };
                repair.update(
                    pid,
                    update.process.as_ref().filter(|_| covers_all || has_compiler),
                    needs,
                );
            }
            repair.reclaim();
        }
        // Probes come last, so that the first stack is whole.
        if let Some(probes) = &mut self.probes {
            updates.iter().for_each(|it| probes.update(it.pid, it.process.as_deref()));
        }
    }
}
