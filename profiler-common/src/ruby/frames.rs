//! Goes through a thread's control frames from the innermost one, and names each.

use core::borrow::BorrowMut;
use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use super::classes::ClassReader;
use super::lines::line_at;
use super::objects::Internal;
use super::threads::Context;
use super::{C_FILE, Layout, Process};
use crate::code_object::mix;
use crate::interpreted::Frame;
use crate::{CodeObject, Memory, WalkHost};

/// `rb_control_frame_t.iseq`
pub const ISEQ_OF_FRAME: u16 = core::mem::offset_of!(ControlFrame, iseq) as u16;
/// `rb_iseq_t.body`
pub const ISEQ_BODY: u16 = 16;
/// `rb_iseq_constant_body.location.label`
pub const BODY_LABEL: u16 = core::mem::offset_of!(Body, label) as u16;

/// `VM_FRAME_MAGIC_*`, in the flags of a frame's environment.
const MAGIC_MASK: u64 = 0x7fff_0001;
const METHOD: u64 = 0x1111_0001;
const TOP: u64 = 0x4444_0001;
const C_METHOD: u64 = 0x5555_0001;
const C_BLOCK: u64 = 0x6666_0001;
const DUMMY: u64 = 0x7999_0001;
/// `VM_FRAME_FLAG_FINISH`: `vm_exec` returns when the frame does.
const FINISH: u64 = 0x20;
/// `VM_ENV_FLAG_LOCAL`: the environment is no block's, so it has none around it.
const LOCAL: u64 = 0x2;
/// `VM_METHOD_TYPE_ISEQ` and `VM_METHOD_TYPE_CFUNC`
const DEFINED_IN_RUBY: u64 = 0;
const DEFINED_IN_C: u64 = 1;
/// A block that is nested more deeply in its method is shown without the class.
const MAX_NESTING: u32 = 16;

/// The start of `rb_control_frame_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ControlFrame {
    program_counter: u64,
    stack_pointer: u64,
    iseq: u64,
    receiver: u64,
    environment: u64,
}

/// The three words that end at a frame's `ep`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Environment {
    method: u64,
    outer: u64,
    flags: u64,
}

/// `rb_callable_method_entry_t`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MethodEntry {
    flags: u64,
    /// In a frame's special variables, this word is the method entry whose place they have taken.
    defined_class: u64,
    definition: u64,
    called_id: u64,
    owner: u64,
}

/// `rb_method_definition_t`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Definition {
    kind: u64,
    /// The instruction sequence, or the C function.
    code: u64,
    unused: [u64; 2],
    original_id: u64,
    serial: u64,
}

/// The start of `rb_iseq_constant_body`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Body {
    kind: u32,
    bytecode_words: u32,
    bytecode: u64,
    parameters: [u64; 6],
    /// A string, or an array of the path as it was given and the real path.
    paths: u64,
    base_label: u64,
    label: u64,
    first_line: u32,
    padding: u32,
}

/// A position among the frames. What is read of the current one is kept here, off the eBPF stack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FrameWalk {
    next: u64,
    end: u64,
    /// Non-zero until a frame of Ruby code or of a C method has been passed.
    is_innermost: u64,
    control: ControlFrame,
    environment: Environment,
    /// Has no owner unless the frame is proved to run this method, or a block in it.
    method: MethodEntry,
    definition: Definition,
    body_address: u64,
    body: Body,
    frame: Frame,
    /// The strings that name the frame. A C method has no path.
    name: u64,
    path: u64,
    classes: ClassReader,
}

impl FrameWalk {
    #[inline(always)]
    pub fn begin(&mut self, context: &Context) {
        self.end = context.stack.wrapping_add(context.stack_words.wrapping_mul(8));
        (self.next, self.is_innermost) = (context.innermost_frame, 1);
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.next == self.end
    }

    /// Adds the next frame to the sample, unless backtraces hide it. None at the end, or at a frame
    /// that cannot be read.
    #[inline(always)]
    pub fn step<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) -> Option<()> {
        (self.next < self.end).then_some(())?;
        host.read_into(self.next, bytemuck::bytes_of_mut(&mut self.control))?;
        let environment = self.control.environment.wrapping_sub(16);
        host.read_into(environment, bytemuck::bytes_of_mut(&mut self.environment))?;
        if self.read_frame(process, host)? {
            self.frame.code = self.key(process, host, code)?;
            host.draft_mut().push(self.frame)?;
            self.is_innermost = 0;
        }
        self.next = self.next.wrapping_add(process.layout.frame_bytes.into());
        Some(())
    }

    /// Fills in `frame`, but for its code. Returns whether the frame is shown.
    #[inline(always)]
    fn read_frame<H: WalkHost>(&mut self, process: &Process, host: &H) -> Option<bool> {
        let (layout, flags) = (&process.layout, self.environment.flags);
        let magic = flags & MAGIC_MASK;
        // While an extension is loaded, a top frame without code stands for its file.
        if matches!(magic, C_BLOCK | DUMMY) || (magic == TOP && self.control.program_counter == 0) {
            return Some(false);
        }
        if self.find_method(host).is_none() {
            (self.method.owner, self.definition.kind) = (0, u64::MAX);
        }
        let defined = self.definition.kind & 0xf;
        if magic == C_METHOD {
            let instruction = self.definition.code as u32;
            self.frame = Frame { code: 0, instruction, is_entry: 0, kind: Frame::NATIVE };
            return (defined == DEFINED_IN_C).then_some(true);
        }
        let [iseq_flags, _, body]: [u64; 3] = host.read(self.control.iseq)?;
        Internal::InstructionSequence.has_flags(iseq_flags).then_some(())?;
        self.body_address = body;
        host.read_into(body, bytemuck::bytes_of_mut(&mut self.body))?;
        let method = match magic {
            METHOD => self.control.iseq,
            _ => host.field(body, layout.body_method)?,
        };
        if defined != DEFINED_IN_RUBY || self.definition.code != method {
            // A compiler may have put off some of the stores that push a frame, which is then
            // partly that of an earlier call.
            if magic == METHOD && self.is_innermost != 0 {
                return Some(false);
            }
            self.method.owner = 0;
        }
        let is_entry = (flags & FINISH != 0).into();
        self.frame = Frame { code: 0, instruction: 0, is_entry, kind: Frame::EVALUATED };
        if host.settings().interpreter_lines != 0 {
            self.frame.instruction = self.line(layout, host).unwrap_or(0);
        }
        Some(true)
    }

    /// Fills in `method` and `definition`. A block has those of the environment around it.
    #[inline(always)]
    fn find_method<M: Memory>(&mut self, memory: &M) -> Option<()> {
        let walk = &mut *self;
        M::repeat(MAX_NESTING, move || {
            walk.method.flags = 0;
            if walk.environment.method != 0 {
                walk.read_method(memory, walk.environment.method)?;
            }
            if Internal::SpecialVariables.has_flags(walk.method.flags) {
                walk.read_method(memory, walk.method.defined_class)?;
            }
            let is_found = Internal::MethodEntry.has_flags(walk.method.flags);
            (!is_found && walk.environment.flags & LOCAL == 0).then_some(())?;
            let outer = (walk.environment.outer & !3).wrapping_sub(16);
            memory.read_into(outer, bytemuck::bytes_of_mut(&mut walk.environment))
        });
        Internal::MethodEntry.has_flags(self.method.flags).then_some(())?;
        memory.read_into(self.method.definition, bytemuck::bytes_of_mut(&mut self.definition))
    }

    #[inline(always)]
    fn read_method(&mut self, memory: &impl Memory, address: u64) -> Option<()> {
        memory.read_into(address, bytemuck::bytes_of_mut(&mut self.method))
    }

    /// Compiled code only stores its position before a call that pushes a frame or may raise. So a
    /// compiled frame without a callee has no line.
    #[inline(always)]
    fn line(&self, layout: &Layout, memory: &impl Memory) -> Option<u32> {
        if self.is_innermost != 0 {
            let jit_return: u64 = memory.field(self.next.wrapping_sub(8), layout.frame_bytes)?;
            let is_of_zjit = layout.body_zjit != 0
                && memory.field::<u64>(self.body_address, layout.body_zjit)? != 0;
            (jit_return == 0 && !is_of_zjit).then_some(())?;
        }
        let next = self.control.program_counter.wrapping_sub(self.body.bytecode) / 8;
        (next <= self.body.bytecode_words.into()).then_some(())?;
        let info = self.body_address.wrapping_add(layout.body_lines.into());
        line_at(memory, info, next.saturating_sub(1))
    }

    /// The key of the frame's names, which are sent unless the agent has them.
    #[inline(always)]
    fn key<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        buffer: &mut H::CodeBuffer,
    ) -> Option<u64> {
        // The verifier need not know how the frame was read.
        black_box(&mut *self);
        if let Some(key) = host.sent_key(self.identity()) {
            return Some(key);
        }
        let code: &mut CodeObject = buffer.borrow_mut();
        self.describe(process, host, code)?;
        let (key, has_owner) = (code.key, code.kind != 0);
        // The class may be lacking only because the collector is moving it.
        if host.send_code(buffer).is_some() && has_owner {
            host.set_sent_key(self.identity(), key);
        }
        Some(key)
    }

    /// Zero for code outside a method. An address can be reused, but no method's serial number is.
    #[inline(always)]
    fn identity(&self) -> u64 {
        if self.method.owner == 0 {
            return 0;
        }
        let method =
            mix(mix(mix(0, self.definition.serial), self.method.definition), self.method.owner);
        if self.frame.kind == Frame::NATIVE {
            return method;
        }
        let place = mix(mix(method, self.body_address), self.body.first_line.into());
        mix(mix(place, self.body.label), self.body.paths)
    }

    #[inline(always)]
    fn describe<M: Memory>(
        &mut self,
        process: &Process,
        memory: &M,
        code: &mut CodeObject,
    ) -> Option<()> {
        let layout = &process.layout;
        code.clear();
        if self.frame.kind == Frame::NATIVE {
            self.name = process.name_of_id(memory, self.definition.original_id)?;
            code.file.set(C_FILE, &mut code.key);
        } else {
            (self.name, self.path) = (self.body.label, best_path(layout, memory, self.body.paths)?);
            code.first_line = self.body.first_line >> (layout.has_fixed_slots & 1);
            code.key = mix(0, code.first_line.into());
            layout.copy_string(memory, black_box(self.path), &mut code.file, &mut code.key)?;
        }
        layout.copy_string(memory, self.name, &mut code.name, &mut code.key)?;
        let class = self.classes.name(process, memory, self.method.owner);
        match class.and_then(|it| layout.copy_string(memory, it, &mut code.owner, &mut code.key)) {
            Some(()) => code.kind = self.classes.kind as u32,
            None => code.owner.bytes = 0,
        }
        code.key = mix(code.key, code.kind.into()) | 1;
        Some(())
    }
}

/// The real path, unless the code has none, as that of `eval`.
#[inline(always)]
fn best_path(layout: &Layout, memory: &impl Memory, paths: u64) -> Option<u64> {
    if Layout::is_string(memory, paths) {
        return Some(paths);
    }
    let real = layout.element(memory, paths, 1)?;
    if Layout::is_string(memory, real) { Some(real) } else { layout.element(memory, paths, 0) }
}
