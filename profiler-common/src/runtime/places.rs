//! How the kernel tells the agent about a place in compiled code, and when it does so again.

use bytemuck::{Pod, Zeroable};

use super::frame::Frame;
use super::hotspot::FrameSize;
use crate::Memory;

/// Where in compiled code a frame is.
#[derive(Clone, Copy)]
pub struct FramePlace {
    /// A hash of the function, the address and the instructions there.
    pub hash: u64,
    /// See [`NewPlace::is_interrupted`].
    pub is_interrupted: u64,
}

/// A ring buffer record: a frame in compiled code, at a place that the kernel has not seen lately.
///
/// The record wakes the agent, which reads the inlined calls there while the code still exists.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct NewPlace {
    /// See [`SeenPlace::hash`].
    pub hash: u64,
    /// The sample's time.
    pub time_ns: u64,
    /// The frame, as it is in the sample.
    pub frame: Frame,
    /// Non-zero if the frame was interrupted, and so may be at any instruction.
    pub is_interrupted: u64,
    /// See [`SampleRecord::caller_on_entry`](crate::SampleRecord::caller_on_entry).
    pub caller_on_entry: u64,
    /// The process, as the agent's PID namespace sees it.
    pub pid: u32,
    /// The thread, numbered in the same way.
    pub tid: u32,
}

/// What the agent tells the kernel about a [`NewPlace`], once it has read the code there.
#[derive(Clone, Copy)]
pub enum Reply {
    /// The true size of the frame, for which the walker has assumed another.
    FrameSize(FrameSize),
    /// How to notice that other code has come to be there, so that the place is reported again.
    Watch(Watch),
}

/// A place that has been reported. A collision, or a race of two CPUs, only reports one again.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SeenPlace {
    /// A hash of the process, the function, the address and the instructions there.
    pub hash: u64,
    /// Zeros until the agent has read the place.
    pub watch: Watch,
}

impl SeenPlace {
    /// The size of the map.
    pub const SLOTS: u32 = 16_384;

    /// Where the map has the place with that hash.
    #[inline(always)]
    pub fn slot(hash: u64) -> u32 {
        (hash ^ hash >> 32) as u32 % Self::SLOTS
    }
}

/// The way to a compilation's id. V8 may compile other calls to the very same instructions.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Watch {
    /// The address of a pointer, or zero if there is nothing to watch.
    pub start: u64,
    /// The offsets from that pointer to a second one, and from the second to the id.
    pub offsets: [u16; 2],
    /// The id that the agent has found.
    pub id: u32,
}

impl Watch {
    /// The id that is there now.
    #[inline(always)]
    pub fn read(&self, memory: &(impl Memory + ?Sized)) -> Option<u32> {
        let [to_second, to_id] = self.offsets;
        memory.field(memory.field(memory.read(self.start)?, to_second)?, to_id)
    }
}
