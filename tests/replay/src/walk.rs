//! Drives each walker as the eBPF program does, a step at a time.

use std::iter::successors;

use bytemuck::Zeroable;
use profiler_common::python::{self, RunningThread, ThreadSearch};
use profiler_common::unwind::{self, ADDRESS_MASK, Cursor};
use profiler_common::{Arch, CodeObject, Registers, Text, runtime};
use serde::{Deserialize, Serialize};

use crate::reader::{Key, Reader};

/// Snapshots come from this instruction set, and replay on any.
const ARCH: Arch = Arch::X86_64;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Walker {
    Native,
    Python,
    V8,
    HotSpot,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    /// In the order of [`Registers`].
    pub registers: Vec<u64>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Zero for a frame of Python.
    pub address: u64,
    /// Empty unless the walker has named a function.
    pub name: String,
    /// The last part of a source file's path, or a Java method's class.
    pub file: String,
    /// All else that the walker says.
    pub detail: String,
}

impl Thread {
    pub fn stack_pointer(&self) -> u64 {
        self.all_registers().stack_pointer(ARCH)
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.all_registers().instruction_pointer(ARCH)
    }

    fn all_registers(&self) -> Registers {
        let mut registers = Registers::zeroed();
        registers.0[..self.registers.len()].copy_from_slice(&self.registers);
        registers
    }
}

impl Walker {
    /// The leaf is first. There are no frames if the walker has no layout, or refuses the thread.
    pub fn walk(self, thread: &Thread, reader: &Reader<'_>) -> Vec<Frame> {
        let (registers, none) = (thread.all_registers(), runtime::Process::zeroed());
        match self {
            Self::Native => Some(walk_native(&registers, reader)),
            Self::Python => walk_python(thread, reader),
            Self::V8 => reader
                .value(Key::V8Layout)
                .map(|&v8| walk_runtime(&runtime::Process { v8, ..none }, &registers, reader)),
            Self::HotSpot => reader.value(Key::HotSpotLayout).map(|&hotspot| {
                walk_runtime(&runtime::Process { hotspot, ..none }, &registers, reader)
            }),
        }
        .unwrap_or_default()
    }
}

fn walk_native(registers: &Registers, reader: &Reader<'_>) -> Vec<Frame> {
    let mut cursor = Cursor::zeroed();
    let leaf = cursor.begin(ARCH, registers, reader);
    let entries = successors(leaf, |_| cursor.step(ARCH, registers, reader, reader));
    entries.take(unwind::MAX_FRAMES).map(at_entry).collect()
}

fn walk_runtime(
    process: &runtime::Process,
    registers: &Registers,
    reader: &Reader<'_>,
) -> Vec<Frame> {
    let process = (process.runtime(), process);
    let (mut walk, mut code) = (runtime::Walk::zeroed(), CodeObject::zeroed());
    walk.begin(process, registers, reader, reader);
    let frames = (0..unwind::MAX_FRAMES).map_while(|_| {
        let found = *walk.step(process, (registers, reader), reader, (&mut code, reader))?;
        let mut frame = at_entry(found.entry);
        frame.detail += &format!(", detail {:x}", found.detail);
        if found.function != 0 {
            (frame.name, frame.file) = (decode(&code.name), decode(&code.file));
        }
        if process.0 == runtime::Runtime::V8 {
            frame.file = last_part(&frame.file);
        }
        Some(frame)
    });
    frames.collect()
}

fn walk_python(thread: &Thread, reader: &Reader<'_>) -> Option<Vec<Frame>> {
    let process: &python::Process = reader.value(Key::PythonLayout)?;
    let (mut search, mut code) = (ThreadSearch::zeroed(), CodeObject::zeroed());
    let stack_pointer = thread.stack_pointer();
    search.wanted = RunningThread { id: thread.tid, process: thread.pid, stack_pointer };
    if search.begin(process, reader, 0).is_some() {
        (0..python::MAX_SEARCH_STEPS).try_for_each(|_| search.step(process, reader));
    }
    let frames = Vec::from_iter((0..python::MAX_FRAMES).map_while(|_| {
        let found = search.found.frames.step(&process.layout, reader, &mut code, true)?;
        let detail = format!("instruction {}, entry {}", found.instruction, found.is_entry);
        let mut frame = Frame { detail, ..Frame::default() };
        if found.code != 0 {
            (frame.name, frame.file) = (decode(&code.name), last_part(&decode(&code.file)));
            frame.detail += &format!(", first line {}", code.first_line);
        }
        Some(frame)
    }));
    (search.is_confirmed() && search.found.frames.is_whole()).then_some(frames)
}

fn at_entry(entry: u64) -> Frame {
    let detail = format!("rule {:x}", unwind::tag_of(entry));
    Frame { address: entry & ADDRESS_MASK, detail, ..Frame::default() }
}

fn last_part(path: &str) -> String {
    path.rsplit('/').next().unwrap().into()
}

fn decode(text: &Text) -> String {
    let bytes = &bytemuck::bytes_of(&text.words)[..text.bytes as usize];
    let units = bytes.chunks(text.width.max(1).into());
    let units = units.map(|unit| unit.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte)));
    let characters = units.take_while(|&unit| unit != 0).map(char::from_u32);
    characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}
