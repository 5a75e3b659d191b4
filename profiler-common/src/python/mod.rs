//! Walks the interpreter frames of a CPython thread.

mod code;
mod driver;
mod frames;
mod gil;
mod thread;

use bytemuck::{Pod, Zeroable};

pub use self::driver::PythonWalker;
pub use self::frames::{Position, REFERENCE_TAG};
pub use self::gil::Gil;
use crate::Memory;

/// The most interpreters and thread states that are listed in one process.
const MAX_LISTED_STATES: usize = 1 << 16;

/// A process that has an interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// Where `_PyRuntime` is.
    pub runtime: u64,
    /// The device and inode of the process's PID namespace, by which CPython numbers its threads.
    pub pid_namespace: [u64; 2],
    /// The shape of CPython's structures.
    pub layout: Layout,
}

impl Process {
    /// The addresses of the process's interpreters. A corrupt list may never end.
    pub fn interpreters(&self, memory: &impl Memory) -> impl Iterator<Item = u64> {
        list(
            memory,
            memory.field(self.runtime, self.layout.first_interpreter),
            self.layout.next_interpreter,
        )
    }

    /// The addresses of the thread states of one interpreter.
    pub fn thread_states(
        &self,
        memory: &impl Memory,
        interpreter: u64,
    ) -> impl Iterator<Item = u64> {
        list(memory, memory.field(interpreter, self.layout.first_thread), self.layout.next_thread)
    }

    /// The address of each thread state, after the id of the thread that has made it.
    pub(crate) fn states_by_thread(
        &self,
        memory: &impl Memory,
    ) -> impl Iterator<Item = (u64, u64)> {
        let interpreters = self.interpreters(memory).take(MAX_LISTED_STATES);
        let states = interpreters.flat_map(|it| self.thread_states(memory, it));
        let with_id = |state| Some((memory.field(state, self.layout.thread_id)?, state));
        states.take(MAX_LISTED_STATES).filter_map(with_id)
    }
}

fn list(memory: &impl Memory, first: Option<u64>, next: u16) -> impl Iterator<Item = u64> {
    core::iter::successors(first, move |&node| memory.field(node, next))
        .take_while(|&node| node != 0)
}

/// Where the members of CPython's structures are. Zero where a member is optional means it is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `_PyRuntimeState.interpreters.head`
    pub first_interpreter: u16,
    /// `PyInterpreterState.next`
    pub next_interpreter: u16,
    /// `PyInterpreterState.threads.head`
    pub first_thread: u16,
    /// `PyThreadState.next`
    pub next_thread: u16,
    /// `PyThreadState.native_thread_id`
    pub thread_id: u16,
    /// `PyThreadState.thread_id`, which is a `pthread_t`.
    pub pthread: u16,
    /// `PyThreadState.cframe`, before 3.13.
    pub c_frame: u16,
    /// `_PyCFrame.previous`, before 3.13.
    pub outer_c_frame: u16,
    /// `current_frame`, in the C frame if there is one and else in the thread state.
    pub current_frame: u16,
    /// `_PyInterpreterFrame.previous`
    pub previous_frame: u16,
    /// `_PyInterpreterFrame.f_executable`
    pub frame_code: u16,
    /// `_PyInterpreterFrame.instr_ptr`
    pub frame_instruction: u16,
    /// `_PyInterpreterFrame.owner`
    pub frame_owner: u16,
    /// `_PyInterpreterFrame.is_entry`, in 3.11.
    pub frame_is_entry: u16,
    /// `_PyInterpreterFrame.tlbc_index`, in a free-threaded build.
    pub frame_bytecode_index: u16,
    /// Non-zero if each thread's frames rest on one that no evaluation has pushed, from 3.15.
    pub has_base_frame: u16,
    /// `PyCodeObject.co_qualname`
    pub code_name: u16,
    /// `PyCodeObject.co_filename`
    pub code_file: u16,
    /// `PyCodeObject.co_firstlineno`
    pub code_first_line: u16,
    /// `PyCodeObject.co_linetable`
    pub code_line_table: u16,
    /// `PyCodeObject.co_code_adaptive`, or `co_tlbc` in a free-threaded build.
    pub code_bytecode: u16,
    /// `ob_size` of `bytes`, which is also where a `str` has its length.
    pub object_size: u16,
    /// `PyBytesObject.ob_sval`
    pub bytes_data: u16,
    /// `PyASCIIObject.state`
    pub text_state: u16,
    /// The lowest bit of `state.kind`.
    pub text_kind_bit: u16,
    /// The size of `PyASCIIObject`.
    pub ascii_data: u16,
    /// The size of `PyCompactUnicodeObject`.
    pub unicode_data: u16,
    /// `_PyRuntimeState.ceval.gil`, in 3.11.
    pub runtime_gil: u16,
    /// `PyInterpreterState.ceval.gil`, a pointer, from 3.12.
    pub interpreter_gil: u16,
    /// `_gil_runtime_state.last_holder`
    pub gil_holder: u16,
    /// Fills up the last word.
    pub padding: [u16; 2],
}
