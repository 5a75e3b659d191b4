//! Tells from a file's contents whether it is Ruby, and keeps what each process has borne out.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use profiler_common::Walker;
use profiler_common::ruby::{Layout, Process};

use super::calibration::{Calibration, Calibrator};
use super::landmarks::Landmarks;
use super::versions;
use crate::binary::{Binary, SymbolKind};
use crate::process::{FileId, MappedFile};
use crate::runtime::found::{FoundRuntime, Support};
use crate::sys::remote_memory::RemoteMemory;

/// No smaller file holds Ruby, and reading a file's exports takes a while.
const MIN_CODE_BYTES: u64 = 1 << 20;
const MAX_VERSION_BYTES: u64 = 16;
/// A layout that has failed this often did not just meet a VM in the making.
const MAX_MISFITS: u32 = 3;

pub struct Interpreter {
    pub file: FileId,
    pub found: FoundRuntime,
    pub landmarks: Landmarks,
    pub keeps_frame_pointers: OnceLock<bool>,
    layout: Layout,
}

/// An interpreter in a process.
pub struct LoadedInterpreter {
    pub interpreter: Arc<Interpreter>,
    pub load_bias: u64,
    pid: u32,
    process: OnceLock<Process>,
    misfits: AtomicU32,
}

impl Interpreter {
    /// None if the file holds no Ruby. An error describes one that cannot be read.
    pub fn of(
        name: &'static str,
        file: &MappedFile,
        binary: &Binary,
    ) -> Option<Result<Self, FoundRuntime>> {
        (binary.elf.layout.code_bytes() >= MIN_CODE_BYTES).then_some(())?;
        binary.elf.range_of(SymbolKind::Functions, "rb_iseq_eval")?;
        let version = binary.elf.address_of("ruby_version").and_then(|address| {
            let bytes = binary.elf.bytes(address..address + MAX_VERSION_BYTES);
            let text = str::from_utf8(bytes.split(|&byte| byte == 0).next()?).ok()?;
            text.chars().all(|it| it.is_ascii_digit() || it == '.').then(|| text.to_owned())
        });
        let found = FoundRuntime::new(name, version, file);
        let Some(layout) = versions::layout(&found.version) else {
            return Some(Err(found.needing(versions::SUPPORTED)));
        };
        if !Walker::Ruby.supports_host() {
            return Some(Err(found.needing("x86-64")));
        }
        Some(match Landmarks::of(binary) {
            Some(landmarks) => {
                let keeps_frame_pointers = OnceLock::new();
                Ok(Self { file: file.id, found, landmarks, keeps_frame_pointers, layout })
            }
            None => Err(FoundRuntime { support: Support::LayoutDiffers, ..found }),
        })
    }
}

impl LoadedInterpreter {
    pub fn new(interpreter: Arc<Interpreter>, pid: u32, load_bias: u64) -> Self {
        Self { interpreter, load_bias, pid, process: OnceLock::new(), misfits: 0.into() }
    }

    /// None until the process has borne the layout out. Each call tries again.
    pub fn process(&self) -> Option<&Process> {
        if self.process.get().is_none() {
            let Interpreter { landmarks, layout, .. } = &*self.interpreter;
            let in_code = self.load_bias.wrapping_add(landmarks.evaluation.start.0);
            let memory = &RemoteMemory::of_living_thread(self.pid, in_code)?;
            match (Calibrator { landmarks, load_bias: self.load_bias, memory }).run(*layout) {
                Calibration::NoVm => {}
                Calibration::Misfit => drop(self.misfits.fetch_add(1, Ordering::Relaxed)),
                Calibration::Fits(process) => drop(self.process.set(process)),
            }
        }
        self.process.get()
    }

    pub fn has_misfit(&self) -> bool {
        self.process.get().is_none() && self.misfits.load(Ordering::Relaxed) >= MAX_MISFITS
    }
}
