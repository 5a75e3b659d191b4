//! Reads Python's own objects: types, dictionaries, sets and the attributes of instances.

use profiler_common::Memory;

use crate::runtime::python::coroutine_layout::{AttributeValues, ObjectLayout};

/// `Py_TPFLAGS_INLINE_VALUES`, `Py_TPFLAGS_MANAGED_DICT` and `Py_TPFLAGS_HEAPTYPE`
const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;
const HEAP_TYPE: u64 = 1 << 9;
/// The distances from `tp_name` to `tp_basicsize`, `tp_itemsize`, `tp_iter` and `tp_base`.
const TYPE_SIZE: u64 = 8;
const TYPE_ITEM_SIZE: u64 = 16;
const TYPE_ITER: u64 = 192;
const TYPE_BASE: u64 = 232;
/// From the end of `PyTypeObject` in a heap type: `ht_cached_keys`. `am_await` comes first there.
const CACHED_KEYS: u64 = 464;
/// The most entries that are read of a dictionary, or of a set's table.
const MAX_DICT_ENTRIES: u64 = 1 << 16;
const MAX_SET_ENTRIES: u64 = 1 << 20;
const MAX_SLOTS: u64 = 64;
const MAX_TYPE_NAME_BYTES: u64 = 64;

pub struct Objects<'a, M> {
    pub layout: &'a ObjectLayout,
    pub memory: &'a M,
}

/// A key and its value.
pub type Item = [u64; 2];

impl<M: Memory> Objects<'_, M> {
    pub fn type_of(&self, object: u64) -> Option<u64> {
        self.memory.field(object, self.layout.object_type)
    }

    /// The start of a type's name.
    pub fn type_name(&self, of_type: u64) -> Option<Vec<u8>> {
        let name: u64 = self.memory.field(of_type, self.layout.type_name)?;
        let bytes = (0..MAX_TYPE_NAME_BYTES).map(|at| self.memory.read(name.wrapping_add(at)));
        bytes.take_while(|&byte| byte != Some(0)).collect()
    }

    pub fn is_heap_type(&self, of_type: u64) -> Option<bool> {
        Some(self.flags(of_type)? & HEAP_TYPE != 0)
    }

    pub fn base_of(&self, of_type: u64) -> Option<u64> {
        self.memory.field(of_type.wrapping_add(TYPE_BASE), self.layout.type_name)
    }

    pub fn has_variable_size(&self, of_type: u64) -> Option<bool> {
        let item_size = of_type.wrapping_add(TYPE_ITEM_SIZE);
        Some(self.memory.field::<u64>(item_size, self.layout.type_name)? != 0)
    }

    /// Whether a heap type has `__await__` or `__iter__`.
    pub fn is_awaitable(&self, of_type: u64) -> Option<bool> {
        let iterate: u64 =
            self.memory.field(of_type.wrapping_add(TYPE_ITER), self.layout.type_name)?;
        Some(iterate != 0 || self.memory.field::<u64>(of_type, self.layout.type_bytes)? != 0)
    }

    /// The first member of an object: a module's dictionary, a length, or what a weak reference refers to.
    pub fn first_member(&self, object: u64) -> Option<u64> {
        self.memory.field(object, self.layout.object_bytes)
    }

    /// Whether `object` is a `str` with this ASCII text.
    pub fn is_text(&self, object: u64, text: &str) -> bool {
        let has_text = || {
            let mut found = vec![0; text.len()];
            self.memory
                .read_into(object.wrapping_add(self.layout.ascii_data.into()), &mut found)?;
            Some(found == text.as_bytes())
        };
        self.first_member(object) == Some(text.len() as u64) && has_text() == Some(true)
    }

    pub fn find(&self, items: &[Item], name: &str) -> Option<u64> {
        items.iter().find(|&&[key, _]| self.is_text(key, name)).map(|&[_, value]| value)
    }

    pub fn dict_items(&self, dict: u64) -> Option<Vec<Item>> {
        let keys = self.memory.field(dict, self.layout.dict_keys)?;
        self.items(keys, self.memory.field(dict, self.layout.dict_values)?)
    }

    /// The attributes of an instance, without its `__slots__`.
    pub fn attributes(&self, object: u64) -> Option<Vec<Item>> {
        let of_type = self.type_of(object)?;
        let flags = self.flags(of_type)?;
        let with_shared_keys = |values| {
            let keys = of_type.wrapping_add(CACHED_KEYS);
            self.items(self.memory.field(keys, self.layout.type_bytes)?, values)
        };
        if flags & INLINE_VALUES != 0 {
            let values = object.wrapping_add(self.instance_bytes(of_type)?);
            let [_, _, _, is_valid]: [u8; 4] = self.memory.read(values)?;
            if is_valid != 0 {
                return with_shared_keys(values);
            }
        }
        if flags & MANAGED_DICT == 0 {
            return Some(Vec::new());
        }
        let pointer = object.wrapping_sub(self.layout.dict_before_object.into());
        let dict: u64 = self.memory.read(pointer)?;
        let values = match self.layout.attribute_values {
            AttributeValues::BesideDict => self.memory.read(pointer.wrapping_sub(8))?,
            AttributeValues::InPlaceOfDict if dict & 1 != 0 => dict.wrapping_add(1),
            _ => 0,
        };
        match (values, dict) {
            (0, 0) => Some(Vec::new()),
            (0, _) => self.dict_items(dict),
            _ => with_shared_keys(values),
        }
    }

    /// The values of an instance's attributes and of its `__slots__`.
    pub fn referents(&self, object: u64) -> Option<Vec<u64>> {
        let header = self.layout.object_bytes.into();
        let slots = self.instance_bytes(self.type_of(object)?)?.checked_sub(header)? / 8;
        let mut referents = self.words(object.wrapping_add(header), slots, MAX_SLOTS)?;
        referents.extend(self.attributes(object)?.into_iter().map(|[_, value]| value));
        Some(referents)
    }

    pub fn set_members(&self, set: u64) -> Option<Vec<u64>> {
        let entries = self.memory.field::<u64>(set, self.layout.set_mask)?.checked_add(1)?;
        let table = self.memory.field(set, self.layout.set_table)?;
        let words = self.words(table, entries.checked_mul(2)?, 2 * MAX_SET_ENTRIES)?;
        // A member that was removed leaves the hash -1.
        let used = words.as_chunks().0.iter().filter(|&&[key, hash]| key != 0 && hash != u64::MAX);
        Some(used.map(|&[key, _]| key).collect())
    }

    /// None if `count` is over `limit`.
    pub fn words(&self, address: u64, count: u64, limit: u64) -> Option<Vec<u64>> {
        let mut words = vec![0; (count <= limit).then_some(count)? as usize];
        self.memory.read_into(address, bytemuck::cast_slice_mut(&mut words))?;
        Some(words)
    }

    /// From a `PyDictKeysObject`, and from `PyDictValues` unless `values` is zero.
    fn items(&self, keys: u64, values: u64) -> Option<Vec<Item>> {
        let [_, sizes, _, count]: [u64; 4] = self.memory.read(keys)?;
        let [_, log2_index_bytes, kind, ..] = sizes.to_le_bytes();
        // An entry begins with a hash unless all keys are strings.
        let width = if kind == 0 { 3 } else { 2 };
        let start = keys.wrapping_add(32).wrapping_add(1_u64.checked_shl(log2_index_bytes.into())?);
        let entries = self.words(start, count.checked_mul(width)?, width * MAX_DICT_ENTRIES)?;
        let entries = entries.chunks(width as usize).filter_map(|it| it.last_chunk().copied());
        let mut items: Vec<Item> = entries.collect();
        if values != 0 {
            let (values, count) = match self.layout.attribute_values {
                AttributeValues::Inline => {
                    (values.wrapping_add(8), count.min(self.memory.read::<u8>(values)?.into()))
                }
                _ => (values, count),
            };
            let values = self.words(values, count, u8::MAX.into())?;
            items = items.iter().zip(values).map(|(&[key, _], value)| [key, value]).collect();
        }
        items.retain(|&[key, value]| key != 0 && value != 0);
        Some(items)
    }

    fn flags(&self, of_type: u64) -> Option<u64> {
        self.memory.field(of_type, self.layout.type_flags)
    }

    pub fn instance_bytes(&self, of_type: u64) -> Option<u64> {
        self.memory.field(of_type.wrapping_add(TYPE_SIZE), self.layout.type_name)
    }
}
