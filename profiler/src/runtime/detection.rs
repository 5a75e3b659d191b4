//! Tells from its files which runtimes a process has.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;
use profiler_common::{Arch, Walker};

use super::found::FoundRuntime;
use super::go;
use super::hotspot::{self, Jvm};
use super::node::V8;
use crate::process::{CodeMapping, FileCache, FileId, PerfMapLocation, Snapshot};
use crate::profile::{Note, Profile};
use crate::sampler::NoWalker;

/// Reading a file's exports takes a while, and no smaller file holds one of these runtimes.
const MIN_CODE_BYTES: u64 = 4 << 20;

/// A runtime whose frames the kernel can walk.
#[derive(Clone)]
pub enum Managed {
    Node(Arc<V8>),
    HotSpot(Arc<Jvm>),
}

impl Managed {
    pub fn file(&self) -> FileId {
        match self {
            Self::Node(v8) => v8.file,
            Self::HotSpot(jvm) => jvm.file,
        }
    }

    pub fn walker(&self) -> Walker {
        match self {
            Self::Node(_) => Walker::V8,
            Self::HotSpot(_) => Walker::HotSpot,
        }
    }

    pub fn layout(&self) -> &[u8] {
        match self {
            Self::Node(v8) => bytemuck::bytes_of(&v8.walker),
            Self::HotSpot(jvm) => bytemuck::bytes_of(&jvm.walker),
        }
    }
}

#[derive(Default)]
pub struct Detected {
    pub found: Vec<FoundRuntime>,
    /// Of a process that has both, the JVM.
    pub managed: Option<Managed>,
}

/// Two threads share it: one tells the kernel about runtimes, and the other reads their frames.
#[derive(Clone, Default)]
pub struct Runtimes(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    go_files: FileCache<Option<FoundRuntime>>,
    files: FileCache<Option<Contents>>,
    /// By the address of the process's `PerfMapLocation`. One JVM's memory says nothing of another.
    jvms: HashMap<usize, (Weak<PerfMapLocation>, Reading<Jvm>)>,
    /// By runtime: whether this kernel cannot run its walker.
    is_refused: [bool; Walker::ALL.len()],
    /// By runtime: why its walker has lately failed to load, though it may yet.
    postponed: [Option<String>; Walker::ALL.len()],
}

/// What a runtime is, and how to read it if it is supported.
type Reading<T> = (FoundRuntime, Option<Arc<T>>);

#[derive(Clone)]
enum Contents {
    V8(Reading<V8>),
    HotSpot(Arc<hotspot::Exports>),
}

impl Runtimes {
    pub fn in_process(&self, pid: u32, process: &Snapshot) -> Detected {
        let (mut known, mut detected) = (self.lock(), Detected::default());
        for code in process.code() {
            let go =
                known.go_files.get_or_insert_with(code.file, || go::find(code.file, code.binary));
            detected.found.extend(go.clone());
            let Some((mut found, managed)) = known.managed_in(pid, process, &code) else {
                continue;
            };
            if Arch::HOST != Arch::X86_64 {
                found.needs = Some("x86-64");
            } else if managed.as_ref().is_some_and(|it| known.is_refused[it.walker() as usize]) {
                found.needs = Some("Linux 6.1");
            } else if !matches!(detected.managed, Some(Managed::HotSpot(_))) {
                detected.managed = managed.or(detected.managed);
            }
            detected.found.push(found);
        }
        detected
    }

    pub fn lacks_walker(&self, runtime: Walker, why: &NoWalker) {
        let mut known = self.lock();
        match why {
            NoWalker::Refused => known.is_refused[runtime as usize] = true,
            NoWalker::Postponed { cause, .. } => {
                known.postponed[runtime as usize] = Some(cause.clone());
            }
        }
    }

    /// Notes each walker that a process has had to wait for since the last call.
    pub fn note_postponed(&self, profile: &mut Profile) {
        let causes = std::mem::take(&mut self.lock().postponed);
        for (runtime, cause) in ["Python", "Node", "the JVM"].into_iter().zip(causes) {
            if let Some(cause) = cause {
                profile.add_note(Note::WalkerPostponed { runtime: runtime.into(), cause });
            }
        }
    }

    pub fn remove_closed(&self) {
        let mut known = self.lock();
        known.go_files.remove_closed();
        known.files.remove_closed();
        known.jvms.retain(|_, (process, _)| process.strong_count() > 0);
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn managed_in(
        &mut self,
        pid: u32,
        process: &Snapshot,
        code: &CodeMapping<'_>,
    ) -> Option<(FoundRuntime, Option<Managed>)> {
        (code.range.end - code.range.start >= MIN_CODE_BYTES).then_some(())?;
        let examine = || {
            let jvm = hotspot::Exports::of(&code.binary.elf).map(Arc::new).map(Contents::HotSpot);
            jvm.or_else(|| V8::find(code).map(Contents::V8))
        };
        match self.files.get_or_insert_with(code.file, examine).clone()? {
            Contents::V8((found, v8)) => Some((found, v8.map(Managed::Node))),
            // Its tables are filled in by the time that it generates code.
            Contents::HotSpot(exports) => {
                let place = process.perf_map.as_ref()?;
                let (_, (found, jvm)) = match self.jvms.entry(Arc::as_ptr(place).addr()) {
                    Entry::Occupied(known) => known.get().clone(),
                    Entry::Vacant(new) => {
                        new.insert((Arc::downgrade(place), Jvm::find(pid, code, &exports)?)).clone()
                    }
                };
                Some((found, jvm.map(Managed::HotSpot)))
            }
        }
    }
}
