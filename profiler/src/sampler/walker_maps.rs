//! Loads the walkers of language runtimes, and tells the kernel which processes they walk.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use profiler_common::{Assignment, AssignmentKey, Stage, Walker};

use super::loading::{self, Triggers};
use super::maps::{Plain, take_map};
use crate::sys::backoff::Backoff;

/// The most processes that have a walker. One that has two walkers counts twice.
pub const MAX_ASSIGNMENTS: u32 = 5120;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub type AssignmentMap = HashMap<MapData, Plain<AssignmentKey>, Plain<Assignment>>;

/// Why the kernel does not have a runtime's walker.
#[derive(Clone)]
pub enum NoWalker {
    /// This kernel cannot run the walker.
    Refused,
    /// The host was short of something, so loading is tried again.
    Postponed { cause: String, retry: Backoff },
}

/// The outcome of the last try to load each walker that has been asked for.
pub type LoadedWalkers = foldhash::HashMap<Walker, Result<(), NoWalker>>;

pub struct WalkerMaps {
    assignments: AssignmentMap,
    ebpf: Arc<Mutex<Ebpf>>,
    triggers: Triggers,
    loaded: LoadedWalkers,
}

impl WalkerMaps {
    pub(super) fn take(
        ebpf: &Arc<Mutex<Ebpf>>,
        triggers: Triggers,
        loaded: LoadedWalkers,
    ) -> Result<Self> {
        let object = &mut ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let assignments = take_map(object, "ASSIGNMENTS")?;
        Ok(Self { assignments, ebpf: ebpf.clone(), triggers, loaded })
    }

    /// Gets the walker into the kernel. Only asks the kernel the first time, and when another try is due.
    pub fn load(&mut self, walker: Walker) -> Result<(), NoWalker> {
        let mut retry = match self.loaded.get(&walker) {
            _ if !walker.supports_host() => return Err(NoWalker::Refused),
            None => Backoff::default(),
            Some(Err(NoWalker::Postponed { retry, .. })) if retry.is_due() => *retry,
            Some(known) => return known.clone(),
        };
        let mut ebpf = self.ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = loading::load_stage(&mut ebpf, Stage::Walker(walker), self.triggers);
        let loaded = loaded.map_err(|error| {
            log::debug!("no walker for {walker:?}: {error:#}");
            retry.fail(LONGEST_WAIT);
            loading::shortage(&error)
                .map_or(NoWalker::Refused, |cause| NoWalker::Postponed { cause, retry })
        });
        self.loaded.insert(walker, loaded.clone());
        loaded
    }

    /// Has `walker` walk a process that has this layout, in place of any other walker of the same
    /// placement. Without a layout, `walker` no longer walks the process.
    pub fn set(&mut self, pid: u32, walker: Walker, layout: Option<&[u8]>) -> Result<()> {
        let key = Plain(AssignmentKey::new(pid, walker.facts().placement));
        if let Some(layout) = layout {
            let assignment = Assignment::new(walker, layout)
                .with_context(|| format!("{} bytes are no layout for {walker:?}", layout.len()))?;
            self.assignments.insert(key, Plain(assignment), 0)?;
        } else if self.assignments.get(&key, 0).is_ok_and(|Plain(it)| it.walker() == Some(walker)) {
            self.assignments.remove(&key)?;
        }
        Ok(())
    }
}
