//! Where V8 keeps things. It exports most of that, as the integers `v8dbg_*`.

use std::ops::Range;

use foldhash::HashMap;
use profiler_common::runtime::v8;

use super::safepoints;
use super::translations::Opcodes;
use crate::binary::{Elf, SymbolKind};
use crate::process::FileId;

const PREFIX: &str = "v8dbg_";
const VERSION: [&str; 2] = ["_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E"];
/// The versions of V8 in Node 20, 22, 24, 25 and 26. Some of a layout is not exported, and was checked
/// against each of these, so no other version is read.
const VERSIONS: [Version; 5] = [(11, 3), (12, 4), (13, 6), (14, 1), (14, 6)];
pub const SUPPORTED: &str = "Node 20, 22, 24, 25 or 26, without pointer compression";
/// V8 11 does not export the last of its types of function.
const MORE_FUNCTION_TYPES: u16 = 16;

/// The major and the minor number.
type Version = (i32, i32);

pub struct V8 {
    pub file: FileId,
    pub walker: v8::Layout,
    pub code: CodeLayout,
    /// `Script.source` and `Script.line_offset`
    pub script_source: u16,
    pub script_first_line: u16,
    /// What stands in place of the context in a frame of a regular expression.
    pub regexp_marker: u64,
}

/// The layout of generated code, and of what describes it.
#[cfg_attr(test, derive(Default))]
pub struct CodeLayout {
    /// The size of an `InstructionStream`'s header. Its `Code` follows its map.
    pub stream_header: u16,
    pub stream_type: u16,
    /// Members of `Code`. The size of its tables follows that of its instructions.
    pub start: u16,
    pub size: u16,
    pub flags: u16,
    pub deoptimization: u16,
    pub positions: u16,
    /// The bits of the flags that are its kind. Maglev's and TurboFan's kinds follow `baseline_kind`.
    pub kind_mask: u16,
    pub baseline_kind: u16,
    /// Indexes in the deoptimization data. The offset of the exits follows the inlinings.
    pub literals: u16,
    pub inlinings: u16,
    pub shared: u16,
    pub optimization_id: u16,
    /// Where a wrapper has the `SharedFunctionInfo`, from V8 13.
    pub wrapped_shared: Option<u16>,
    /// How many bits of an entry in a position table come before its step in the code.
    pub position_flag_bits: u32,
    /// Whether a slow path has the position of the jump to it. In V8 11 an allocation's jump has none.
    pub follows_jumps: bool,
    /// See [`safepoints::Format::length`].
    pub safepoint_length: usize,
    /// Only set for the versions whose Maglev records no positions.
    pub opcodes: Option<Opcodes>,
}

impl CodeLayout {
    /// None unless code with these flags is optimized.
    pub fn safepoints(&self, flags: u16) -> Option<safepoints::Format> {
        let tier = (flags & self.kind_mask).checked_sub(self.baseline_kind)?;
        matches!(tier, 1 | 2)
            .then_some(safepoints::Format { length: self.safepoint_length, is_maglev: tier == 1 })
    }
}

/// The integers that a file exports about its V8, by name.
pub struct Constants(HashMap<String, i32>);

impl Constants {
    pub fn of(elf: &Elf) -> Self {
        let prefixes = [PREFIX, VERSION[0], VERSION[1]];
        let variables = elf.find_by_prefix(SymbolKind::ExportedVariables, &prefixes);
        let values = variables.into_iter().map(|symbol| {
            // A zero is in no part of the file.
            let Range { start, end } = symbol.range;
            let bytes = elf.bytes(start..end.min(start + 8));
            // A member's name ends with its type, which changes far more often.
            let name = Vec::from_iter(symbol.name.trim_start_matches(PREFIX).split("__"));
            let parts = if name[0].starts_with("class_") { 2 } else { 1 };
            (
                name[..parts.min(name.len())].join("."),
                bytes.try_into().map_or(0, i32::from_le_bytes),
            )
        });
        Self(values.collect())
    }

    /// None if the file has no V8.
    pub fn version(&self) -> Option<Version> {
        Some((*self.0.get(VERSION[0])?, *self.0.get(VERSION[1])?))
    }

    fn get(&self, name: &str) -> Option<u16> {
        (*self.0.get(name)?).try_into().ok().filter(|&value| value < 1 << 15)
    }

    fn member(&self, name: &str) -> Option<u16> {
        self.get(&format!("class_{name}"))
    }

    /// None unless this version, and this build of it, are supported.
    pub fn v8(&self, file: FileId, version: Version) -> Option<V8> {
        VERSIONS.contains(&version).then_some(())?;
        let frame = ["off_fp_function", "off_fp_context", "off_fp_bytecode_array"];
        let has_usual_frames =
            frame.map(|name| self.0.get(name).copied()) == [-16, -8, -32].map(Some);
        // The members of a script that are not exported lie between and right after these.
        let script =
            ["name", "line_ends", "eval_from_position", "compiled_lazy_function_positions"];
        let has_usual_scripts =
            script.map(|name| self.member(&format!("Script.{name}"))) == [16, 56, 80, 96].map(Some);
        (self.get("TaggedSize") == Some(8) && has_usual_frames && has_usual_scripts)
            .then_some(())?;
        Some(V8 {
            file,
            walker: self.walker(version)?,
            code: self.code(version.0)?,
            script_source: self.member("Script.source")?,
            script_first_line: self.member("Script.name")? + 8,
            regexp_marker: 2 * u64::from(self.get("frametype_IrregexpFrame")?),
        })
    }

    fn walker(&self, version: Version) -> Option<v8::Layout> {
        let in_scope = |name| self.get(name)?.checked_add(1)?.checked_mul(8);
        let function = self.get("type_JSFunction")?;
        Some(v8::Layout {
            instance_type: self.member("Map.instance_type")?,
            function_shared: self.member("JSFunction.shared")?,
            shared_name: self.member("SharedFunctionInfo.name_or_scope_info")?,
            shared_script: (self.member("SharedFunctionInfo.script"))
                .or(self.member("SharedFunctionInfo.script_or_debug_info"))?,
            shared_flags: self.member("SharedFunctionInfo.flags")?,
            shared_number: self.member("SharedFunctionInfo.flags")? + 4,
            script_name: self.member("Script.name")?,
            script_url: self.member("Script.compiled_lazy_function_positions")? + 16,
            script_id: self.member("Script.line_ends")? + 8,
            scope_locals: in_scope("scopeinfo_idx_ncontextlocals")?,
            scope_variables: in_scope("scopeinfo_idx_first_vars")?,
            string_length: self.member("String.length")?,
            string_data: self.member("SeqOneByteString.chars")?,
            first_function_type: function,
            last_function_type: self
                .get("LastJSFunctionType")
                .unwrap_or(function + MORE_FUNCTION_TYPES),
            shared_type: self.get("type_SharedFunctionInfo")?,
            scope_type: self.get("type_ScopeInfo")?,
            script_type: self.get("type_Script")?,
            bytecode_type: self.get("type_BytecodeArray")?,
            static_initializer_kind: if version < (14, 6) { 25 } else { 26 },
        })
    }

    /// V8 11 exports two of these members of `Code`, and later versions the other three.
    fn code(&self, major: i32) -> Option<CodeLayout> {
        let index = |name| self.get(&format!("DeoptimizationData{name}Index"));
        Some(CodeLayout {
            stream_header: self.member("InstructionStream.instruction_start")?,
            stream_type: self.get("type_InstructionStream")?,
            start: self.member("Code.instruction_start").unwrap_or(40),
            size: self.member("Code.instruction_size").unwrap_or(56),
            flags: self.member("Code.flags").unwrap_or(48),
            kind_mask: self.get("CodeKindFieldMask")?,
            baseline_kind: self.get("CodeKindBaseline")?,
            deoptimization: self.member("Code.deoptimization_data").unwrap_or(8),
            positions: self.member("Code.source_position_table").unwrap_or(16),
            literals: index("LiteralArray")?,
            inlinings: index("InliningPositions")?,
            shared: index("SharedFunctionInfo").or(index("WrappedSharedFunctionInfo"))?,
            optimization_id: index("OptimizationId")?,
            wrapped_shared: self.member("SharedFunctionInfoWrapper.shared_info"),
            position_flag_bits: if major < 14 { 1 } else { 2 },
            follows_jumps: major > 11,
            safepoint_length: if major < 13 { 0 } else { 4 },
            opcodes: match major {
                12 => Some(Opcodes::V8_12_4),
                13 => Some(Opcodes::V8_13_6),
                _ => None,
            },
        })
    }
}
