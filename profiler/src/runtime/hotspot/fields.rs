//! Where a class's objects have a field, by the class's own list of its fields.

use profiler_common::Memory;

use super::classes::{Class, Classes};
use super::layout::Jvm;
use super::stream::Stream;
use super::structs::Structs;
use crate::sys::remote_memory::CachedMemory;

/// Only classes of the JDK are searched, and those have a few dozen fields.
const MAX_TABLE_BYTES: usize = 16 << 10;

/// A field as a class declares it.
#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    /// The type, in the JVM's spelling.
    pub descriptor: &'static str,
}

pub struct Fields {
    /// The member of `InstanceKlass` that points to the array of fields.
    table: u16,
    array_length: u16,
    array_data: u16,
    pool: u16,
    encoding: Encoding,
}

enum Encoding {
    /// Up to JDK 20, each field takes the same number of 16-bit slots.
    Slots(Slots),
    /// Later, the array has compressed numbers. Each of these flags of a field adds one.
    Numbers { optional: u32 },
}

struct Slots {
    /// The member of `InstanceKlass` that counts the declared fields.
    count: u16,
    per_field: usize,
    name: usize,
    descriptor: usize,
    low: usize,
    high: usize,
    tag_bits: u32,
}

/// The name and the descriptor are indices of constants.
#[derive(Debug, PartialEq)]
struct Entry {
    name: u32,
    descriptor: u32,
    offset: u32,
}

impl Fields {
    pub fn of(structs: &Structs) -> Option<Self> {
        let (table, encoding) = match structs.offset("InstanceKlass::_fieldinfo_stream") {
            Some(table) => {
                let bit = |name| {
                    let place = structs.constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))?;
                    1_u32.checked_shl(place.try_into().ok()?)
                };
                let optional = bit("initialized")? | bit("generic")? | bit("contended")?;
                (table, Encoding::Numbers { optional })
            }
            None => {
                let slot =
                    |name| Some(structs.constant(&format!("FieldInfo::{name}"))? as u8 as usize);
                let slots = Slots {
                    count: structs.offset("InstanceKlass::_java_fields_count")?,
                    per_field: slot("field_slots").filter(|&it| it > 0)?,
                    name: slot("name_index_offset")?,
                    descriptor: slot("signature_index_offset")?,
                    low: slot("low_packed_offset")?,
                    high: slot("high_packed_offset")?,
                    tag_bits: structs.constant("FIELDINFO_TAG_SIZE")? as u32,
                };
                (structs.offset("InstanceKlass::_fields")?, Encoding::Slots(slots))
            }
        };
        Some(Self {
            table,
            array_length: structs.offset("Array<int>::_length")?,
            array_data: structs.offset("Array<u1>::_data")?,
            pool: structs.offset("InstanceKlass::_constants")?,
            encoding,
        })
    }

    fn entries(&self, jvm: &Jvm, memory: &CachedMemory, class: Class) -> Option<Vec<Entry>> {
        let array: u64 = memory.field(class.0, self.table)?;
        let data = |bytes: usize| {
            (bytes <= MAX_TABLE_BYTES).then_some(())?;
            memory.bytes(array.wrapping_add(self.array_data.into()), bytes)
        };
        match &self.encoding {
            Encoding::Slots(slots) => {
                let count = usize::from(memory.field::<u16>(class.0, slots.count)?);
                slots.entries(&data(2 * slots.per_field * count)?)
            }
            &Encoding::Numbers { optional } => {
                let bytes = data(memory.field::<u32>(array, self.array_length)? as usize)?;
                numbered_entries(Stream { bytes: &bytes, bias: jvm.byte_bias }, optional)
            }
        }
    }
}

/// Finds fields in one process.
pub struct FieldFinder<'a> {
    pub jvm: &'a Jvm,
    pub classes: &'a Classes,
    pub fields: &'a Fields,
    pub memory: &'a CachedMemory,
}

impl FieldFinder<'_> {
    /// None unless the class itself declares the field.
    pub fn offset(&self, class: Class, field: Field) -> Option<u16> {
        let pool = self.memory.field(class.0, self.fields.pool)?;
        let is = |index: u32, text| {
            let symbol = u16::try_from(index)
                .ok()
                .and_then(|index| self.jvm.walker.pool_entry(self.memory, pool, index));
            symbol.is_some_and(|symbol| self.classes.spells(self.memory, symbol, text))
        };
        let mut entries = self.fields.entries(self.jvm, self.memory, class)?.into_iter();
        let entry =
            entries.find(|it| is(it.name, field.name) && is(it.descriptor, field.descriptor))?;
        entry.offset.try_into().ok()
    }
}

impl Slots {
    fn entries(&self, bytes: &[u8]) -> Option<Vec<Entry>> {
        let entry = |field: &[u8]| {
            let slot = |index: usize| {
                Some(u32::from(u16::from_le_bytes(*field.get(2 * index..)?.first_chunk()?)))
            };
            let offset = (slot(self.high)? << 16 | slot(self.low)?).checked_shr(self.tag_bits)?;
            Some(Entry { name: slot(self.name)?, descriptor: slot(self.descriptor)?, offset })
        };
        bytes.chunks_exact(2 * self.per_field).map(entry).collect()
    }
}

/// The declared fields come first, and then those that the JVM has added.
fn numbered_entries(mut stream: Stream<'_>, optional: u32) -> Option<Vec<Entry>> {
    let (declared, _added) = (stream.number()?, stream.number()?);
    let entry = |_| {
        let [name, descriptor, offset, _access, flags] = [(); 5].map(|()| stream.number());
        for _ in 0..(flags? & optional).count_ones() {
            stream.number()?;
        }
        Some(Entry { name: name?, descriptor: descriptor?, offset: offset? })
    };
    (0..declared).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_adds_a_number_to_its_field() {
        let numbers = [2, 1, 7, 8, 16, 2, 0b1101, 99, 99, 9, 10, 24, 2, 0].map(|it| it + 1);
        let entries = |bytes| numbered_entries(Stream { bytes, bias: 1 }, 0b10101);
        let both = [
            Entry { name: 7, descriptor: 8, offset: 16 },
            Entry { name: 9, descriptor: 10, offset: 24 },
        ];
        assert_eq!(entries(&numbers).unwrap(), both);
        assert_eq!(entries(&numbers[..13]), None);
    }
}
