//! Objects in the Java heap, which the collectors move.
//!
//! | Collector | Moves objects | A reference is trusted |
//! |---|---|---|
//! | Serial, Parallel, G1 | In a pause | If no pause overlaps the reading |
//! | Shenandoah | At any time | Likewise, once the old copy's header has led to the new one |
//! | ZGC | At any time | If its colour is the current one. Otherwise it may lead to an old copy |

use profiler_common::{Arch, Memory};

use super::classes::Class;
use super::structs::Structs;
use crate::sys::remote_memory::RemoteMemory;

/// The low bits of an object's header, which say what the rest holds.
pub const TAG_MASK: u64 = 3;
const FORWARDED: u64 = 3;
/// On x86-64, generational ZGC sets one of these bits in a reference. The address is above that bit.
const Z_REMAPPED_BITS: u64 = 0xf000;
/// From this version on, the JVM's structures refer to objects through handles.
const WITH_HANDLES: u32 = 16;

/// The address of an object, until a collector moves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub u64);

/// What the heap or the JVM has stored, not null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference(u64);

pub struct HeapLayout {
    /// The address of the variable that points to the `CollectedHeap`.
    heap: u64,
    is_collecting: u16,
    collections: u16,
    collector: Collector,
    has_handles: bool,
    /// None unless references are compressed.
    references: Option<CompressionVariables>,
    class_pointers: Option<CompressionVariables>,
    class: ClassPlace,
}

#[derive(Clone, Copy)]
enum Collector {
    Pausing,
    Shenandoah,
    /// `bad_mask` is the address of the bits that no current reference has.
    Z {
        bad_mask: u64,
        is_generational: bool,
    },
}

/// The addresses of a [`Compression`]'s parts.
#[derive(Clone, Copy)]
struct CompressionVariables {
    base: u64,
    shift: u64,
}

#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u32,
}

#[derive(Clone, Copy)]
enum ClassPlace {
    Member(u16),
    /// Compact headers have the class in their top bits.
    Header {
        shift: u32,
    },
}

impl HeapLayout {
    pub fn of(structs: &Structs, major: u32) -> Option<Self> {
        let compression = |owner: &str, member: &str| {
            let address = |part| {
                let names = [
                    format!("{owner}::{part}"),
                    format!("{owner}::{member}.{part}"),
                    format!("Universe::{member}.{part}"),
                ];
                names.iter().find_map(|name| structs.address(name))
            };
            Some(CompressionVariables { base: address("_base")?, shift: address("_shift")? })
        };
        let references = compression("CompressedOops", "_narrow_oop")?;
        let class_pointers = compression("CompressedKlassPointers", "_narrow_klass")?;
        Some(Self {
            heap: structs.address("Universe::_collectedHeap")?,
            is_collecting: structs.offset_of_any(&[
                "CollectedHeap::_is_stw_gc_active",
                "CollectedHeap::_is_gc_active",
            ])?,
            collections: structs.offset("CollectedHeap::_total_collections")?,
            collector: collector(structs)?,
            has_handles: major >= WITH_HANDLES,
            references: structs.has_flag("UseCompressedOops").then_some(references),
            class_pointers: structs
                .has_flag("UseCompressedClassPointers")
                .then_some(class_pointers),
            class: match structs.has_flag("UseCompactObjectHeaders") {
                true => {
                    ClassPlace::Header { shift: structs.constant("markWord::klass_shift")? as u32 }
                }
                false => ClassPlace::Member(structs.offset("oopDesc::_metadata._klass")?),
            },
        })
    }

    /// None during a collector's pause.
    pub fn between_pauses(&self, memory: RemoteMemory) -> Option<Heap<'_>> {
        let address = memory.read(self.heap)?;
        let collections = memory.field(address, self.collections)?;
        let read = |variables: Option<CompressionVariables>| match variables {
            None => Some(None),
            Some(at) => Some(Some(Compression {
                base: memory.read(at.base)?,
                shift: memory.read(at.shift)?,
            })),
        };
        let (references, class_pointers) = (read(self.references)?, read(self.class_pointers)?);
        let heap = Heap { layout: self, memory, address, collections, references, class_pointers };
        heap.is_unmoved().then_some(heap)
    }
}

fn collector(structs: &Structs) -> Option<Collector> {
    if !structs.has_flag("UseZGC") {
        let is_shenandoah = structs.has_flag("UseShenandoahGC");
        return Some(if is_shenandoah { Collector::Shenandoah } else { Collector::Pausing });
    }
    let global = |prefix: char, name: &str| {
        let member = |name: &str| format!("{prefix}GlobalsForVMStructs::_{name}");
        let globals = structs.value(&member("instance_p"))?;
        structs.member(globals, &member(&format!("{prefix}{name}")))
    };
    // JDK 21 to 23 have both kinds, and there the names of the older start with X.
    let older = global('X', "AddressBadMask").filter(|_| !structs.has_flag("ZGenerational"));
    Some(match older.or_else(|| global('Z', "AddressBadMask")) {
        Some(bad_mask) => Collector::Z { bad_mask, is_generational: false },
        None => {
            Collector::Z { bad_mask: global('Z', "PointerLoadBadMask")?, is_generational: true }
        }
    })
}

/// What is read through this only holds if [`Self::is_unmoved`] says so afterwards.
pub struct Heap<'a> {
    layout: &'a HeapLayout,
    memory: RemoteMemory,
    address: u64,
    collections: u32,
    references: Option<Compression>,
    class_pointers: Option<Compression>,
}

impl Heap<'_> {
    /// Whether no pause has begun. A collector counts a pause while its flag is set, hence the order.
    pub fn is_unmoved(&self) -> bool {
        self.memory.field(self.address, self.layout.is_collecting) == Some(0_u8)
            && self.memory.field(self.address, self.layout.collections) == Some(self.collections)
    }

    /// The reference in a member of one of the JVM's own structures.
    pub fn root(&self, structure: u64, member: u16) -> Option<Reference> {
        let word = self.memory.field(structure, member)?;
        self.unless_null(if self.layout.has_handles { self.memory.read(word)? } else { word })
    }

    /// The object in a field. None if that is null, or not proved to be current.
    pub fn follow(&self, object: Object, field: u16) -> Option<Object> {
        let reference = match self.references {
            Some(compression) => compression.expand(self.value(object, field)?)?,
            None => self.value(object, field)?,
        };
        self.current(self.unless_null(reference)?)
    }

    pub fn value<T: bytemuck::Pod>(&self, object: Object, field: u16) -> Option<T> {
        self.memory.field(object.0, field)
    }

    pub fn header(&self, object: Object) -> Option<u64> {
        self.value(object, 0)
    }

    /// The copy that the program uses. None if that is not known.
    pub fn current(&self, reference: Reference) -> Option<Object> {
        let object = self.last_known(reference);
        match self.layout.collector {
            Collector::Pausing => Some(object),
            Collector::Shenandoah => Some(match self.header(object)? {
                header if header & TAG_MASK == FORWARDED => Object(header & !TAG_MASK),
                _ => object,
            }),
            Collector::Z { bad_mask, .. } => {
                (reference.0 & self.memory.read::<u64>(bad_mask)? == 0).then_some(object)
            }
        }
    }

    /// Where the object was when the reference was stored. Anything may be there by now.
    pub fn last_known(&self, reference: Reference) -> Object {
        match self.layout.collector {
            Collector::Z { is_generational: true, .. } => {
                Object(without_colour(Arch::HOST, reference.0))
            }
            _ => Object(reference.0),
        }
    }

    pub fn class(&self, object: Object) -> Option<Class> {
        let narrow = match (self.layout.class, self.class_pointers) {
            (ClassPlace::Member(member), None) => return self.value(object, member).map(Class),
            (ClassPlace::Member(member), Some(_)) => self.value(object, member)?,
            (ClassPlace::Header { shift }, _) => self.header(object)?.checked_shr(shift)? as u32,
        };
        self.class_pointers?.expand(narrow).map(Class)
    }

    fn unless_null(&self, word: u64) -> Option<Reference> {
        Some(Reference(word)).filter(|&it| self.last_known(it).0 != 0)
    }
}

impl Compression {
    /// None for null.
    fn expand(self, narrow: u32) -> Option<u64> {
        (narrow != 0).then_some(())?;
        self.base.checked_add(u64::from(narrow).checked_shl(self.shift)?)
    }
}

/// Zero for a word that has no colour.
fn without_colour(arch: Arch, reference: u64) -> u64 {
    let shift = match arch {
        Arch::X86_64 => (reference & Z_REMAPPED_BITS).trailing_zeros() + 1,
        Arch::Aarch64 => Z_REMAPPED_BITS.ilog2() + 1,
    };
    reference.checked_shr(shift).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_colour_has_its_own_shift() {
        let address = 0x400_0012_3458;
        for bit in 12..16 {
            assert_eq!(
                without_colour(Arch::X86_64, address << (bit + 1) | 1 << bit | 0x510),
                address
            );
            assert_eq!(without_colour(Arch::X86_64, 1 << bit | 0x510), 0);
        }
        assert_eq!(without_colour(Arch::X86_64, 0), 0);
        assert_eq!(without_colour(Arch::Aarch64, address << 16 | 0xe510), address);
    }
}
