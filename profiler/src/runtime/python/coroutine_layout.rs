//! Where CPython keeps what a suspended coroutine awaits.

use std::ops::RangeInclusive;

use super::debug_offsets::DebugOffsets;

/// The objects that lead to a task, or from one coroutine to the next.
#[derive(Clone, Copy, Default)]
pub struct ObjectLayout {
    /// `PyObject.ob_type`, and the size of `PyObject`.
    pub object_type: u16,
    pub object_bytes: u16,
    /// `PyTypeObject.tp_name` and `tp_flags`, and the size of `PyTypeObject`.
    pub type_name: u16,
    pub type_flags: u16,
    pub type_bytes: u16,
    /// The size of `PyASCIIObject`.
    pub ascii_data: u16,
    /// `PyDictObject.ma_keys` and `ma_values`
    pub dict_keys: u16,
    pub dict_values: u16,
    /// `MANAGED_DICT_OFFSET`, negated.
    pub dict_before_object: u16,
    /// `PySetObject.table` and `mask`
    pub set_table: u16,
    pub set_mask: u16,
    /// `PyInterpreterState.imports.modules`
    pub modules: u16,
}

impl ObjectLayout {
    fn of(offsets: &DebugOffsets<'_>) -> Option<Self> {
        Some(Self {
            object_type: offsets.get("pyobject", "ob_type")?,
            object_bytes: offsets.get("pyobject", "size")?,
            type_name: offsets.get("type_object", "tp_name")?,
            type_flags: offsets.get("type_object", "tp_flags")?,
            type_bytes: offsets.get("type_object", "size")?,
            ascii_data: offsets.get("unicode_object", "asciiobject_size")?,
            dict_keys: offsets.get("dict_object", "ma_keys")?,
            dict_values: offsets.get("dict_object", "ma_values")?,
            dict_before_object: if offsets.is_free_threaded { 8 } else { 24 },
            set_table: offsets.get("set_object", "table")?,
            set_mask: offsets.get("set_object", "mask")?,
            modules: offsets.get("interpreter_state", "imports_modules")?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct CoroutineLayout {
    pub objects: ObjectLayout,
    /// `PyGenObject.gi_iframe` and `gi_frame_state`
    pub frame: u16,
    pub state: u16,
    /// The size of `_PyInterpreterFrame`, without its variables.
    pub frame_bytes: u16,
    /// `_PyInterpreterFrame.stackpointer`
    pub stack_pointer: u16,
    /// How far below the stack pointer the awaited object is.
    pub awaited_depth: u64,
    /// `FRAME_SUSPENDED`
    pub suspended: i8,
    /// The last state that is a kind of `FRAME_SUSPENDED_YIELD_FROM`.
    pub last_awaiting: i8,
}

impl CoroutineLayout {
    /// None before 3.14.
    pub fn of(runtime: &[u8]) -> Option<Self> {
        let offsets = DebugOffsets::at(runtime)?;
        // 3.15 renumbered the states, and keeps an index above the awaited object.
        let (suspended, last_awaiting, awaited_depth) = match offsets.version.to_be_bytes() {
            [3, 14, ..] => (-2, -1, 8),
            [3, 15, ..] => (1, 3, 16),
            _ => return None,
        };
        Some(Self {
            objects: ObjectLayout::of(&offsets)?,
            frame: offsets.get("gen_object", "gi_iframe")?,
            state: offsets.get("gen_object", "gi_frame_state")?,
            frame_bytes: offsets.get("interpreter_frame", "localsplus")?,
            stack_pointer: offsets.get("interpreter_frame", "stackpointer")?,
            awaited_depth,
            suspended,
            last_awaiting,
        })
    }

    /// The states of a coroutine that is suspended in an `await`.
    pub fn awaiting(&self) -> RangeInclusive<i8> {
        self.suspended + 1..=self.last_awaiting
    }
}
