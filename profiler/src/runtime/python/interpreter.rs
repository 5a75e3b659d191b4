//! Tells from a file's contents whether it is an interpreter, whatever its name.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use profiler_common::python::{Layout, Process};

use super::coroutine_layout::CoroutineLayout;
use super::debug_offsets::DEBUG_OFFSETS_BYTES;
use super::layout::Version;
use super::layout_check::{Types, fits_file, fits_process};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::{Binary, SymbolKind};
use crate::process::{FileId, MappedFile};
use crate::profile::language;
use crate::runtime::found::FoundRuntime;
use crate::runtime::interleave::keeps_frame_pointers;
use crate::sys::remote_memory::RemoteMemory;

const EVALUATION: &str = "_PyEval_EvalFrameDefault";
/// Every version exports this function, even Python 2.
const OLD_EVALUATION: &str = "PyEval_EvalFrameEx";

pub struct Interpreter {
    pub file: FileId,
    /// With a version such as `3.14.2t`, which no file before 3.11 exports.
    pub found: FoundRuntime,
    pub version: Option<Version>,
    /// None if the interpreter's frames cannot be walked.
    pub layout: Option<Layout>,
    /// The file or a process has contradicted the layout of this version.
    has_misfit: AtomicBool,
    /// A process has borne the layout out.
    is_confirmed: AtomicBool,
    keeps_frame_pointers: OnceLock<bool>,
    code_type: Option<ElfAddress>,
    /// None if asyncio tasks cannot be read.
    pub coroutines: Option<CoroutineLayout>,
    /// The file holds CPython alone, and not also a program that embeds it.
    pub is_standalone: bool,
    runtime: ElfAddress,
    evaluation: Range<ElfAddress>,
}

/// An interpreter in a process.
#[derive(Clone)]
pub struct LoadedInterpreter {
    pub interpreter: Arc<Interpreter>,
    pub pid: u32,
    /// Where `_PyRuntime` is in that process.
    pub runtime: u64,
}

impl LoadedInterpreter {
    pub fn new(interpreter: Arc<Interpreter>, pid: u32, load_bias: u64) -> Self {
        Self { runtime: load_bias.wrapping_add(interpreter.runtime.0), interpreter, pid }
    }

    /// Whether frames can be read. The layout is held against the thread's memory until some process
    /// bears it out.
    pub fn check_layout(&self, tid: u32) -> bool {
        let Self { ref interpreter, runtime, .. } = *self;
        let Some(layout) = interpreter.layout else { return false };
        let is_confirmed = interpreter.is_confirmed.load(Ordering::Relaxed);
        let fits = interpreter.code_type.filter(|_| !is_confirmed).and_then(|code_type| {
            let code_type = runtime.wrapping_sub(interpreter.runtime.0).wrapping_add(code_type.0);
            let process = Process { runtime, pid_namespace: [0; 2], layout };
            fits_process(&process, code_type, &RemoteMemory { tid })
        });
        if let Some(fits) = fits {
            interpreter.is_confirmed.store(fits, Ordering::Relaxed);
            interpreter.has_misfit.store(!fits, Ordering::Relaxed);
        }
        !interpreter.has_misfit()
    }
}

impl Interpreter {
    /// None if the file holds no CPython.
    pub fn of(name: &'static str, file: &MappedFile, binary: &Binary) -> Option<Self> {
        let section = binary.elf.layout.section(".PyRuntime");
        let is_standalone = language::PYTHON.is_interpreter(&file.path);
        if section.is_none()
            && !is_standalone
            && !binary.elf.export_hashes().may_have(OLD_EVALUATION)
        {
            return None;
        }
        let range_of = |name| binary.elf.range_of(SymbolKind::Functions, name);
        let evaluation = range_of(EVALUATION);
        // A `python` that leaves the work to its `libpython` has neither.
        let runtime = section.map(|section| section.address);
        let runtime = runtime.or_else(|| range_of(OLD_EVALUATION).map(|_| ElfAddress(0)))?;
        let header = binary.elf.bytes(runtime..runtime + DEBUG_OFFSETS_BYTES);
        let version = Version::of(&header, || {
            let address = binary.elf.address_of("Py_Version")?;
            Some(u32::from_le_bytes(binary.elf.bytes(address..address + 4).try_into().ok()?))
        });
        let layout =
            section.and(evaluation.as_ref()).and(version).and_then(|it| it.layout(&header));
        let types = layout.map(|_| Types::of(&binary.elf)).unwrap_or_default();
        let has_misfit = layout.is_some_and(|layout| !fits_file(&layout, types, &binary.elf));
        Some(Self {
            file: file.id,
            found: FoundRuntime::new(name, version.map(|version| version.to_string()), file),
            version,
            layout: layout.filter(|_| !has_misfit),
            has_misfit: has_misfit.into(),
            is_confirmed: false.into(),
            keeps_frame_pointers: OnceLock::new(),
            code_type: types.code,
            coroutines: version.and_then(|version| CoroutineLayout::of(version, &header)),
            is_standalone,
            runtime,
            evaluation: evaluation.unwrap_or(runtime..runtime),
        })
    }

    /// Whether the interpreter is laid out otherwise than its version says.
    pub fn has_misfit(&self) -> bool {
        self.has_misfit.load(Ordering::Relaxed)
    }

    /// Whether `entry` is in `_PyEval_EvalFrameDefault`, or in the cold part that was split off it.
    pub fn evaluates_at(&self, binary: &Binary, entry: StackEntry<ElfAddress>) -> bool {
        self.evaluation.contains(&entry.instruction())
            || binary
                .sites
                .at(entry)
                .function
                .is_some_and(|part| binary.functions.is_part_of(part, &self.evaluation))
    }

    pub fn keeps_frame_pointers(&self, binary: &Binary) -> bool {
        *self.keeps_frame_pointers.get_or_init(|| keeps_frame_pointers(binary, "PyObject_"))
    }
}
