//! Tells from a file's contents whether it holds PHP's engine, and where the engine's parts are.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use profiler_common::php::{Layout, Process};

use super::layout_check::fits_process;
use super::version::Version;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::{Binary, Extent, SymbolKind};
use crate::process::{CodeMapping, FileId};
use crate::profile::language;
use crate::runtime::found::{FoundRuntime, InterpreterBuild};
use crate::sys::remote_memory::RemoteMemory;

const EVALUATION: &str = "execute_ex";
const LANDMARKS: [(&str, Landmark); 5] = [
    (EVALUATION, Landmark::Evaluation),
    ("zend_call_function", Landmark::Entry),
    ("zend_execute", Landmark::Entry),
    ("zend_generator_resume", Landmark::Entry),
    ("zend_fiber_switch_context", Landmark::Switch),
];
const MAX_DATA_BYTES: u64 = 4 << 20;
const MAX_VERSION_BYTES: u64 = 64;

/// A function of the engine at which one frame's native code ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Landmark {
    /// Runs bytecode.
    Evaluation,
    /// Links a frame that C code calls, and then runs it.
    Entry,
    /// Changes both stacks for a fiber's, one after the other.
    Switch,
}

pub struct Engine {
    pub file: FileId,
    pub found: FoundRuntime,
    /// None if the engine's frames cannot be walked.
    layout: Option<Layout>,
    executor: ElfAddress,
    sapi_globals: Option<ElfAddress>,
    sapi_module: Option<ElfAddress>,
    landmarks: Vec<(Range<ElfAddress>, Landmark)>,
    /// True of PHP's own programs and of Apache's module, and unknown in a program that embeds PHP.
    pub runs_on_main_thread: bool,
    /// A process has borne the layout out.
    is_confirmed: AtomicBool,
    has_misfit: AtomicBool,
}

impl Engine {
    /// None if the file holds no PHP.
    pub fn of(
        name: &'static str,
        &CodeMapping { file, binary, .. }: &CodeMapping<'_>,
    ) -> Option<Self> {
        let elf = &binary.elf;
        elf.export_hashes().may_have(EVALUATION).then_some(())?;
        let landmark = |name: &[u8]| LANDMARKS.iter().find(|(it, _)| it.as_bytes() == name);
        let functions = elf.find(SymbolKind::Functions, |name| landmark(name).is_some());
        let landmarks = functions
            .into_iter()
            .filter_map(|function| Some((function.range, landmark(function.name.as_bytes())?.1)));
        let landmarks = Vec::from_iter(landmarks);
        let has = |wanted| landmarks.iter().any(|&(_, it)| it == wanted);
        (has(Landmark::Evaluation) && has(Landmark::Entry)).then_some(())?;

        let data = elf.layout.section(".data").and_then(|data| {
            elf.read(&Extent { size: data.size.min(MAX_DATA_BYTES), ..*data }).ok()
        });
        let version = Version::of(&data.unwrap_or_default(), |address| {
            elf.bytes(ElfAddress(address)..ElfAddress(address.saturating_add(MAX_VERSION_BYTES)))
        });
        let variables = elf.find_by_prefix(
            SymbolKind::ExportedVariables,
            &["executor_globals", "php_module", "sapi_"],
        );
        let variable = |name| Some(variables.iter().find(|it| it.name == name)?.range.start);
        let executor = variable("executor_globals");
        let layout = version.layout.and_then(|layout| {
            executor.map(|_| layout).ok_or("a build that exports executor_globals")
        });
        let keeps_frame_pointers = (landmarks.iter())
            .all(|(range, _)| binary.functions.links_frame(range.start) == Some(true));
        let found = FoundRuntime {
            interpreter: Some(InterpreterBuild { language: language::PHP, keeps_frame_pointers }),
            ..FoundRuntime::new(name, version.name, file)
        };
        Some(Self {
            file: file.id,
            found: layout.err().into_iter().fold(found, FoundRuntime::needing),
            layout: layout.ok(),
            executor: executor.unwrap_or(ElfAddress(0)),
            sapi_globals: variable("sapi_globals"),
            sapi_module: variable("sapi_module"),
            landmarks,
            runs_on_main_thread: elf.layout.interpreter.is_some()
                || variable("php_module").is_some(),
            is_confirmed: false.into(),
            has_misfit: false.into(),
        })
    }

    /// None if the engine's frames cannot be walked.
    pub fn in_process(&self, load_bias: u64) -> Option<Process> {
        let loaded = |address: ElfAddress| load_bias.wrapping_add(address.0);
        Some(Process {
            executor: loaded(self.executor),
            sapi_globals: self.sapi_globals.map_or(0, loaded),
            sapi_module: self.sapi_module.map_or(0, loaded),
            layout: self.layout?,
        })
    }

    /// Holds the layout against the process, until some process bears it out.
    pub fn is_contradicted_by(&self, pid: u32, process: &Process) -> bool {
        if !self.is_confirmed.load(Ordering::Relaxed)
            && let Some(fits) = fits_process(process, &RemoteMemory { tid: pid })
        {
            self.is_confirmed.store(fits, Ordering::Relaxed);
            self.has_misfit.store(!fits, Ordering::Relaxed);
        }
        self.has_misfit.load(Ordering::Relaxed)
    }

    /// Also knows the cold part that was split off a function.
    pub fn landmark_at(&self, binary: &Binary, entry: StackEntry<ElfAddress>) -> Option<Landmark> {
        let find = |is_it: &dyn Fn(&Range<ElfAddress>) -> bool| {
            self.landmarks.iter().find(|(range, _)| is_it(range)).map(|&(_, landmark)| landmark)
        };
        find(&|range| range.contains(&entry.instruction())).or_else(|| {
            let part = binary.sites.at(entry).function?;
            find(&|range| binary.functions.is_part_of(part, range))
        })
    }
}
