//! The parts of PHP's structures that are the same from 8.1 to 8.5.

use bytemuck::{Pod, Zeroable};

use super::Layout;
use crate::Memory;

/// `zend_generator.execute_data`
pub(super) const GENERATOR_FRAME: u16 = 56;
/// `zend_generator.node.parent`, the generator that this one yields from.
pub(super) const GENERATOR_SOURCE: u16 = 152;
/// `zend_generator.execute_fake`
const GENERATOR_PLACEHOLDER: u64 = 184;
/// `ZEND_GENERATOR_CURRENTLY_RUNNING`
pub(super) const GENERATOR_IS_RUNNING: u8 = 1;
/// `zend_class_entry.name`
pub(super) const CLASS_NAME: u16 = 8;
/// The size of a `zend_op`.
pub(super) const INSTRUCTION_BYTES: u64 = 32;

/// The start of a `zend_execute_data`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CallFrame {
    /// `opline`, which the running function saves only before it calls or may throw.
    pub instruction: u64,
    _call: u64,
    /// `return_value`, where a generator's frame has its generator.
    pub(super) generator: u64,
    /// `func`. Zero in a frame that only links others.
    pub function: u64,
    this: u64,
    call_info: u32,
    _argument_count: u32,
    /// `prev_execute_data`
    pub caller: u64,
}

impl CallFrame {
    /// `ZEND_CALL_TOP`: the caller is C code.
    #[inline(always)]
    pub(super) fn is_entry(&self) -> bool {
        self.call_info & 1 << 17 != 0
    }

    /// `ZEND_CALL_GENERATOR`
    #[inline(always)]
    pub(super) fn is_generator(&self) -> bool {
        self.call_info & 1 << 24 != 0
    }

    /// The outermost generator of a chain of `yield from`, if the frame at `address` stands for that
    /// chain. Otherwise zero.
    #[inline(always)]
    pub(super) fn delegating_generator(&self, address: u64) -> u64 {
        if self.this.wrapping_add(GENERATOR_PLACEHOLDER) == address { self.this } else { 0 }
    }
}

/// The start of a `zend_function`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FunctionHead {
    kind: u8,
    _argument_flags: [u8; 3],
    flags: u32,
    /// Zero for the code of a file or of `eval`.
    pub(super) name: u64,
    pub(super) class: u64,
}

impl FunctionHead {
    /// `ZEND_INTERNAL_FUNCTION`
    #[inline(always)]
    pub fn is_built_in(&self) -> bool {
        self.kind == 1
    }

    /// `ZEND_USER_FUNCTION` or `ZEND_EVAL_CODE`
    #[inline(always)]
    pub fn is_script(&self) -> bool {
        self.kind == 2 || self.kind == 4
    }

    /// `ZEND_ACC_CLOSURE` without `ZEND_ACC_FAKE_CLOSURE`, which `strlen(...)` has.
    #[inline(always)]
    pub(super) fn is_closure(&self) -> bool {
        self.flags & 3 << 22 == 1 << 22
    }

    /// The base of a fiber, a missing constructor, or the `ZEND_ACC_CALL_VIA_TRAMPOLINE` that leads to `__call`.
    #[inline(always)]
    pub(super) fn is_stand_in(&self) -> bool {
        (self.is_built_in() && self.name == 0) || (self.is_script() && self.flags & 1 << 18 != 0)
    }
}

/// `filename`, `line_start` and `line_end` of a `zend_op_array`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Source {
    /// A [`ZendString`].
    pub file: u64,
    /// The line on which the function starts.
    pub first_line: u32,
    /// The line on which the function ends.
    pub last_line: u32,
}

impl Source {
    /// Whether the line is one of the function's.
    #[inline(always)]
    pub fn has_line(&self, line: u32) -> bool {
        self.first_line <= line && line <= self.last_line
    }
}

/// The header of a `zend_string`, which its bytes follow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ZendString {
    _references: u32,
    type_info: u32,
    /// Zero until something has needed it.
    pub(super) hash: u64,
    pub(super) bytes: u64,
}

impl ZendString {
    /// None unless the memory looks like a string, which keeps stale frames out.
    #[inline(always)]
    pub fn at(memory: &impl Memory, address: u64) -> Option<Self> {
        const IS_STRING: u32 = 6;
        let string: Self = memory.read(address)?;
        (string.type_info & 0xf == IS_STRING && string.bytes <= u16::MAX.into()).then_some(string)
    }
}

/// The end of a `zend_op`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instruction {
    /// `lineno`
    pub line: u32,
    opcode: u8,
    _operand_types: [u8; 3],
}

impl Instruction {
    /// `ZEND_YIELD_FROM`
    #[inline(always)]
    pub(super) fn is_yield_from(&self) -> bool {
        self.opcode == 166
    }

    /// `ZEND_FRAMELESS_ICALL_0` to `ZEND_FRAMELESS_ICALL_3`
    #[inline(always)]
    pub(super) fn is_frameless_call(&self) -> bool {
        matches!(self.opcode, 204..=207)
    }
}

/// The bytecode of one function.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instructions {
    start: u64,
    bytes: u64,
}

impl Instructions {
    /// Finds the bytecode of the `zend_op_array` at `function`.
    #[inline(always)]
    pub fn of(layout: &Layout, memory: &impl Memory, function: u64) -> Option<Self> {
        let count: u32 = memory.field(function, layout.instruction_count)?;
        let start = memory.field(function, layout.instructions)?;
        Some(Self { start, bytes: u64::from(count) * INSTRUCTION_BYTES })
    }

    /// None unless one of the instructions is at `address`.
    #[inline(always)]
    pub fn at(&self, memory: &impl Memory, address: u64) -> Option<Instruction> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.bytes && offset.is_multiple_of(INSTRUCTION_BYTES)).then_some(())?;
        memory.read(address.wrapping_add(INSTRUCTION_BYTES - size_of::<Instruction>() as u64))
    }
}
