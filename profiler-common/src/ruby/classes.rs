//! Finds the name of the class that a method belongs to.

use bytemuck::{Pod, Zeroable};

use super::objects::TYPE_MASK;
use super::{INSTANCE_METHOD, Process, SINGLETON_METHOD};
use crate::Memory;

const CLASS: u64 = 2;
const MODULE: u64 = 3;
/// A class's name is among its first instance variables, unless it was anonymous for long.
const MAX_VARIABLES: u32 = 256;
/// The size of `st_table_entry`: a hash, a key and a value.
const TABLE_ENTRY_BYTES: u64 = 24;
/// The hash of an `st_table_entry` that was deleted.
const DELETED: u64 = u64::MAX;
/// The size of `rb_shape_t`.
const SHAPE_BYTES: u64 = 32;

/// A search among a class's instance variables, where Ruby keeps its name before 3.3.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ClassReader {
    wanted: u64,
    /// The next entry of the table in 3.1, or the next shape in 3.2.
    next: u64,
    /// The end of the entries in 3.1, or the list of all shapes in 3.2.
    bound: u64,
    /// The array of values, in 3.2.
    values: u64,
    found: u64,
    /// After [`Self::name`]: [`INSTANCE_METHOD`] or [`SINGLETON_METHOD`].
    pub(super) kind: u64,
}

impl ClassReader {
    /// What should be the string that names the class, or the class that a singleton class belongs
    /// to. None for the singleton class of any other object.
    #[inline(always)]
    pub fn name<M: Memory>(&mut self, process: &Process, memory: &M, class: u64) -> Option<u64> {
        let (layout, mut class) = (&process.layout, class);
        self.kind = INSTANCE_METHOD.into();
        if flags_of(memory, class)? & u64::from(layout.singleton_flag) != 0 {
            self.kind = SINGLETON_METHOD.into();
            class = match layout.class_path {
                0 => self.variable(process, memory, class, layout.class_attached.into())?,
                _ => memory.field(class, layout.class_attached)?,
            };
            flags_of(memory, class)?;
        }
        match layout.class_path {
            0 => self.variable(process, memory, class, process.class_path_id),
            offset => memory.field(class, offset),
        }
    }

    #[inline(always)]
    fn variable<M: Memory>(
        &mut self,
        process: &Process,
        memory: &M,
        class: u64,
        id: u64,
    ) -> Option<u64> {
        (self.wanted, self.found, self.values) = (id, 0, 0);
        if process.layout.has_fixed_slots != 0 {
            // `RClass.ptr->iv_tbl`, and its `entries_bound` and `entries`.
            let table = memory.field(memory.field(class, 24)?, 8)?;
            let [count, entries]: [u64; 2] = memory.field(table, 40)?;
            self.next = entries;
            self.bound = entries.wrapping_add(count.wrapping_mul(TABLE_ENTRY_BYTES));
        } else {
            // `iv_ptr` starts the `rb_classext_t`, and the flags end with the shape's id.
            self.values = memory.field(class, 32).filter(|&values| values != 0)?;
            self.bound = memory.field(process.vm, process.layout.vm_shapes)?;
            self.next = self.shape(memory.field(class, 4)?);
        }
        let reader = &mut *self;
        M::repeat(MAX_VARIABLES, move || match reader.values {
            0 => reader.try_entry(memory),
            _ => reader.try_shape(memory),
        });
        Some(self.found).filter(|&value| value != 0)
    }

    #[inline(always)]
    fn try_entry(&mut self, memory: &impl Memory) -> Option<()> {
        (self.next < self.bound).then_some(())?;
        let [hash, key, value]: [u64; 3] = memory.read(self.next)?;
        self.next = self.next.wrapping_add(TABLE_ENTRY_BYTES);
        if key == self.wanted && hash != DELETED {
            self.found = value;
            return None;
        }
        Some(())
    }

    /// A shape adds one variable to its parent's. The root has no parent.
    #[inline(always)]
    fn try_shape(&mut self, memory: &impl Memory) -> Option<()> {
        let [name, counts, links]: [u64; 3] = memory.field(self.next, 8)?;
        if name == self.wanted {
            let index = u64::from((counts as u32).checked_sub(1)?);
            self.found = memory.read(self.values.wrapping_add(8 * index))?;
            return None;
        }
        let parent = (links >> 32) as u32;
        self.next = self.shape(parent);
        (parent != u32::MAX).then_some(())
    }

    #[inline(always)]
    fn shape(&self, id: u32) -> u64 {
        self.bound.wrapping_add(SHAPE_BYTES * u64::from(id))
    }
}

/// None unless the object is a class or a module.
#[inline(always)]
fn flags_of(memory: &impl Memory, class: u64) -> Option<u64> {
    let flags: u64 = memory.read(class)?;
    match flags & TYPE_MASK {
        CLASS => Some(flags),
        // A module uses the singleton's flag for something else.
        MODULE => Some(0),
        _ => None,
    }
}
