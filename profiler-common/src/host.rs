//! What a walker needs from the place where it runs: the kernel, the agent or a test.

use core::borrow::BorrowMut;

use crate::runtime::hotspot::FrameSize;
use crate::runtime::{Frame, FramePlace};
use crate::unwind::Tables;
use crate::{CodeObject, KernelSettings, Memory, SampleDraft};

/// A thread's ids, as its own PID namespace numbers them.
#[derive(Clone, Copy)]
pub struct OwnIds {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
}

/// One sampled thread, with its process's memory and unwind tables, and the draft of its sample.
///
/// The methods that have defaults only save work or add detail, so a host may do without them.
pub trait WalkHost: Memory + Tables {
    /// Where a walker describes a function. The kernel keeps room for the line table after it.
    type CodeBuffer: BorrowMut<CodeObject>;

    /// The constants of this run.
    fn settings(&self) -> &KernelSettings;

    /// The sample so far.
    fn draft(&self) -> &SampleDraft;

    /// The sample so far, to add to it.
    fn draft_mut(&mut self) -> &mut SampleDraft;

    /// None unless the thread is in the PID namespace with this device and inode.
    fn own_ids(&self, pid_namespace: [u64; 2]) -> Option<OwnIds>;

    /// Gets a function's names to the agent, ahead of the sample. None if there is no room.
    fn send_code(&mut self, code: &mut Self::CodeBuffer) -> Option<()>;

    /// The key under which the function with this identity was sent, so that it need not be read.
    fn sent_key(&self, _identity: u64) -> Option<u64> {
        None
    }

    /// Notes an answer for [`Self::sent_key`].
    fn set_sent_key(&mut self, _identity: u64, _key: u64) {}

    /// Where the runtime's record of this thread was found last time, or zero. The walker checks it.
    fn thread_hint(&self) -> u64 {
        0
    }

    /// Notes an answer for [`Self::thread_hint`].
    fn set_thread_hint(&mut self, _hint: u64) {}

    /// Tells the agent at once about a frame in compiled code, unless its place is known.
    fn report_place(&mut self, _frame: &Frame, _place: FramePlace) {}

    /// The size that the agent has found a frame to have at that instruction, if it is unusual.
    fn frame_bytes(&self, _instruction: FrameSize) -> Option<u64> {
        None
    }

    /// Whether some thread of the process wants its main interpreter's lock right now.
    fn has_gil_waiter(&self) -> bool {
        false
    }
}
