//! The tables in which HotSpot describes its own structures to debuggers.

use std::ffi::CStr;

use foldhash::HashMap;
use profiler_common::Memory;

use crate::binary::{Elf, SymbolKind};
use crate::sys::remote_memory::CachedMemory;

const PREFIX: &str = "gHotSpotVM";
/// Each table, and that of the flags, has about a thousand entries.
const MAX_ENTRIES: u64 = 8192;
const MAX_TEXT_BYTES: u64 = 4096;

/// Variables that the tables leave out, and that a stripped library has no symbols for.
const PRIVATE: [&str; 6] = [
    "_ZN12StubCodeDesc",
    "_ZN12StubRoutines19_cont",
    "_ZN17ContinuationEntry",
    "_ZN23InstanceStackChunkKlass",
    "_ZN26jdk_internal_vm_StackChunk",
    "_ZN28jdk_internal_vm_Continuation",
];

/// The variables that lead to the tables, by the rest of their names, and the private ones.
pub struct Exports(pub HashMap<String, u64>);

impl Exports {
    /// None unless the file exports the variables of HotSpot.
    pub fn of(elf: &Elf) -> Option<Self> {
        let all = elf.find_by_prefix(SymbolKind::ExportedVariables, &[PREFIX]).into_iter();
        let mut all =
            HashMap::from_iter(all.map(|it| (it.name[PREFIX.len()..].into(), it.range.start.0)));
        all.contains_key("Structs").then_some(())?;
        let private = elf.find_by_prefix(SymbolKind::Variables, &PRIVATE);
        all.extend(private.into_iter().map(|it| (it.name, it.range.start.0)));
        Some(Self(all))
    }

    /// The address in the file of the static member `owner::name`.
    pub fn private(&self, owner: &str, name: &str) -> Option<u64> {
        self.0.get(&format!("_ZN{}{owner}{}{name}E", owner.len(), name.len())).copied()
    }
}

pub struct Structs {
    memory: CachedMemory,
    /// By `Type::member`: its offset, or its address if it is static. Then the address of its type's name.
    members: HashMap<String, (u64, u64)>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, u64>,
}

impl Structs {
    /// Reads from the process, because older versions fill the tables in as they are loaded.
    pub fn read(pid: u32, exports: &Exports, load_bias: u64) -> Option<Self> {
        let memory = CachedMemory::new(pid);
        let exported =
            |name: &str| memory.read::<u64>(load_bias.wrapping_add(*exports.0.get(name)?));
        let entries = |kind: &str| {
            let (first, stride) =
                (exported(&format!("{kind}s"))?, exported(&format!("{kind}EntryArrayStride"))?);
            Some((0..MAX_ENTRIES).map(move |index| first.wrapping_add(index.wrapping_mul(stride))))
        };
        let word = |entry: u64, offset| memory.read::<u64>(entry.wrapping_add(offset));
        let text = |entry, offset| c_string(&memory, word(entry, offset)?);

        let [owner, name, declared, is_static, offset, address] =
            ["TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"]
                .map(|it| exported(&format!("StructEntry{it}Offset")));
        let members = entries("Struct")?.map_while(|entry| {
            let value =
                word(entry, if word(entry, is_static?)? as u32 == 0 { offset? } else { address? })?;
            let name = format!("{}::{}", text(entry, owner?)?, text(entry, name?)?);
            Some((name, (value, word(entry, declared?)?)))
        });
        let [name, size] = ["TypeName", "Size"].map(|it| exported(&format!("TypeEntry{it}Offset")));
        let sizes =
            entries("Type")?.map_while(|entry| Some((text(entry, name?)?, word(entry, size?)?)));
        let mut constants = HashMap::default();
        for (kind, mask) in [("IntConstant", u32::MAX.into()), ("LongConstant", u64::MAX)] {
            let [name, value] =
                ["Name", "Value"].map(|it| exported(&format!("{kind}Entry{it}Offset")));
            let constant = |entry| Some((text(entry, name?)?, word(entry, value?)? & mask));
            constants.extend(entries(kind).into_iter().flatten().map_while(constant));
        }
        Some(Self { members: members.collect(), sizes: sizes.collect(), constants, memory })
    }

    /// The offset of the first of these members that exists.
    pub fn offset_of_any(&self, names: &[&str]) -> Option<u16> {
        names.iter().find_map(|name| self.offset(name))
    }

    pub fn offset(&self, name: &str) -> Option<u16> {
        self.address(name)?.try_into().ok()
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.members.get(name)?.0)
    }

    /// The size of a member's type.
    pub fn width(&self, name: &str) -> Option<u16> {
        let declared = c_string(&self.memory, self.members.get(name)?.1)?;
        if declared.ends_with('*') { Some(8) } else { self.size(&declared) }
    }

    pub fn size(&self, name: &str) -> Option<u16> {
        (*self.sizes.get(name)?).try_into().ok()
    }

    pub fn constant(&self, name: &str) -> Option<u64> {
        self.constants.get(name).copied()
    }

    pub fn value<T: bytemuck::Pod>(&self, name: &str) -> Option<T> {
        self.memory.read(self.address(name)?)
    }

    /// A member of the structure at `address`.
    pub fn member<T: bytemuck::Pod>(&self, address: u64, name: &str) -> Option<T> {
        self.memory.field(address, self.offset(name)?)
    }

    /// The start of the string that a static member points to.
    pub fn text(&self, name: &str) -> Option<String> {
        let start: u64 = self.value(name)?;
        let byte = |at| self.memory.read::<u8>(start.wrapping_add(at)).filter(|&byte| byte != 0);
        Some(String::from_utf8_lossy(&Vec::from_iter((0..MAX_TEXT_BYTES).map_while(byte))).into())
    }

    /// Whether an option such as `-XX:+Name` is on.
    pub fn has_flag(&self, wanted: &str) -> bool {
        self.flag(wanted).and_then(|address| self.memory.read(address)) == Some(1_u8)
    }

    /// The address of an option's value.
    pub fn flag(&self, wanted: &str) -> Option<u64> {
        let (first, count): (u64, u64) =
            (self.value("JVMFlag::flags")?, self.value("JVMFlag::numFlags")?);
        let (size, name) = (u64::from(self.size("JVMFlag")?), self.offset("JVMFlag::_name")?);
        let name_of = |flag| c_string(&self.memory, self.memory.field(flag, name)?);
        let mut flags = (0..count.min(MAX_ENTRIES)).map(|index| first.wrapping_add(index * size));
        let flag = flags.find(|&flag| name_of(flag).is_some_and(|name| name == wanted))?;
        self.memory.field(flag, self.offset("JVMFlag::_addr")?)
    }
}

/// A longer one is cut.
pub(super) fn c_string(memory: &impl Memory, address: u64) -> Option<String> {
    let bytes: [u8; 64] = memory.read(address)?;
    let text = CStr::from_bytes_until_nul(&bytes).map_or(&bytes[..], CStr::to_bytes);
    Some(String::from_utf8_lossy(text).into_owned())
}
