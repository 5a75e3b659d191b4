//! Loads the kernel's walkers, and keeps them in sync with the runtimes that each process has.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_common::{Arch, Placement, Walker};

use super::detection::{Detected, Runtimes};
use super::read_ahead::ReadAhead;
use crate::process::{FileId, Snapshot};
use crate::sampler::{NoWalker, WalkerMaps};

pub struct WalkedProcesses {
    maps: WalkerMaps,
    runtimes: Runtimes,
    read_ahead: ReadAhead,
    in_kernel: HashMap<u32, Vec<Assignment>>,
    awaiting: HashSet<u32>,
}

/// A walker that the kernel runs for a process.
struct Assignment {
    walker: Walker,
    layout: Box<[u8]>,
    runtime: Detected,
}

impl WalkedProcesses {
    pub fn new(maps: WalkerMaps, runtimes: Runtimes, read_ahead: ReadAhead) -> Self {
        let (in_kernel, awaiting) = Default::default();
        Self { maps, runtimes, read_ahead, in_kernel, awaiting }
    }

    /// Whether a runtime's walker has replaced the native one in that process.
    pub fn has_compiler(&self, pid: u32) -> bool {
        self.in_kernel.get(&pid).is_some_and(|all| replacing(all).is_some())
    }

    /// That runtime's file, which is large and keeps its frame pointers, unless it needs a table all
    /// the same. On arm64 only a table gives the stack pointer of a caller without a frame pointer.
    pub fn file_without_need_of_table(&self, pid: u32) -> Option<FileId> {
        let all = self.in_kernel.get(&pid)?;
        let has_frameless_code = all.iter().any(|it| it.walker.facts().has_frameless_code);
        (Arch::HOST == Arch::X86_64 || !has_frameless_code).then_some(replacing(all)?.file.id)
    }

    /// The file of a walked runtime for which `Instance::saves_three_registers` holds.
    pub fn file_saving_three_registers(&self, pid: u32) -> Option<FileId> {
        let mut runtimes = self.in_kernel.get(&pid)?.iter().map(|it| &it.runtime);
        Some(runtimes.find(|it| it.instance.saves_three_registers())?.file.id)
    }

    /// Whether the process has a runtime that may yet get its walker, by a later update.
    pub fn awaits_walker(&self, pid: u32) -> bool {
        self.awaiting.contains(&pid)
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Snapshot>) -> Result<()> {
        self.awaiting.remove(&pid);
        let wanted = process.map(|process| self.assign(pid, process)).unwrap_or_default();
        self.read_ahead.set_instance(pid, replacing(&wanted).map(|it| it.instance.clone()));
        let before = self.in_kernel.remove(&pid).unwrap_or_default();
        let has = |all: &[Assignment], walker| all.iter().any(|it| it.walker == walker);
        let (mut result, mut now) = (Ok(()), Vec::new());
        for old in before.iter().filter(|old| !has(&wanted, old.walker)) {
            result = result.and(self.maps.set(pid, old.walker, None));
        }
        for new in wanted {
            let is_set = before.iter().any(|it| it.walker == new.walker && it.layout == new.layout);
            match if is_set { Ok(()) } else { self.maps.set(pid, new.walker, Some(&new.layout)) } {
                Ok(()) => now.push(new),
                failed => result = failed,
            }
        }
        self.in_kernel.extend((!now.is_empty()).then_some((pid, now)));
        result
    }

    /// Picks and loads at most one walker of each placement.
    fn assign(&mut self, pid: u32, process: &Snapshot) -> Vec<Assignment> {
        let mut assigned = Vec::<Assignment>::new();
        for runtime in self.runtimes.in_process(process) {
            let Some((walker, layout)) = runtime.walk() else {
                self.awaiting.extend(runtime.is_starting().then_some(pid));
                continue;
            };
            if assigned.iter().any(|it| it.walker.facts().placement == walker.facts().placement) {
                continue;
            }
            match self.maps.load(walker) {
                Ok(()) => assigned.push(Assignment { walker, layout, runtime }),
                Err(why) => {
                    self.runtimes.lacks_walker(walker, &why);
                    self.awaiting.extend(matches!(why, NoWalker::Postponed { .. }).then_some(pid));
                }
            }
        }
        assigned
    }
}

fn replacing(assignments: &[Assignment]) -> Option<&Detected> {
    let mut runtimes = assignments.iter().map(|it| &it.runtime);
    runtimes.find(|it| it.placement() == Some(Placement::Replacing))
}
