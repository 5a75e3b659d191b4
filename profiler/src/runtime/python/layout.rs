//! Where each version keeps what the walker reads. x86-64 and arm64 agree.

use std::fmt;

use profiler_common::python::Layout;

use super::debug_offsets::DebugOffsets;

/// `PY_VERSION_HEX`, and the kind of build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    hex: u32,
    is_free_threaded: bool,
}

const RELEASE_CANDIDATE: u32 = 0xc;

impl Version {
    /// `exported` reads `Py_Version`, which came with 3.11.
    pub fn of(runtime: &[u8], exported: impl FnOnce() -> Option<u32>) -> Option<Self> {
        match DebugOffsets::at(runtime) {
            Some(offsets) => {
                Some(Self { hex: offsets.version, is_free_threaded: offsets.is_free_threaded })
            }
            None => exported().map(|hex| Self { hex, is_free_threaded: false }),
        }
    }

    pub fn minor(self) -> u8 {
        self.hex.to_be_bytes()[1]
    }

    /// None for a version that we do not know. Structures still change before a release candidate.
    pub fn layout(self, runtime: &[u8]) -> Option<Layout> {
        match self.hex.to_be_bytes() {
            [.., level] if u32::from(level >> 4) < RELEASE_CANDIDATE => None,
            [3, 11, ..] => Some(PYTHON_3_11),
            [3, 12, ..] => Some(PYTHON_3_12),
            [3, 13, ..] if self.is_free_threaded => None,
            [3, minor @ 13..=15, ..] => self.declared(minor, &DebugOffsets::at(runtime)?),
            _ => None,
        }
    }

    fn declared(self, minor: u8, offsets: &DebugOffsets<'_>) -> Option<Layout> {
        let offset = |structure, field| offsets.get(structure, field);
        let ascii_data = offset("unicode_object", "asciiobject_size")?;
        let layout = Layout {
            first_interpreter: offset("runtime_state", "interpreters_head")?,
            next_interpreter: offset("interpreter_state", "next")?,
            first_thread: offset("interpreter_state", "threads_head")?,
            next_thread: offset("thread_state", "next")?,
            current_frame: offset("thread_state", "current_frame")?,
            thread_id: offset("thread_state", "native_thread_id")?,
            pthread: offset("thread_state", "thread_id")?,
            previous_frame: offset("interpreter_frame", "previous")?,
            frame_code: offset("interpreter_frame", "executable")?,
            frame_instruction: offset("interpreter_frame", "instr_ptr")?,
            frame_owner: offset("interpreter_frame", "owner")?,
            has_base_frame: (minor >= 15).into(),
            code_file: offset("code_object", "filename")?,
            code_name: offset("code_object", "qualname")?,
            code_line_table: offset("code_object", "linetable")?,
            code_first_line: offset("code_object", "firstlineno")?,
            code_bytecode: offset("code_object", "co_code_adaptive")?,
            object_size: offset("bytes_object", "ob_size")?,
            bytes_data: offset("bytes_object", "ob_sval")?,
            text_state: offset("unicode_object", "state")?,
            interpreter_gil: offset("interpreter_state", "ceval_gil")?,
            gil_holder: offset("interpreter_state", "gil_runtime_state_holder")?
                .checked_sub(offset("interpreter_state", "gil_runtime_state")?)?,
            text_kind_bit: 2,
            ascii_data,
            unicode_data: ascii_data.checked_add(16)?,
            ..Layout::default()
        };
        if !self.is_free_threaded {
            return Some(layout);
        }
        Some(Layout {
            frame_bytecode_index: offset("interpreter_frame", "tlbc_index")?,
            code_bytecode: offset("code_object", "co_tlbc")?,
            text_kind_bit: 8,
            ..layout
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch, release] = self.hex.to_be_bytes();
        write!(out, "{major}.{minor}.{patch}")?;
        match release >> 4 {
            0xa => write!(out, "a{}", release & 0xf)?,
            0xb => write!(out, "b{}", release & 0xf)?,
            0xc => write!(out, "rc{}", release & 0xf)?,
            _ => {}
        }
        out.write_str(if self.is_free_threaded { "t" } else { "" })
    }
}

const PYTHON_3_11: Layout = Layout {
    first_interpreter: 40,
    next_interpreter: 0,
    first_thread: 16,
    next_thread: 8,
    thread_id: 160,
    pthread: 152,
    c_frame: 56,
    outer_c_frame: 16,
    current_frame: 8,
    previous_frame: 48,
    frame_code: 32,
    frame_instruction: 56,
    frame_owner: 69,
    frame_is_entry: 68,
    frame_bytecode_index: 0,
    has_base_frame: 0,
    code_name: 128,
    code_file: 112,
    code_first_line: 72,
    code_line_table: 136,
    code_bytecode: 184,
    object_size: 16,
    bytes_data: 32,
    text_state: 32,
    text_kind_bit: 2,
    ascii_data: 48,
    unicode_data: 72,
    runtime_gil: 360,
    interpreter_gil: 0,
    gil_holder: 8,
    padding: [0; _],
};

const PYTHON_3_12: Layout = Layout {
    first_thread: 72,
    thread_id: 144,
    pthread: 136,
    outer_c_frame: 8,
    current_frame: 0,
    previous_frame: 8,
    frame_code: 0,
    frame_owner: 70,
    frame_is_entry: 0,
    code_first_line: 68,
    code_bytecode: 192,
    ascii_data: 40,
    unicode_data: 56,
    runtime_gil: 0,
    interpreter_gil: 384,
    ..PYTHON_3_11
};
