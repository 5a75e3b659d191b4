//! Runs the walkers on a recorded thread, through the driver that the eBPF programs use.

use std::collections::HashMap;

use bytemuck::Zeroable;
use profiler_common::runtime::hotspot::FrameSize;
use profiler_common::section::{Sections, UserEntry};
use profiler_common::unwind::{self, ADDRESS_MASK, Cursor, Node, NodeKey, Page, Rule, Tables};
use profiler_common::{
    Arch, Assignment, CodeObject, KernelSettings, Memory, OwnIds, Registers, SampleDraft,
    SampleRecord, Text, WalkHost, Walker, interpreted, runtime,
};
use serde::{Deserialize, Serialize};

use crate::reader::{Key, Reader};

/// The walker that a snapshot is for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordedWalker {
    Native,
    Python,
    Php,
    Ruby,
    V8,
    HotSpot,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    /// The user registers, in the order of [`Registers`].
    pub registers: Vec<u64>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Zero for an interpreted frame.
    pub address: u64,
    /// Empty unless the walker has named a function.
    pub name: String,
    /// The last part of a source file's path, or a Java method's class.
    pub file: String,
    /// All else that the walker says.
    pub detail: String,
}

impl Thread {
    /// The instruction set that the thread is from. It replays on any.
    pub fn arch(&self) -> Arch {
        let is_arm64 = self.registers.len() == Arch::Aarch64.register_count();
        if is_arm64 { Arch::Aarch64 } else { Arch::X86_64 }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.all_registers().stack_pointer(self.arch())
    }

    pub fn instruction_pointer(&self) -> u64 {
        self.all_registers().instruction_pointer(self.arch())
    }

    fn all_registers(&self) -> Registers {
        let mut registers = Registers::zeroed();
        registers.0[..self.registers.len()].copy_from_slice(&self.registers);
        registers
    }
}

impl RecordedWalker {
    /// The leaf is first. There are no frames if the walker has no layout, or refuses the thread.
    pub fn walk(self, thread: &Thread, reader: &Reader<'_>) -> Vec<Frame> {
        let mut host = ReplayHost::new(thread, reader);
        let (walker, key) = match self {
            Self::Native => {
                Cursor::zeroed().add_frames(&mut host);
                let entries = host.sections().get::<UserEntry>();
                return entries.iter().map(|entry| at_entry(entry.0)).collect();
            }
            Self::Python => (Walker::Python, Key::InterpreterLayout),
            Self::Php => (Walker::Php, Key::InterpreterLayout),
            Self::Ruby => (Walker::Ruby, Key::InterpreterLayout),
            Self::V8 => (Walker::V8, Key::V8Layout),
            Self::HotSpot => (Walker::HotSpot, Key::HotSpotLayout),
        };
        let Some(layout) = reader.bytes(key) else { return Vec::new() };
        let assignment = Assignment::new(walker, &layout)
            .expect("the layout's size has changed: run `cargo xtask record-walks`");
        assignment.walk(&mut host, &mut CodeObject::zeroed());
        let mut frames = host.runtime_frames();
        frames.extend(host.interpreted_frames());
        // A Java class is no path.
        for frame in frames.iter_mut().filter(|_| self != Self::HotSpot) {
            frame.file = last_part(&frame.file);
        }
        frames
    }
}

struct ReplayHost<'a> {
    reader: &'a Reader<'a>,
    thread: &'a Thread,
    settings: KernelSettings,
    draft: SampleDraft,
    /// The names by key. No function counts as sent, so the walker reads each frame's names anew.
    code: HashMap<u64, CodeObject>,
}

impl<'a> ReplayHost<'a> {
    fn new(thread: &'a Thread, reader: &'a Reader<'a>) -> Self {
        let settings = KernelSettings {
            arch: thread.arch() as u32,
            interpreter_lines: 1,
            ..Zeroable::zeroed()
        };
        let mut draft = SampleDraft::zeroed();
        draft.record.registers = thread.all_registers();
        draft.record.flags = SampleRecord::HAS_REGISTERS;
        Self { reader, thread, settings, draft, code: HashMap::new() }
    }

    fn sections(&self) -> Sections<'_> {
        Sections(self.draft.section_words())
    }

    fn runtime_frames(&self) -> Vec<Frame> {
        let describe = |found: &runtime::Frame| {
            let mut frame = at_entry(found.entry);
            frame.detail += &format!(", detail {:x}", found.detail);
            if let Some(code) = self.code.get(&found.function) {
                (frame.name, frame.file) = (decode(&code.name), decode(&code.file));
                if code.start_character != 0 {
                    frame.detail += &format!(", starts at {}", code.start_character);
                }
            }
            frame
        };
        self.sections().get().iter().map(describe).collect()
    }

    /// Empty unless the walk is whole.
    fn interpreted_frames(&self) -> Vec<Frame> {
        let describe = |found: &interpreted::Frame| {
            let detail = format!("instruction {}, entry {}", found.instruction, found.is_entry);
            let mut frame = Frame { detail, ..Frame::default() };
            if let Some(code) = self.code.get(&found.code) {
                (frame.name, frame.file) = (decode(&code.name), decode(&code.file));
                frame.detail += &format!(", first line {}", code.first_line);
                if code.kind != 0 || code.owner.bytes != 0 {
                    frame.detail += &format!(", kind {} of {}", code.kind, decode(&code.owner));
                }
            }
            frame
        };
        let is_whole =
            self.sections().get::<interpreted::Walked>().iter().any(|it| it.reached_end != 0);
        self.sections().get().iter().filter(|_| is_whole).map(describe).collect()
    }
}

impl WalkHost for ReplayHost<'_> {
    type CodeBuffer = CodeObject;

    fn settings(&self) -> &KernelSettings {
        &self.settings
    }

    fn draft(&self) -> &SampleDraft {
        &self.draft
    }

    fn draft_mut(&mut self) -> &mut SampleDraft {
        &mut self.draft
    }

    fn own_ids(&self, _: [u64; 2]) -> Option<OwnIds> {
        Some(OwnIds { pid: self.thread.pid, tid: self.thread.tid })
    }

    fn send_code(&mut self, code: &mut CodeObject) -> Option<()> {
        self.code.insert(code.key, *code);
        Some(())
    }

    fn frame_bytes(&self, instruction: FrameSize) -> Option<u64> {
        FrameSize(*self.reader.value(Key::FrameSize(instruction.slot()))?).bytes_for(instruction)
    }
}

impl Memory for ReplayHost<'_> {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.reader.read_into(address, buffer)
    }
}

impl Tables for ReplayHost<'_> {
    fn page(&self, number: u32) -> Option<&Page> {
        self.reader.value(Key::Page(number))
    }

    fn node(&self, key: NodeKey) -> Option<&Node> {
        self.reader.value(Key::Node(key))
    }

    fn rule(&self, number: u16) -> Option<&Rule> {
        self.reader.value(Key::Rule(number))
    }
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
