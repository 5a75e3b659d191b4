//! The start of a process's command line, as it is at the time of a sample.
//!
//! A server sets its title by writing over its arguments, of which the kernel tells nobody.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::Memory;
use crate::sample::SMALLEST_PAGE;

/// How much of a command line a sample carries.
pub const TITLE_BYTES: usize = 256;

/// The way from a task to its arguments, in bytes.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TitleOffsets {
    /// `task_struct.mm`. Zero if samples carry no title.
    pub memory: u32,
    /// `mm_struct.arg_start`
    pub start: u32,
    /// `mm_struct.arg_end`
    pub end: u32,
}

/// The memory at the start of a process's arguments.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct RawTitle {
    /// The size of the arguments that the program was started with.
    pub arguments_len: u32,
    /// How much of `bytes` was readable.
    pub read_len: u32,
    /// Past the arguments, this is the start of the environment.
    pub bytes: [u8; TITLE_BYTES],
}

/// What a [`RawTitle`] shows of `/proc/PID/cmdline`.
pub enum Shown<'a> {
    /// All of the file.
    Whole(&'a [u8]),
    /// Only its first bytes.
    Start(&'a [u8]),
}

impl RawTitle {
    /// Copies from the arguments that lie between these addresses.
    #[inline(always)]
    pub fn fill(&mut self, start: u64, end: u64, memory: &impl Memory) -> Option<()> {
        // The end is zero during an exec.
        self.arguments_len = end.checked_sub(start).filter(|&length| length > 0)? as u32;
        self.read_len = TITLE_BYTES as u32;
        if memory.read_into(start, &mut self.bytes).is_some() {
            return Some(());
        }
        // A read is all or nothing, and the stack may end with this page.
        let length = black_box(SMALLEST_PAGE - start % SMALLEST_PAGE) as usize % TITLE_BYTES;
        self.read_len = length as u32;
        memory.read_into(start, &mut self.bytes[..length]).filter(|()| length > 0)
    }

    /// Follows `get_mm_cmdline` in `fs/proc/base.c`: a title that has overwritten the arguments' last
    /// zero goes on to the next one.
    pub fn shown(&self) -> Shown<'_> {
        let read = self.bytes.get(..self.read_len as usize).unwrap_or(&self.bytes);
        match read.get(..self.arguments_len as usize) {
            None => Shown::Start(read),
            Some(arguments @ ([] | [.., 0])) => Shown::Whole(arguments),
            Some(_) => match read.iter().position(|&byte| byte == 0) {
                Some(end) => Shown::Whole(&read[..end]),
                None => Shown::Start(read),
            },
        }
    }
}
