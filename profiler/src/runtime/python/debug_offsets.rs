//! `_Py_DebugOffsets`, in which CPython 3.13 and later lists the offsets in its own structures.
//!
//! The structure is the start of `_PyRuntime`: a cookie, the version, a flag, and then one word for each field.

const COOKIE: &[u8; 8] = b"xdebugpy";
/// How much of `_PyRuntime` it takes to tell the layout.
pub const DEBUG_OFFSETS_BYTES: u64 = 1024;

/// The fields in order, up to the last that we read: their structure, the minor version that added
/// them, and their names in `pycore_debug_offsets.h`.
const FIELDS: &[(&str, u8, &str)] = &[
    ("runtime_state", 13, "size finalizing interpreters_head"),
    ("interpreter_state", 13, "size id next threads_head"),
    ("interpreter_state", 14, "threads_main"),
    ("interpreter_state", 13, "gc imports_modules sysdict builtins ceval_gil gil_runtime_state"),
    ("interpreter_state", 13, "gil_runtime_state_enabled gil_runtime_state_locked"),
    ("interpreter_state", 13, "gil_runtime_state_holder"),
    ("interpreter_state", 14, "code_object_generation tlbc_generation"),
    ("thread_state", 13, "size prev next interp current_frame"),
    ("thread_state", 15, "base_frame last_profiled_frame last_profiled_frame_seq"),
    ("thread_state", 13, "thread_id native_thread_id datastack_chunk status"),
    ("thread_state", 15, "holds_gil gil_requested current_exception exc_state"),
    ("err_stackitem", 15, "exc_value"),
    ("interpreter_frame", 13, "size previous executable instr_ptr localsplus owner"),
    ("interpreter_frame", 14, "stackpointer tlbc_index"),
    ("code_object", 13, "size filename name qualname linetable firstlineno argcount"),
    ("code_object", 13, "localsplusnames localspluskinds co_code_adaptive"),
    ("code_object", 14, "co_tlbc"),
    ("pyobject", 13, "size ob_type"),
    ("type_object", 13, "size tp_name tp_repr tp_flags"),
    ("type_object", 15, "tp_basicsize tp_dictoffset"),
    ("heap_type_object", 15, "size ht_cached_keys"),
    ("tuple_object", 13, "size ob_item ob_size"),
    ("list_object", 13, "size ob_item ob_size"),
    ("set_object", 14, "size used table mask"),
    ("dict_object", 13, "size ma_keys ma_values"),
    ("float_object", 13, "size ob_fval"),
    ("long_object", 13, "size lv_tag ob_digit"),
    ("bytes_object", 13, "size ob_size ob_sval"),
    ("unicode_object", 13, "size state length asciiobject_size"),
    ("unicode_object", 15, "compactunicodeobject_size"),
    ("gc", 13, "size collecting"),
    ("gc", 15, "frame generation_stats_size generation_stats"),
    ("gen_object", 14, "size gi_name gi_iframe gi_frame_state"),
];

pub struct DebugOffsets<'a> {
    /// `PY_VERSION_HEX`
    pub version: u32,
    pub is_free_threaded: bool,
    words: &'a [[u8; 8]],
}

impl<'a> DebugOffsets<'a> {
    /// None before 3.13.
    pub fn at(runtime: &'a [u8]) -> Option<Self> {
        let ([cookie, version, flag], words) = runtime.as_chunks().0.split_first_chunk()?;
        let version = u64::from_le_bytes(*version) as u32;
        (cookie == COOKIE).then_some(Self { version, is_free_threaded: *flag != [0; 8], words })
    }

    /// None if this version lacks the field.
    pub fn get(&self, structure: &str, field: &str) -> Option<u16> {
        let [_, minor, ..] = self.version.to_be_bytes();
        let rows = FIELDS.iter().filter(|&&(_, since, _)| since <= minor);
        let mut fields =
            rows.flat_map(|&(owner, _, names)| names.split(' ').map(move |it| (owner, it)));
        let index = fields.position(|found| found == (structure, field))?;
        u64::from_le_bytes(*self.words.get(index)?).try_into().ok()
    }
}
