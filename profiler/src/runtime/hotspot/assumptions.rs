//! What the readers take for granted about HotSpot's structures, checked against each JVM's tables.

use super::structs::Structs;

/// How many bytes are read of each member. No version has all of these.
const WIDTHS: [(u16, &[&str]); 4] = [
    (1, &["HeapBlock::Header::_used"]),
    (
        2,
        &[
            "ConstMethod::_code_size",
            "ConstMethod::_name_index",
            "ConstantPool::_source_file_name_index",
            "InstanceKlass::_source_file_name_index",
            "Symbol::_length",
            "nmethod::_verified_entry_offset",
        ],
    ),
    (
        4,
        &[
            "CodeBlob::_code_offset",
            "CodeBlob::_data_offset",
            "CodeBlob::_frame_size",
            "CodeBlob::_size",
            "CodeHeap::_log2_segment_size",
            "ConstMethod::_constMethod_size",
            "ConstantPool::_length",
            "StubQueue::_buffer_limit",
            "nmethod::_compile_id",
            "nmethod::_deopt_handler_offset",
            "nmethod::_immutable_data_size",
            "nmethod::_orig_pc_offset",
            "nmethod::_scopes_data_offset",
            "nmethod::_scopes_pcs_offset",
            "nmethod::_stub_offset",
        ],
    ),
    (
        8,
        &[
            "CodeBlob::_code_begin",
            "CodeBlob::_name",
            "CompiledMethod::_method",
            "ConstMethod::_constants",
            "ConstantPool::_pool_holder",
            "Klass::_name",
            "Method::_constMethod",
            "nmethod::_method",
        ],
    ),
];

pub fn hold(structs: &Structs) -> bool {
    let has_width =
        |name, bytes| structs.address(name).is_none() || structs.width(name) == Some(bytes);
    let low = structs.offset("VirtualSpace::_low");
    WIDTHS.iter().all(|&(bytes, names)| names.iter().all(|name| has_width(name, bytes)))
        && structs.size("PcDesc") == Some(16)
        && structs.offset("PcDesc::_pc_offset") == Some(0)
        && structs.offset("PcDesc::_scope_decode_offset") == Some(4)
        && structs.offset("VirtualSpace::_high") == low.and_then(|low| low.checked_add(8))
}
