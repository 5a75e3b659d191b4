//! The global interpreter lock. A thread that waits for it is blocked on a futex inside it.

use super::Process;
use crate::{Memory, SampleRecord};

/// `PyThreadState.interp`
const INTERPRETER_OF_THREAD: u16 = 16;
/// All futexes of `_gil_runtime_state` are within this many bytes of its start.
const GIL_BYTES: u64 = 208;

/// Where a `_gil_runtime_state` is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gil(u64);

impl Gil {
    /// The GIL of a thread state's interpreter, or of the main interpreter if `state` is zero.
    #[inline(always)]
    pub fn of(process: &Process, memory: &(impl Memory + ?Sized), state: u64) -> Option<Self> {
        let layout = &process.layout;
        if layout.runtime_gil != 0 {
            return Some(Self(process.runtime.wrapping_add(layout.runtime_gil.into())));
        }
        let interpreter = match state {
            // `interpreters.main` follows `interpreters.head`.
            0 => memory.field(process.runtime.wrapping_add(8), layout.first_interpreter)?,
            _ => memory.field(state, INTERPRETER_OF_THREAD)?,
        };
        memory.field(interpreter, layout.interpreter_gil).map(Self)
    }

    /// Whether a futex at `address` is one of the GIL's own.
    #[inline(always)]
    pub fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.0) < GIL_BYTES
    }

    /// [`SampleRecord::AT_GIL`] and [`SampleRecord::HOLDS_GIL`], as they apply to a thread.
    #[inline(always)]
    pub(super) fn flags(
        self,
        process: &Process,
        memory: &(impl Memory + ?Sized),
        state: u64,
        first_argument: u64,
    ) -> u32 {
        // `locked`, an `int`, follows `last_holder`.
        let [holder, locked] =
            memory.field(self.0, process.layout.gil_holder).unwrap_or([0_u64; 2]);
        let is_held = state != 0 && holder == state && locked as u32 == 1;
        (if self.contains(first_argument) { SampleRecord::AT_GIL } else { 0 })
            | (if is_held { SampleRecord::HOLDS_GIL } else { 0 })
    }
}
