//! Where HotSpot keeps what the walker reads, and the names that are found there.

use bytemuck::{Pod, Zeroable};

use super::continuation::Continuations;
use crate::code_object::Span;
use crate::{CodeObject, Memory, Text};

/// No name of a stub is longer.
const STUB_NAME_BYTES: u64 = 48;

/// The addresses of one JVM's variables, and where the members of its structures are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `CodeCache::_heaps`
    pub code_heaps: u64,
    /// `AbstractInterpreter::_code`
    pub interpreter: u64,
    /// `StubRoutines::_call_stub_return_address`
    pub call_stub_return: u64,
    /// What leads to the frames of a virtual thread that are on the heap.
    pub continuations: Continuations,
    /// `GrowableArray::_data`
    pub array_data: u16,
    /// `GrowableArray::_len`
    pub array_length: u16,
    /// `CodeHeap::_memory._low`, which `_high` follows.
    pub heap_range: u16,
    /// `CodeHeap::_segmap._low`
    pub heap_segments: u16,
    /// `CodeHeap::_log2_segment_size`
    pub heap_segment_bits: u16,
    /// The size of a `HeapBlock`, which precedes each `CodeBlob`.
    pub block_bytes: u16,
    /// `HeapBlock::Header::_used`
    pub block_is_used: u16,
    /// `StubQueue::_stub_buffer`
    pub queue_start: u16,
    /// `StubQueue::_buffer_limit`
    pub queue_bytes: u16,
    /// `CodeBlob::_name`
    pub blob_name: u16,
    /// `CodeBlob::_size`
    pub blob_bytes: u16,
    /// `CodeBlob::_header_size`
    pub blob_header_bytes: u16,
    /// `CodeBlob::_frame_size`
    pub blob_frame_words: u16,
    /// `CodeBlob::_code_begin`, or `_code_offset`.
    pub blob_code: u16,
    /// Non-zero if places in a blob are offsets and not addresses, as from JDK 23.
    pub has_offsets: u16,
    /// The size of an `nmethod`, which tells it from other blobs.
    pub nmethod_bytes: u16,
    /// `nmethod::_method`
    pub nmethod_method: u16,
    /// `nmethod::_compile_id`, which a JVM never reuses.
    pub nmethod_id: u16,
    /// `nmethod::_verified_entry_point`, or `_verified_entry_offset`.
    pub nmethod_entry: u16,
    /// `nmethod::_deopt_handler_begin`, or `_deopt_handler_offset`.
    pub nmethod_deopt_handler: u16,
    /// `nmethod::_orig_pc_offset`: where a deoptimized frame has its old return address.
    pub nmethod_original_return: u16,
    /// `Method::_constMethod`
    pub method_constant: u16,
    /// The size of a `ConstMethod`, which its bytecode follows.
    pub constant_bytes: u16,
    /// `ConstMethod::_code_size`
    pub constant_code_bytes: u16,
    /// `ConstMethod::_constants`
    pub constant_pool: u16,
    /// `ConstMethod::_name_index`
    pub constant_name: u16,
    /// The size of a `ConstantPool`, which its entries follow.
    pub pool_bytes: u16,
    /// `ConstantPool::_pool_holder`
    pub pool_class: u16,
    /// `Klass::_name`
    pub class_name: u16,
    /// `Symbol::_length`
    pub symbol_length: u16,
    /// `Symbol::_body`
    pub symbol_body: u16,
    /// Fills up the last word.
    pub padding: [u16; 1],
}

impl Layout {
    /// Copies the names of a `Method` and of its class.
    #[inline(always)]
    pub fn describe(
        &self,
        memory: &(impl Memory + ?Sized),
        method: u64,
        code: &mut CodeObject,
    ) -> Option<()> {
        let constant = memory.field(method, self.method_constant)?;
        let pool = memory.field(constant, self.constant_pool)?;
        let name = self.pool_entry(memory, pool, memory.field(constant, self.constant_name)?)?;
        let class = memory.field(memory.field(pool, self.pool_class)?, self.class_name)?;
        code.clear();
        self.copy(memory, name, &mut code.name, &mut code.key)?;
        self.copy(memory, class, &mut code.file, &mut code.key)?;
        code.key |= 1;
        Some(())
    }

    /// A stub has a name, and no class.
    #[inline(always)]
    pub(super) fn describe_stub(
        &self,
        memory: &(impl Memory + ?Sized),
        blob: u64,
        code: &mut CodeObject,
    ) -> Option<()> {
        let name = memory.field(blob, self.blob_name)?;
        code.clear();
        code.file.bytes = 0;
        code.name.fill(memory, Span { address: name, bytes: STUB_NAME_BYTES }, 0, &mut code.key)?;
        code.file.is_cut = 0;
        code.key |= 1;
        Some(())
    }

    /// Where a method's bytecode starts, and its length.
    #[inline(always)]
    pub fn bytecode(&self, memory: &(impl Memory + ?Sized), method: u64) -> Option<(u64, u16)> {
        let constant: u64 = memory.field(method, self.method_constant)?;
        let length = memory.field(constant, self.constant_code_bytes)?;
        Some((constant.wrapping_add(self.constant_bytes.into()), length))
    }

    /// An entry of a constant pool. For a name, that is the address of its `Symbol`.
    #[inline(always)]
    pub fn pool_entry(
        &self,
        memory: &(impl Memory + ?Sized),
        pool: u64,
        index: u16,
    ) -> Option<u64> {
        memory.field(pool.wrapping_add(8 * u64::from(index)), self.pool_bytes)
    }

    /// The address that a member of a blob stands for.
    #[inline(always)]
    pub fn place(&self, memory: &(impl Memory + ?Sized), blob: u64, member: u16) -> Option<u64> {
        let word: u64 = memory.field(blob, member)?;
        Some(if self.has_offsets == 0 { word } else { blob.wrapping_add((word as u32).into()) })
    }

    /// Where an `nmethod` begins to build its frame.
    #[inline(always)]
    pub(super) fn verified_entry(&self, memory: &(impl Memory + ?Sized), blob: u64) -> Option<u64> {
        let word: u64 = memory.field(blob, self.nmethod_entry)?;
        match self.has_offsets {
            0 => Some(word),
            _ => Some(self.place(memory, blob, self.blob_code)?.wrapping_add((word as u16).into())),
        }
    }

    #[inline(always)]
    fn copy(
        &self,
        memory: &(impl Memory + ?Sized),
        symbol: u64,
        text: &mut Text,
        hash: &mut u64,
    ) -> Option<()> {
        let length = memory.field::<u16>(symbol, self.symbol_length).filter(|&it| it != 0)?;
        let address = symbol.wrapping_add(self.symbol_body.into());
        text.fill(memory, Span { address, bytes: length.into() }, 0, hash)
    }
}
