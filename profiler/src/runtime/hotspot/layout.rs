//! Where one JVM keeps things, by its own description.

use bytemuck::Zeroable;
use profiler_common::runtime::hotspot;

use super::assumptions;
use super::structs::Structs;

pub const VERSIONS: std::ops::RangeInclusive<u32> = 11..=25;
/// From this version on, a compressed number has no zero byte.
const WITHOUT_ZEROS: u32 = 20;

pub struct Jvm {
    pub walker: hotspot::Layout,
    pub tables: Tables,
    /// `CodeBlob::_code_end`, or `_data_offset`.
    pub code_end: u16,
    /// `nmethod::_stub_offset`: where its handlers for exceptions and deoptimization start.
    pub handlers: u16,
    /// The address of `StubCodeDesc::_list`. None if the library is stripped.
    pub stub_list: Option<u64>,
    pub method: MethodLayout,
    /// What is added to each byte of a compressed number.
    pub byte_bias: u8,
    /// `-XX:+DebugNonSafepoints`: compiled code says of each instruction which method it is from.
    pub describes_all_code: bool,
}

/// The members of an `nmethod` that lead to its methods, its addresses and their scopes.
pub enum Tables {
    /// Up to JDK 22 they follow its code. `scopes` is an address, and the others are offsets.
    Within { methods: u16, scopes: u16, addresses: u16, end: u16 },
    /// Later, addresses and scopes are in a block of their own.
    Apart { methods: Methods, block: u16, block_bytes: u16, addresses: u16, scopes: u16 },
}

pub enum Methods {
    /// In JDK 23 and 24, at a 16-bit offset from the end of the code.
    AfterCode { offset: u16 },
    /// Later, in another block, after its relocations.
    Apart { block: u16, relocation_bytes: u16 },
}

pub struct MethodLayout {
    /// `flags` and `words` are members of `ConstMethod`.
    pub flags: u16,
    pub words: u16,
    pub source_file: SourceFile,
    /// The offset of the tags in a `ConstantPool`.
    pub pool_tags: u16,
    pub pool_length: u16,
    /// `InstanceKlass::_source_debug_extension`
    pub source_map: u16,
}

/// Which structure has `_source_file_name_index`, and where.
pub enum SourceFile {
    InPool(u16),
    InClass(u16),
}

/// The major, minor and patch numbers. None up to JDK 8, whose JVM had numbers of its own, and no third.
pub fn version(structs: &Structs) -> Option<[u32; 3]> {
    let number = |part| structs.value::<u32>(&format!("Abstract_VM_Version::_vm_{part}_version"));
    Some([number("major")?, number("minor")?, number("security")?])
}

impl Jvm {
    /// None unless the structures are OpenJDK's. `private` gives the address of a class's unexported member.
    pub fn of(
        structs: &Structs,
        private: impl Fn(&str, &str) -> Option<u64>,
        major: u32,
    ) -> Option<Self> {
        assumptions::hold(structs).then_some(())?;
        let continuations = continuations(structs, &private).unwrap_or_else(Zeroable::zeroed);
        let source_file = |owner| structs.offset(&format!("{owner}::_source_file_name_index"));
        Some(Self {
            walker: walker(structs, continuations)?,
            handlers: structs.offset("nmethod::_stub_offset")?,
            stub_list: private("StubCodeDesc", "_list"),
            tables: tables(structs)?,
            code_end: structs.offset_of_any(&["CodeBlob::_code_end", "CodeBlob::_data_offset"])?,
            method: MethodLayout {
                flags: structs
                    .offset_of_any(&["ConstMethod::_flags", "ConstMethod::_flags._flags"])?,
                words: structs.offset("ConstMethod::_constMethod_size")?,
                source_file: (source_file("ConstantPool").map(SourceFile::InPool))
                    .or(source_file("InstanceKlass").map(SourceFile::InClass))?,
                pool_tags: structs.offset("ConstantPool::_tags")?,
                pool_length: structs.offset("ConstantPool::_length")?,
                source_map: structs.offset("InstanceKlass::_source_debug_extension")?,
            },
            byte_bias: (major >= WITHOUT_ZEROS).into(),
            describes_all_code: structs.has_flag("DebugNonSafepoints"),
        })
    }
}

fn continuations(
    structs: &Structs,
    private: impl Fn(&str, &str) -> Option<u64>,
) -> Option<hotspot::Continuations> {
    let of_chunk = |name| private("jdk_internal_vm_StackChunk", name);
    let of_references = |name| {
        let address = |owner| structs.address(&format!("CompressedOops::{owner}{name}"));
        address("").or_else(|| address("_narrow_oop."))
    };
    Some(hotspot::Continuations {
        return_barrier: private("StubRoutines", "_cont_returnBarrier")?,
        entry_return: private("ContinuationEntry", "_return_pc")?,
        is_compressed: structs.flag("UseCompressedOops")?,
        reference_base: of_references("_base")?,
        reference_shift: of_references("_shift")?,
        tail: private("jdk_internal_vm_Continuation", "_tail_offset")?,
        owner: of_chunk("_cont_offset")?,
        parent: of_chunk("_parent_offset")?,
        top: of_chunk("_sp_offset")?,
        bottom: of_chunk("_bottom_offset")?,
        frames: private("InstanceStackChunkKlass", "_offset_of_stack")?,
    })
}

fn walker(structs: &Structs, continuations: hotspot::Continuations) -> Option<hotspot::Layout> {
    let (offset, any) =
        (|name| structs.offset(name), |names: [_; 2]| structs.offset_of_any(&names));
    let low_of = |name| offset(name)?.checked_add(offset("VirtualSpace::_low")?);
    Some(hotspot::Layout {
        code_heaps: structs.address("CodeCache::_heaps")?,
        interpreter: structs.address("AbstractInterpreter::_code")?,
        call_stub_return: structs.address("StubRoutines::_call_stub_return_address")?,
        continuations,
        array_data: offset("GrowableArray<int>::_data")?,
        array_length: any(["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?,
        heap_range: low_of("CodeHeap::_memory")?,
        heap_segments: low_of("CodeHeap::_segmap")?,
        heap_segment_bits: offset("CodeHeap::_log2_segment_size")?,
        block_bytes: structs.size("HeapBlock")?,
        block_is_used: offset("HeapBlock::Header::_used")?,
        queue_start: offset("StubQueue::_stub_buffer")?,
        queue_bytes: offset("StubQueue::_buffer_limit")?,
        blob_name: offset("CodeBlob::_name")?,
        blob_bytes: offset("CodeBlob::_size")?,
        blob_header_bytes: offset("CodeBlob::_header_size")?,
        blob_frame_words: offset("CodeBlob::_frame_size")?,
        blob_code: any(["CodeBlob::_code_begin", "CodeBlob::_code_offset"])?,
        has_offsets: offset("CodeBlob::_code_begin").is_none().into(),
        nmethod_bytes: structs.size("nmethod")?,
        nmethod_method: any(["CompiledMethod::_method", "nmethod::_method"])?,
        nmethod_id: offset("nmethod::_compile_id")?,
        nmethod_entry: any(["nmethod::_verified_entry_point", "nmethod::_verified_entry_offset"])?,
        nmethod_deopt_handler: any([
            "CompiledMethod::_deopt_handler_begin",
            "nmethod::_deopt_handler_offset",
        ])?,
        nmethod_original_return: offset("nmethod::_orig_pc_offset")?,
        method_constant: offset("Method::_constMethod")?,
        constant_bytes: structs.size("ConstMethod")?,
        constant_code_bytes: offset("ConstMethod::_code_size")?,
        constant_pool: offset("ConstMethod::_constants")?,
        constant_name: offset("ConstMethod::_name_index")?,
        pool_bytes: structs.size("ConstantPool")?,
        pool_class: offset("ConstantPool::_pool_holder")?,
        class_name: offset("Klass::_name")?,
        symbol_length: offset("Symbol::_length")?,
        symbol_body: offset("Symbol::_body")?,
        padding: [0; _],
    })
}

fn tables(structs: &Structs) -> Option<Tables> {
    let member = |name| structs.offset(&format!("nmethod::_{name}"));
    let addresses = member("scopes_pcs_offset")?;
    let Some(block) = member("immutable_data") else {
        let scopes = structs.offset("CompiledMethod::_scopes_data_begin")?;
        let (methods, end) = (member("metadata_offset")?, member("dependencies_offset")?);
        return Some(Tables::Within { methods, scopes, addresses, end });
    };
    let methods = match member("metadata_offset") {
        Some(offset) => Methods::AfterCode { offset },
        None => Methods::Apart {
            block: structs.offset("CodeBlob::_mutable_data")?,
            relocation_bytes: structs.offset("CodeBlob::_relocation_size")?,
        },
    };
    let (block_bytes, scopes) = (member("immutable_data_size")?, member("scopes_data_offset")?);
    Some(Tables::Apart { methods, block, block_bytes, addresses, scopes })
}
