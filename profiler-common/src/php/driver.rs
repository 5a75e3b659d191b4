//! Follows the list of frames from the innermost one.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use super::function::Function;
use super::structures::{
    CallFrame, GENERATOR_FRAME, GENERATOR_IS_RUNNING, GENERATOR_SOURCE, INSTRUCTION_BYTES,
    Instructions,
};
use super::{Layout, Process, request};
use crate::interpreted::{Frame, MAX_FRAMES, Walked};
use crate::request::RawTarget;
use crate::{Arch, Memory, Registers, RuntimeWalker, WalkHost, Walker};

/// The DWARF numbers of the registers in which GCC's builds keep `execute_data` and `opline`.
const FRAME_REGISTER: u16 = 14;
const INSTRUCTION_REGISTER: u16 = 15;

/// The state of [`Walker::Php`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PhpWalker {
    /// The next frame of the list.
    next: u64,
    /// The last frame of the list so far, or zero.
    callee: u64,
    /// The next generator in a chain of `yield from`, or zero. The list has only the innermost one.
    delegating: u64,
    /// Non-zero if a whole list can end with the last frame.
    may_end: u64,
    /// The frame that is being walked, its address, and its function.
    call: CallFrame,
    address: u64,
    function: Function,
    found: Frame,
    target: RawTarget,
}

impl RuntimeWalker for PhpWalker {
    const WALKER: Walker = Walker::Php;
    type Layout = Process;

    #[inline(always)]
    fn add_frames<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) {
        let innermost = host.field(process.executor, process.layout.current_frame).unwrap_or(0);
        if innermost == 0 {
            return;
        }
        (self.next, self.callee, self.delegating, self.may_end) = (innermost, 0, 0, 0);
        let limit = host.draft().frame_limit(MAX_FRAMES);
        host.draft_mut().open_section();
        let (walker, walked) = (&mut *self, &mut *host);
        let steps = H::repeat(limit, move || walker.step(&process.layout, walked, code));
        host.draft_mut().steps += steps;
        let walked = Walked {
            runtime: process.executor,
            innermost_evaluation: 0,
            frames: host.draft_mut().close_section::<Frame>(),
            reached_end: (self.next == 0 && self.may_end != 0).into(),
            needs_evaluation: (!is_in_register(host, innermost)).into(),
        };
        walked.add_to(host.draft_mut(), Self::WALKER);
        if request::target(process, host).and_then(|it| self.target.fill(it, host)).is_some() {
            let draft = host.draft_mut();
            draft.open_section();
            match draft.push(self.target) {
                Some(()) => _ = draft.close_section::<RawTarget>(),
                None => draft.discard_section(),
            }
        }
    }
}

impl PhpWalker {
    /// None once the list has ended or is broken.
    #[inline(always)]
    fn step<H: WalkHost>(
        &mut self,
        layout: &Layout,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) -> Option<()> {
        (self.found, self.address) = (Frame::zeroed(), self.next);
        if self.delegating != 0 {
            self.found.kind = Frame::DELEGATING;
            self.address = host.field(self.delegating, GENERATOR_FRAME)?;
            self.delegating = host.field(self.delegating, GENERATOR_SOURCE)?;
            if self.address == 0 || self.address == self.callee {
                self.delegating = 0;
                return Some(());
            }
            // The chain does not lead to the generator that runs.
            if self.delegating == 0 {
                return host.draft_mut().push(self.found);
            }
        }
        (self.address != 0).then_some(())?;
        host.read_into(self.address, bytemuck::bytes_of_mut(&mut self.call))?;
        if self.call.function == 0 {
            (self.found.kind == Frame::EVALUATED).then_some(())?;
            self.delegating = self.call.delegating_generator(self.address);
            (self.next, self.may_end) = (self.call.caller, (self.delegating == 0).into());
            return Some(());
        }
        host.read_into(self.call.function, bytemuck::bytes_of_mut(&mut self.function.head))?;
        if !self.function.head.is_stand_in() {
            self.add_frame(layout, host, code)?;
        }
        if self.found.kind != Frame::DELEGATING {
            self.go_to_caller(layout, host)?;
        }
        Some(())
    }

    #[inline(always)]
    fn add_frame<H: WalkHost>(
        &mut self,
        layout: &Layout,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) -> Option<()> {
        self.found.code = self.function.announce(layout, host, code, self.call.function)?;
        self.found.is_entry = self.call.is_entry().into();
        let with_lines = host.settings().interpreter_lines != 0;
        if self.function.head.is_built_in() {
            self.found.kind = Frame::NATIVE;
        } else if with_lines || layout.has_frameless_calls != 0 {
            let instructions = Instructions::of(layout, host, self.call.function)?;
            let address = self.current_instruction(host);
            let mut instruction = instructions.at(host, address);
            // Some versions step past `yield from` before they suspend the generator.
            if self.found.kind == Frame::DELEGATING
                && instruction.is_some_and(|it| !it.is_yield_from())
            {
                instruction = instructions.at(host, address.wrapping_sub(INSTRUCTION_BYTES));
            }
            if let Some(instruction) = instruction {
                if with_lines && self.function.source.has_line(instruction.line) {
                    self.found.instruction = instruction.line;
                }
                if self.callee != 0 && instruction.is_frameless_call() {
                    host.draft_mut().push(Frame::zeroed())?;
                }
            }
        }
        host.draft_mut().push(self.found)
    }

    /// Zero for an innermost frame whose registers are in other use, as its saved instruction may be stale.
    #[inline(always)]
    fn current_instruction(&self, host: &impl WalkHost) -> u64 {
        if self.callee != 0 || self.found.kind == Frame::DELEGATING {
            self.call.instruction
        } else if register(host, FRAME_REGISTER) == self.address {
            register(host, INSTRUCTION_REGISTER)
        } else {
            0
        }
    }

    #[inline(always)]
    fn go_to_caller(&mut self, layout: &Layout, memory: &impl Memory) -> Option<()> {
        // A generator becomes the innermost frame while it still has its last caller, who may be gone.
        if self.callee == 0 && self.call.is_generator() {
            let flags: u8 = memory.field(self.call.generator, layout.generator_flags)?;
            (flags & GENERATOR_IS_RUNNING != 0).then_some(())?;
        }
        (self.callee, self.next) = (self.address, self.call.caller);
        // A fiber that is being suspended ends in its base, which is no entry.
        self.may_end = (self.call.is_entry() && !self.call.is_generator()).into();
        Some(())
    }
}

/// Whether the thread's register has the innermost frame, or a neighbour during a call or a return.
#[inline(always)]
fn is_in_register(host: &impl WalkHost, innermost: u64) -> bool {
    // With an `Option`, the compiler would read a register that is unset after a failure.
    let caller = |frame: u64| {
        let mut caller = 0_u64;
        let address = frame.wrapping_add(offset_of!(CallFrame, caller) as u64);
        host.read_into(address, bytemuck::bytes_of_mut(&mut caller));
        caller
    };
    let frame = register(host, FRAME_REGISTER);
    frame == innermost || (frame != 0 && (caller(innermost) == frame || caller(frame) == innermost))
}

#[inline(always)]
fn register(host: &impl WalkHost, number: u16) -> u64 {
    let index = Registers::index_of_dwarf_register(Arch::X86_64, number);
    index.and_then(|index| host.draft().record.registers.0.get(index).copied()).unwrap_or(0)
}
