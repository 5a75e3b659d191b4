//! Where CPython keeps what a suspended coroutine awaits.

use std::ops::RangeInclusive;

use super::debug_offsets::DebugOffsets;
use super::layout::Version;

/// Where an instance keeps the values of its attributes until it needs a dictionary.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum AttributeValues {
    /// 3.11 has a pointer to them just before the pointer to the dictionary.
    BesideDict,
    /// 3.12 has a pointer to them, less one, in place of the pointer to the dictionary.
    InPlaceOfDict,
    /// Later versions have them after the object, with a header.
    #[default]
    Inline,
}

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
    pub attribute_values: AttributeValues,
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
            attribute_values: AttributeValues::Inline,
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
    pub stack_top: StackTop,
    /// How far below the top of the stack the awaited object is.
    pub awaited_depth: u64,
    /// `FRAME_SUSPENDED`
    pub suspended: i8,
    /// The last state that is a kind of `FRAME_SUSPENDED_YIELD_FROM`. None before 3.13, where only
    /// the next instruction tells an `await` from a `yield`.
    pub last_awaiting: Option<i8>,
}

/// The member of `_PyInterpreterFrame` that says where its value stack ends.
#[derive(Clone, Copy)]
pub enum StackTop {
    /// `stacktop`, which counts from the first variable.
    Index(u16),
    /// `stackpointer`, from 3.14.
    Pointer(u16),
}

impl CoroutineLayout {
    /// `runtime` is the start of `_PyRuntime`. None for a version that we do not know.
    pub fn of(version: Version, runtime: &[u8]) -> Option<Self> {
        let offsets = DebugOffsets::at(runtime);
        match version.minor() {
            11 => Some(PYTHON_3_11),
            12 => Some(PYTHON_3_12),
            13 => {
                let objects = ObjectLayout {
                    modules: offsets?.get("interpreter_state", "imports_modules")?,
                    attribute_values: AttributeValues::Inline,
                    ..PYTHON_3_12.objects
                };
                Some(Self { objects, suspended: -2, last_awaiting: Some(-1), ..PYTHON_3_12 })
            }
            14 => Self::declared(&offsets?),
            // 3.15 renumbered the states, and keeps an index above the awaited object.
            15 => Some(Self {
                suspended: 1,
                last_awaiting: Some(3),
                awaited_depth: 16,
                ..Self::declared(&offsets?)?
            }),
            _ => None,
        }
    }

    fn declared(offsets: &DebugOffsets<'_>) -> Option<Self> {
        Some(Self {
            objects: ObjectLayout::of(offsets)?,
            frame: offsets.get("gen_object", "gi_iframe")?,
            state: offsets.get("gen_object", "gi_frame_state")?,
            frame_bytes: offsets.get("interpreter_frame", "localsplus")?,
            stack_top: StackTop::Pointer(offsets.get("interpreter_frame", "stackpointer")?),
            awaited_depth: 8,
            suspended: -2,
            last_awaiting: Some(-1),
        })
    }

    /// The states of a coroutine that is suspended, in an `await` or at a `yield`.
    pub fn suspended_states(&self) -> RangeInclusive<i8> {
        self.suspended..=self.last_awaiting.unwrap_or(self.suspended)
    }
}

const PYTHON_3_11: CoroutineLayout = CoroutineLayout {
    objects: ObjectLayout {
        object_type: 8,
        object_bytes: 16,
        type_name: 24,
        type_flags: 168,
        type_bytes: 408,
        ascii_data: 48,
        dict_keys: 32,
        dict_values: 40,
        dict_before_object: 24,
        attribute_values: AttributeValues::BesideDict,
        set_table: 40,
        set_mask: 32,
        modules: 888,
    },
    frame: 80,
    state: 75,
    frame_bytes: 72,
    stack_top: StackTop::Index(64),
    awaited_depth: 8,
    suspended: -1,
    last_awaiting: None,
};

const PYTHON_3_12: CoroutineLayout = CoroutineLayout {
    objects: ObjectLayout {
        type_bytes: 416,
        ascii_data: 40,
        attribute_values: AttributeValues::InPlaceOfDict,
        modules: 944,
        ..PYTHON_3_11.objects
    },
    frame: 72,
    state: 67,
    ..PYTHON_3_11
};
