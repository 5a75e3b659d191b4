//! Keeps the uprobes in step with the files that each process has mapped.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_common::allocation::Call;

use super::allocators;
use crate::address::FileOffset;
use crate::process::{CodeMapping, FileCache, ProcessKey, Snapshot};
use crate::profile::Note;
use crate::sampler::{Uprobe, Uprobes};
use crate::sys::procfs;

/// A file takes about 16 probes, and the kernel about 50 ms to remove each, one at a time.
const MAX_PROCESSES: usize = 128;
/// While this many files' probes wait for their removal, none are added. They would delay our exit.
const MAX_REMOVALS: usize = 8;

pub struct Probes {
    uprobes: Uprobes,
    places: FileCache<Vec<(Call, FileOffset)>>,
    by_pid: HashMap<u32, HashMap<Inode, ProbedFile>>,
    postponed: HashSet<u32>,
    /// Has a clone for each file whose probes are on their way out.
    removals: Arc<()>,
    to_remove: mpsc::Sender<(ProbedFile, Arc<()>)>,
    notes: mpsc::Sender<Note>,
}

#[derive(PartialEq, Eq, Hash)]
struct Inode {
    device: u64,
    number: u64,
}

/// The kernel ties a probe to one thread, and it fires for the whole process while that thread lives.
/// An exec may have ended the thread without a trace, as its caller takes over the main thread's id.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Anchor {
    process: ProcessKey,
    tid: u32,
}

struct ProbedFile {
    anchor: Anchor,
    probes: Vec<(Call, Uprobe)>,
}

impl Probes {
    pub(super) fn new(uprobes: Uprobes, notes: mpsc::Sender<Note>) -> Result<Self> {
        let (to_remove, removed) = mpsc::channel();
        thread::Builder::new()
            .name("probe-removal".into())
            .spawn(|| removed.into_iter().for_each(drop))?;
        Ok(Self {
            uprobes,
            places: FileCache::default(),
            by_pid: HashMap::default(),
            postponed: HashSet::default(),
            removals: Arc::default(),
            to_remove,
            notes,
        })
    }

    /// Whether the process should be updated again soon.
    pub fn are_awaited_by(&self, pid: u32) -> bool {
        self.postponed.contains(&pid)
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Snapshot>) {
        self.postponed.remove(&pid);
        let Some(process) = process.filter(|process| may_be_probed(process)) else {
            let files = self.by_pid.remove(&pid).unwrap_or_default();
            files.into_values().for_each(|file| self.remove(file));
            return drop(self.places.remove_closed());
        };
        if Uprobes::would_kill(pid) {
            return self.note(Note::ProbesWouldKill);
        }
        if !self.by_pid.contains_key(&pid) && self.by_pid.len() >= MAX_PROCESSES {
            return self.note(Note::TooManyProbedProcesses { limit: MAX_PROCESSES });
        }
        let Some(tid) = procfs::living_thread(pid) else { return };
        for code in process.code() {
            if let Err(error) = self.probe(Anchor { process: process.key(), tid }, &code) {
                log::debug!("no probes in {} for pid {pid}: {error:#}", code.file.shown_path);
                let (file, cause) = (code.file.shown_path.clone(), error.root_cause().to_string());
                if procfs::living_thread(pid) == Some(tid) {
                    self.note(Note::NoProbes { file, cause });
                }
            }
        }
    }

    fn probe(&mut self, anchor: Anchor, code: &CodeMapping<'_>) -> Result<()> {
        let (elf, pid) = (&code.binary.elf, anchor.process.pid);
        let places =
            self.places.get_or_insert_with(code.file, || allocators::places_in(elf)).clone();
        if places.is_empty() {
            return Ok(());
        }
        let metadata = elf.source.metadata()?;
        let inode = Inode { device: metadata.dev(), number: metadata.ino() };
        let probed = self.by_pid.get(&pid).and_then(|files| files.get(&inode));
        if probed.is_some_and(|it| it.anchor == anchor) {
            return Ok(());
        }
        if Arc::strong_count(&self.removals) > MAX_REMOVALS {
            self.postponed.insert(pid);
            self.note(Note::ProbesPostponed);
            return Ok(());
        }
        let (mut file, descriptor) =
            (ProbedFile { anchor, probes: Vec::new() }, elf.source.file().descriptor());
        let attached = places.into_iter().try_for_each(|(call, at)| {
            let probes = self.uprobes.attach(anchor.tid, descriptor, at, call)?;
            file.probes.extend(probes.into_iter().map(|probe| (call, probe)));
            Ok(())
        });
        let replaced = self.by_pid.entry(pid).or_default().insert(inode, file);
        replaced.into_iter().for_each(|file| self.remove(file));
        attached.inspect(|()| log::debug!("probed {} in pid {pid}", code.file.shown_path))
    }

    fn remove(&self, file: ProbedFile) {
        drop(self.to_remove.send((file, self.removals.clone())));
    }

    fn note(&self, note: Note) {
        drop(self.notes.send(note));
    }
}

/// Go moves its stacks, and would crash on the address that a return probe leaves there.
pub(super) fn may_be_probed(process: &Snapshot) -> bool {
    process.files().filter_map(|it| it.binary_as_parsed()).all(|it| it.runtime.table().is_none())
}

/// The target is slow until its busiest functions are free, so in all processes those go first. Each
/// gets a thread, as the kernel would take them in another order once the agent exits.
impl Drop for Probes {
    fn drop(&mut self) {
        let mut files = Vec::from_iter(self.by_pid.values_mut().flat_map(HashMap::values_mut));
        thread::scope(|scope| {
            for busy in [Call::Malloc, Call::Free, Call::Realloc, Call::Calloc] {
                let probes = files
                    .iter_mut()
                    .flat_map(|it| it.probes.extract_if(.., move |it| it.0 == busy));
                probes.for_each(|it| drop(thread::Builder::new().spawn_scoped(scope, || drop(it))));
            }
        });
    }
}
