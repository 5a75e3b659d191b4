//! Walks the copy of a parked goroutine's stack by the function table's frame sizes, as Go itself does.
//!
//! Frame pointers would not do: a goroutine can be preempted in a function that has linked no frame.

use foldhash::HashMap;
use profiler_common::Arch;
use profiler_common::unwind::MAX_FRAMES;

use super::reasons::Waiter;
use super::record::{MAX_TOP_GAP, Record};
use crate::address::{ElfAddress, RuntimeAddress, StackEntry};
use crate::profile::Marker;
use crate::runtime::go::table::GoTable;
use crate::stack::Step;

/// Past this many cached addresses, all are looked up anew.
const MAX_CACHED: usize = 1 << 15;
/// On arm64 a signal handler that injects a call saves the link register in a frame of this size.
const INJECTED_FRAME_BYTES: u64 = 16;

/// The walker of one process.
pub struct Traceback {
    arch: Arch,
    load_bias: u64,
    sites: HashMap<u64, Option<CallSite>>,
    waiters: HashMap<StackEntry, Option<Waiter>>,
}

#[derive(Clone, Copy)]
struct CallSite {
    frame_bytes: u32,
    is_first_instruction: bool,
    kind: FunctionKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FunctionKind {
    Ordinary,
    /// Every goroutine seems to have been called by this function.
    Start,
    /// A signal handler has made it seem that the interrupted instruction called this function.
    Injected,
    /// C has called back into Go. The C frames are on a thread's stack.
    Callback,
    /// The function never runs, and only stands for the call that has left the stack.
    StandIn,
    /// The frame's size is not known.
    SwitchesStacks,
}

impl Traceback {
    pub fn new(arch: Arch, load_bias: u64) -> Self {
        Self { arch, load_bias, sites: HashMap::default(), waiters: HashMap::default() }
    }

    /// `stack` is a copy from the stack pointer up, which may stop short of the top. Innermost first.
    pub fn walk(&mut self, table: &GoTable, record: &Record, stack: &[u8]) -> Vec<Step> {
        let mut steps = Vec::new();
        let ending = self.push_steps(table, record, stack, &mut steps);
        steps.extend(ending.err().map(Step::Marker));
        steps
    }

    pub fn waiter(&mut self, table: &GoTable, steps: &[Step]) -> Waiter {
        let of_entry = |entry: StackEntry| {
            *self.waiters.entry(entry).or_insert_with(|| {
                let at = ElfAddress(entry.instruction().0.wrapping_sub(self.load_bias));
                match table.function_at(at).and_then(|function| function.frames(at)) {
                    Some(frames) => {
                        frames.iter().rev().find_map(|it| Waiter::of_function(&it.name))
                    }
                    None => Some(Waiter::Other),
                }
            })
        };
        steps.iter().map_while(Step::entry).find_map(of_entry).unwrap_or(Waiter::Other)
    }

    /// About how much memory the caches take.
    pub fn bytes(&self) -> usize {
        32 * (self.sites.capacity() + self.waiters.capacity())
    }

    /// Fails with the marker for the frames that are missing.
    fn push_steps(
        &mut self,
        table: &GoTable,
        record: &Record,
        stack: &[u8],
        steps: &mut Vec<Step>,
    ) -> Result<(), Marker> {
        let used_bytes = record.stack.end.saturating_sub(record.stack_pointer);
        let word_at = |offset: u64| {
            let word = stack.get(offset as usize..).and_then(<[u8]>::first_chunk);
            let lack = if offset < used_bytes { Marker::TooDeep } else { Marker::Unverified };
            word.map(|&word| u64::from_le_bytes(word)).ok_or(lack)
        };
        let (mut address, mut offset) = (record.instruction_pointer, 0);
        let (mut is_interrupted, mut links) = (false, record.link_candidates);
        for depth in 0..MAX_FRAMES {
            let site = self.site(table, address).ok_or(Marker::Unverified)?;
            // A goroutine that has not started is at its function's first instruction.
            let entry = if is_interrupted || (depth == 0 && site.is_first_instruction) {
                StackEntry::InstructionPointer(RuntimeAddress(address))
            } else {
                StackEntry::ReturnAddress(RuntimeAddress(address))
            };
            if site.kind != FunctionKind::StandIn {
                steps.push(Step::Frame { entry, blame: None });
            }
            match site.kind {
                FunctionKind::Start if used_bytes.abs_diff(offset) <= MAX_TOP_GAP => return Ok(()),
                FunctionKind::Start | FunctionKind::SwitchesStacks => {
                    return Err(Marker::Unverified);
                }
                FunctionKind::Callback => steps.push(Step::Marker(Marker::CallerMissing)),
                _ => {}
            }
            let (size, live_links) = (u64::from(site.frame_bytes), std::mem::take(&mut links));
            (address, offset) = match self.arch {
                Arch::X86_64 => (word_at(offset + size)?, offset + size + 8),
                Arch::Aarch64 if size > 0 => (word_at(offset)?, offset + size),
                Arch::Aarch64 => {
                    let link = live_links.into_iter().find(|&it| self.site(table, it).is_some());
                    (link.ok_or(Marker::Unverified)?, offset)
                }
            };
            is_interrupted = site.kind == FunctionKind::Injected;
            if is_interrupted && self.arch == Arch::Aarch64 {
                (links, offset) = ([word_at(offset)?; 2], offset + INJECTED_FRAME_BYTES);
            }
        }
        Err(Marker::TooDeep)
    }

    /// None outside the file's Go code, as in a plugin.
    fn site(&mut self, table: &GoTable, address: u64) -> Option<CallSite> {
        if self.sites.len() + self.waiters.len() > MAX_CACHED {
            self.sites.clear();
            self.waiters.clear();
        }
        let at = ElfAddress(address.wrapping_sub(self.load_bias));
        *self.sites.entry(address).or_insert_with(|| {
            let function = table.function_at(at)?;
            let kind = match function.name().as_deref() {
                Some("runtime.goexit") => FunctionKind::Start,
                Some("runtime.asyncPreempt" | "runtime.sigpanic" | "runtime.debugCallV2") => {
                    FunctionKind::Injected
                }
                Some("runtime.cgocallback") => FunctionKind::Callback,
                Some("runtime.systemstack_switch") => FunctionKind::StandIn,
                _ if function.writes_stack_pointer => FunctionKind::SwitchesStacks,
                _ => FunctionKind::Ordinary,
            };
            let is_first_instruction = at == function.range.start;
            Some(CallSite { frame_bytes: function.stack_size(at)?, is_first_instruction, kind })
        })
    }
}
