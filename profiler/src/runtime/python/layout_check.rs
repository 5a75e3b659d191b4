//! Checks a layout against the interpreter itself. A version number does not prove it: a debug
//! build, a fork of CPython or a patch release can move a member.

use std::ffi::CStr;

use profiler_common::Memory;
use profiler_common::python::{Layout, Process, REFERENCE_TAG};

use crate::address::ElfAddress;
use crate::binary::{Elf, SymbolKind};

/// From the end of an object's header: `tp_name`, `tp_basicsize` and `tp_members` of a type.
const TYPE_NAME: u16 = 8;
const TYPE_SIZE: u16 = 16;
const TYPE_MEMBERS: u16 = 224;
/// A generator's members between its header and its frame. 3.11 also has its code there.
const GENERATOR_BYTES: u16 = 56;
const MAX_MEMBERS: u64 = 64;
/// `PID_MAX_LIMIT`
const MAX_THREAD_ID: u64 = 1 << 22;
/// The process runs meanwhile, so only a fault that every reading shows is one of the layout.
const READINGS: usize = 16;
const FRAMES_CHECKED: usize = 8;
const THREADS_CHECKED: usize = 64;

/// The interpreter's file, before it is loaded.
struct FileMemory<'a>(&'a Elf);

impl Memory for FileMemory<'_> {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let end = address.checked_add(buffer.len() as u64)?;
        self.0.bytes(ElfAddress(address)..ElfAddress(end)).read_into(0, buffer)
    }
}

/// Where a file has the types of the objects that the walker reads.
#[derive(Clone, Copy, Default)]
pub struct Types {
    pub code: Option<ElfAddress>,
    bytes: Option<ElfAddress>,
    text: Option<ElfAddress>,
    generator: Option<ElfAddress>,
}

impl Types {
    pub fn of(elf: &Elf) -> Self {
        const NAMES: [&str; 4] = ["PyCode_Type", "PyBytes_Type", "PyUnicode_Type", "PyGen_Type"];
        let mut found = elf.find_by_prefix(SymbolKind::ExportedVariables, &NAMES);
        // The full table takes far longer to search, and only a program that embeds Python needs it.
        if found.len() < NAMES.len() {
            found.extend(elf.find_by_prefix(SymbolKind::Variables, &NAMES));
        }
        let [code, bytes, text, generator] =
            NAMES.map(|name| Some(found.iter().find(|symbol| symbol.name == name)?.range.start));
        Self { code, bytes, text, generator }
    }
}

/// Whether the file's own types have the sizes and the members that `layout` implies.
pub fn fits_file(layout: &Layout, types: Types, elf: &Elf) -> bool {
    let file = FileMemory(elf);
    // lld leaves pointers zero in the file, so there only a process shows the members.
    let code_type = types.code.map(|it| it.0).filter(|&it| is_code_type(layout, it, &file));
    if code_type.and_then(|it| code_members_fit(layout, it, &file)) == Some(false) {
        return false;
    }
    let [header, bytecode, bytes, text, owner] = [
        layout.object_size,
        layout.code_bytecode,
        layout.bytes_data,
        layout.unicode_data,
        layout.frame_owner,
    ]
    .map(u64::from);
    let word_if = |offset: u16| if offset == 0 { 0 } else { 8 };
    let frame = (owner + 1).next_multiple_of(8);
    let generator = header + u64::from(GENERATOR_BYTES) + word_if(layout.frame_is_entry) + frame;
    let sizes = [
        (types.code, bytecode + word_if(layout.frame_bytecode_index)),
        (types.bytes, bytes + 1),
        (types.text, text + 8),
        (types.generator, generator),
    ];
    sizes.into_iter().all(|(of_type, size)| {
        of_type.is_none_or(|it| file.field(it.0.wrapping_add(header), TYPE_SIZE) == Some(size))
    })
}

/// Whether a running process agrees with its layout. None if it has ended, or runs no code yet.
pub fn fits_process(process: &Process, code_type: u64, memory: &impl Memory) -> Option<bool> {
    let is_alive = || is_code_type(&process.layout, code_type, memory);
    is_alive().then_some(())?;
    if !code_members_fit(&process.layout, code_type, memory)? {
        return Some(false);
    }
    for _ in 0..READINGS {
        if first_thread_fits(process, memory)? {
            return Some(true);
        }
    }
    is_alive().then_some(false)
}

fn is_code_type(layout: &Layout, of_type: u64, memory: &impl Memory) -> bool {
    let name = memory.field(of_type.wrapping_add(TYPE_NAME.into()), layout.object_size);
    name.and_then(|name| memory.read(name)) == Some(*b"code\0")
}

/// The type of code objects lists its members, each in a `PyMemberDef` with its offset.
fn code_members_fit(layout: &Layout, code_type: u64, memory: &impl Memory) -> Option<bool> {
    let table: u64 =
        memory.field(code_type.wrapping_add(TYPE_MEMBERS.into()), layout.object_size)?;
    let wanted = [
        (c"co_qualname", layout.code_name),
        (c"co_filename", layout.code_file),
        (c"co_firstlineno", layout.code_first_line),
        (c"co_linetable", layout.code_line_table),
    ];
    let mut matches = 0;
    for index in 0..MAX_MEMBERS {
        let [name, _, offset, ..]: [u64; 5] = memory.read(table.wrapping_add(40 * index))?;
        if name == 0 {
            break;
        }
        let name: [u8; 16] = memory.read(name)?;
        let member = CStr::from_bytes_until_nul(&name).ok().zip(u16::try_from(offset).ok());
        matches += usize::from(member.is_some_and(|member| wanted.contains(&member)));
    }
    Some(matches == wanted.len())
}

/// Follows the walker's path from the runtime to a code object. None if no thread has a frame.
fn first_thread_fits(process: &Process, memory: &impl Memory) -> Option<bool> {
    /// `PyThreadState.interp`
    const INTERPRETER: u16 = 16;
    let layout = &process.layout;
    let interpreter = process.interpreters(memory).next()?;
    let fits = |state: u64| {
        let id: u64 = memory.field(state, layout.thread_id).unwrap_or(u64::MAX);
        if memory.field(state, INTERPRETER) != Some(interpreter) || id > MAX_THREAD_ID {
            return Some(false);
        }
        let holder =
            if layout.c_frame == 0 { state } else { memory.field(state, layout.c_frame)? };
        let frames = std::iter::successors(memory.field(holder, layout.current_frame), |&frame| {
            memory.field::<u64>(frame, layout.previous_frame)
        });
        let frames = Vec::from_iter(frames.take_while(|&it| it != 0).take(FRAMES_CHECKED));
        let runs_code = |&frame: &u64| {
            let code = memory.field::<u64>(frame, layout.frame_code).unwrap_or(0) & !REFERENCE_TAG;
            // `ob_type` is the last word of the header.
            let of_type = memory.field(code.wrapping_sub(8), layout.object_size);
            of_type.is_some_and(|of_type| is_code_type(layout, of_type, memory))
        };
        // A base frame and an evaluation's own frame run no code.
        let has_code = frames.iter().any(runs_code);
        (has_code || frames.len() > 2).then_some(has_code)
    };
    process.thread_states(memory, interpreter).take(THREADS_CHECKED).find_map(fits)
}
