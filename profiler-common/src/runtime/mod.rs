//! Walks a stack on which V8 or HotSpot keeps its frames among the native ones. x86-64 only.
//!
//! Native frames are left to the [`Cursor`]. Each of the runtime's own is named during the sample,
//! so nothing that the runtime moves or frees later can change its name.

mod frame;
pub mod hotspot;
mod places;
pub mod v8;

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use self::frame::{Current, Next};
pub use self::frame::{Frame, SentFunctions};
pub use self::places::{NewPlace, Reply, SeenPlace, Watch};
use crate::code_object::mix;
use crate::unwind::{Cursor, Rule, Tables};
use crate::{Arch, CodeObject, Memory, Registers, SampleRecord};

/// Each has a program of its own, so that the kernel only verifies what is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// Node's engine.
    V8,
    /// The JVM.
    HotSpot,
}

impl Runtime {
    /// What a sample says about a walk of this runtime.
    #[inline(always)]
    pub fn flags(self) -> u32 {
        let frameless = if self == Self::HotSpot { SampleRecord::FRAMELESS_JIT } else { 0 };
        SampleRecord::TAGGED | SampleRecord::RUNTIME_FRAMES | frameless
    }
}

/// A process that has one of these runtimes. The other's part is all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// V8's part.
    pub v8: v8::Layout,
    /// HotSpot's part.
    pub hotspot: hotspot::Layout,
}

impl Process {
    /// The one that it has.
    #[inline(always)]
    pub fn runtime(&self) -> Runtime {
        if self.hotspot.code_heaps == 0 { Runtime::V8 } else { Runtime::HotSpot }
    }
}

/// A position in the stack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Walk {
    /// The native walker, which is at the frame that is next.
    pub cursor: Cursor,
    /// That frame's entry, or zero at the end.
    entry: u64,
    current: Current,
    v8: v8::Walk,
    hotspot: hotspot::Walk,
}

impl Walk {
    /// Starts at the leaf.
    #[inline(always)]
    pub fn begin(
        &mut self,
        (runtime, process): (Runtime, &Process),
        registers: &Registers,
        tables: &impl Tables,
        memory: &(impl Memory + ?Sized),
    ) {
        self.entry = self.cursor.begin(Arch::X86_64, registers, tables).unwrap_or(0);
        self.v8.begin();
        if runtime == Runtime::HotSpot {
            self.hotspot.begin(&process.hotspot, memory);
        }
    }

    /// The next frame. Unless its function has been `sent`, `code` then describes that.
    #[inline(always)]
    pub fn step(
        &mut self,
        (runtime, process): (Runtime, &Process),
        (registers, tables): (&Registers, &impl Tables),
        memory: &(impl Memory + ?Sized),
        (code, sent): (&mut CodeObject, &impl SentFunctions),
    ) -> Option<&Frame> {
        let Self { cursor, entry, current, v8, hotspot } = self;
        current.begin(Some(*entry).filter(|&entry| entry != 0)?, cursor);
        if runtime == Runtime::HotSpot {
            hotspot.examine(&process.hotspot, registers, memory, current, (code, sent));
        } else if current.is_interrupted != 0 {
            v8.examine_leaf(&process.v8, registers, memory, current);
        }
        // The verifier need not remember how that was decided.
        let next = match black_box(&mut *current).next {
            Next::INVALID => return None,
            Next::UNKNOWN => None,
            Next::FOUND => cursor.jump(&current.caller, Rule::of_kind(Rule::RUNTIME)),
            Next::ON_ENTRY => cursor.jump(&current.caller, Rule::on_entry(Arch::X86_64)),
            _ if runtime == Runtime::V8 => {
                cursor.step(Arch::X86_64, registers, tables, &v8.enter(memory, &current.at))
            }
            _ => cursor.step(Arch::X86_64, registers, tables, memory),
        };
        *entry = next.unwrap_or(0);
        if runtime == Runtime::V8 {
            // Frameless callees have the same frame pointer. The frame is that of the last of them.
            let is_left =
                *entry == 0 || cursor.position().frame_pointer != current.at.frame_pointer;
            v8.name(&process.v8, memory, (black_box(&mut *current), is_left), (code, sent));
        }
        Some(&current.frame)
    }

    /// After the last step: whether the runtime's own records have failed to give a caller.
    #[inline(always)]
    pub fn is_lost(&self) -> bool {
        matches!(self.current.next, Next::UNKNOWN | Next::INVALID)
    }

    /// The identity of the last frame's function, or zero if it has none.
    #[inline(always)]
    pub fn identity(&self) -> u64 {
        self.current.identity
    }

    /// A hash of the last frame's place in compiled code. None if the frame can have no inlined calls.
    #[inline(always)]
    pub fn place(&self, runtime: Runtime, time_ns: u64) -> Option<u64> {
        let Current { frame, identity, is_deoptimized, .. } = &self.current;
        let is_compiled = match runtime {
            Runtime::V8 => {
                let v8::Detail { own, .. } = bytemuck::cast(frame.detail);
                frame.function != 0 && !own.is_unoptimized()
            }
            Runtime::HotSpot => {
                // The name of a stub is read in the same way.
                let detail = hotspot::Detail::of(frame.detail);
                frame.function != 0
                    && matches!(detail, hotspot::Detail::Compiled { .. } | hotspot::Detail::Stub)
            }
        };
        // Only a look right after the sample tells whose exit it is, so that place is always new.
        let start = identity.wrapping_add(is_deoptimized.wrapping_mul(time_ns));
        is_compiled.then(|| mix(mix(start, frame.entry), frame.detail))
    }

    /// Whether the last frame may be at any instruction, and not only at a call.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.current.is_interrupted != 0
    }
}
