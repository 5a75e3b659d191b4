//! What the agent reads from the heaps of V8, HotSpot and CPython. This very process stands for theirs.

use std::path::Path;

use memmap2::MmapMut;
use profiler_common::runtime::{hotspot, v8};

use crate::address::{RuntimeAddress, StackEntry};
use crate::process::{MappedFile, Unusable};
use crate::runtime::HOOKS;
use crate::runtime::hotspot::compiled::Compiled;
use crate::runtime::hotspot::layout::{Jvm, MethodLayout, Methods, SourceFile, Tables};
use crate::runtime::hotspot::method::Method;
use crate::runtime::hotspot::structs::{Exports, Structs};
use crate::runtime::node::functions::JsFunctions;
use crate::runtime::node::layout::{CodeLayout, V8};
use crate::runtime::node::optimized::Code;
use crate::runtime::node::place::V8Place;
use crate::runtime::node::script::Script;
use crate::runtime::node::scripts::read_source;
use crate::runtime::node::translations::Opcodes;
use crate::runtime::python::coroutine_layout::{CoroutineLayout, ObjectLayout, StackTop};
use crate::runtime::python::tasks::chain::{Chains, TaskState};
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

const HEAP_BYTES: usize = 1 << 16;
/// A word with this bit is an offset in the heap, and becomes an address.
const POINTER: u64 = 1 << 63;
/// Where the seed has V8's instructions, and a zero that is every type.
const CODE: u64 = 128;
const ZERO: u16 = 160;

/// Nearly every member is a pointer to the one object.
pub fn seed() -> Vec<u8> {
    let mut words = [POINTER | 1; 64];
    words[1..6].copy_from_slice(&[16 << 32, 0, 0, 0, 0]);
    // Its instructions are decoded, and the bytes of an address may be a jump.
    words[16..18].fill(0);
    words[20..23].copy_from_slice(&[0, POINTER | CODE, 100]);
    words[32..40].copy_from_slice(&[POINTER | 256, 16, 32, 48, 0, 0, 0, 0]);
    bytemuck::cast_slice(&words).into()
}

pub fn run(bytes: &[u8]) {
    read(bytes);
}

/// Says for each runtime whether it has got as far as its object.
fn read(bytes: &[u8]) -> [bool; 3] {
    let mut heap = MmapMut::map_anon(HEAP_BYTES).expect("memory");
    let base = heap.as_ptr().addr() as u64;
    for (to, from) in heap.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
        let word = u64::from_le_bytes(*from);
        *to = if word < POINTER { word } else { base + word % HEAP_BYTES as u64 }.to_le_bytes();
    }
    let tid = std::process::id();
    let (remote, cached) = (RemoteMemory { tid }, CachedMemory::new(tid));
    let has_code = javascript(remote, &cached, base).is_some();
    let has_method = java(tid, &cached, base).is_some();
    let layout = CoroutineLayout {
        objects: ObjectLayout {
            object_type: 48,
            object_bytes: 16,
            type_name: 47,
            type_flags: 15,
            ..ObjectLayout::default()
        },
        frame: 56,
        state: 24,
        frame_bytes: 64,
        stack_top: StackTop::Pointer(8),
        awaited_depth: 8,
        suspended: 0,
        last_awaiting: Some(2),
    };
    let task = TaskState { coroutine: base, future: base };
    let chain = Chains::new(Default::default(), layout).read(&cached, task);
    [has_code, has_method, chain.is_some()]
}

fn javascript(remote: RemoteMemory, cached: &CachedMemory, base: u64) -> Option<()> {
    let walker = v8::Layout {
        instance_type: ZERO,
        shared_name: 16,
        shared_script: 48,
        shared_number: 24,
        script_name: 32,
        script_id: 40,
        string_length: 12,
        string_data: 16,
        scope_type: 1,
        static_initializer_kind: 25,
        ..bytemuck::Zeroable::zeroed()
    };
    let code = CodeLayout {
        stream_header: 64,
        stream_type: 0,
        start: ZERO + 8,
        size: ZERO + 16,
        flags: ZERO + 16,
        kind_mask: 15,
        baseline_kind: 3,
        deoptimization: 56,
        positions: 80,
        literals: 5,
        inlinings: 6,
        shared: 4,
        optimization_id: 3,
        wrapped_shared: None,
        position_flag_bits: 1,
        follows_jumps: true,
        safepoint_length: 4,
        opcodes: Some(Opcodes::V8_13_6),
    };
    let file = MappedFile::new(Path::new("node"), None, Err(Unusable::Unreadable), HOOKS).id;
    let v8 = V8 { file, walker, code, script_source: 88, script_first_line: 96, regexp_marker: 0 };
    let code = Code::at(&v8, cached, base + CODE, &mut JsFunctions::new(0), true)?;
    let entries = [StackEntry::InstructionPointer, StackEntry::ReturnAddress];
    let [calls, _] = entries.map(|entry| {
        let entry = entry(RuntimeAddress(base + CODE + 8));
        let place = V8Place { entry, is_on_top: false, key: 1, fingerprint: Default::default() };
        let _ = (code.matches(place), code.is_there(&v8, cached));
        code.calls(&v8, place)
    });
    for (function, character) in calls? {
        let source = read_source(&v8, remote, &function.names).ok();
        source.and_then(|source| Script::new(source, 0).ok()?.frame(&function.names, character));
    }
    Some(())
}

fn java(pid: u32, memory: &CachedMemory, base: u64) -> Option<()> {
    let kinds = ["Struct", "Type"].into_iter();
    let names =
        ["s", "EntryArrayStride", "EntryTypeNameOffset", "EntryFieldNameOffset"].into_iter();
    let names = names.chain([
        "EntryIsStaticOffset",
        "EntryOffsetOffset",
        "EntrySizeOffset",
        "EntryTypeStringOffset",
    ]);
    let exports =
        kinds.flat_map(|kind| names.clone().map(move |it| format!("{kind}{it}")).zip(32..));
    let exports = Exports(exports.map(|(name, word)| (name, 8 * word)).collect());
    Structs::read(pid, &exports, base).map(|structs| structs.has_flag("a"));

    let methods = Methods::AfterCode { offset: 32 };
    let apart = Tables::Apart { methods, block: 0, block_bytes: 24, addresses: 8, scopes: 16 };
    let within = Tables::Within { methods: 32, scopes: 24, addresses: 8, end: 16 };
    let [read, _] = [apart, within].map(|tables| {
        let walker = hotspot::Layout {
            has_offsets: 1,
            blob_code: 40,
            blob_frame_words: 8,
            constant_code_bytes: 8,
            constant_name: 16,
            symbol_length: 24,
            ..bytemuck::Zeroable::zeroed()
        };
        let jvm = Jvm {
            walker,
            tables,
            code_end: 24,
            handlers: 24,
            stub_list: None,
            method: MethodLayout {
                flags: 32,
                words: 40,
                source_file: SourceFile::InPool(48),
                pool_tags: 0,
                pool_length: 8,
                source_map: 56,
            },
            byte_bias: 1,
            describes_all_code: false,
        };
        let blob = base + 256;
        Method::read(&jvm, memory, blob, true).map(|method| method.line_at(1));
        let mut compiled = Compiled::read(&jvm, memory, blob)?;
        compiled.read_instructions(memory, blob).and_then(|()| compiled.frame_bytes_at(1));
        drop((compiled.at_call(1), compiled.at_instruction(1), compiled.around(1)));
        Some(())
    });
    read
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_seed_has_an_object_of_each_runtime() {
        assert_eq!(super::read(&super::seed()), [true; 3]);
    }
}
