//! A JVM's loaded classes, which are outside the Java heap and do not move.

use std::iter::successors;

use profiler_common::Memory;

use super::structs::Structs;
use crate::text::printable_java;

/// No list of classes is followed further, as the process may have written a cycle.
const MAX_RELATIVES: usize = 4096;
/// An ancestor is only sought for classes of the JDK.
const MAX_ANCESTORS: usize = 8;
const MAX_NAME_BYTES: u16 = 1024;

/// The address of a `Klass`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(pub u64);

pub struct Classes {
    /// The address of the variable that points to `java.lang.Thread`.
    thread: u64,
    name: u16,
    symbol_length: u16,
    symbol_body: u16,
    parent: u16,
    first_subclass: u16,
    next_sibling: u16,
    state: u16,
    being_initialized: u64,
}

impl Classes {
    pub fn of(structs: &Structs) -> Option<Self> {
        let thread = [
            "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]",
            "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]",
        ];
        Some(Self {
            thread: thread.iter().find_map(|name| structs.address(name))?,
            name: structs.offset("Klass::_name")?,
            symbol_length: structs.offset("Symbol::_length")?,
            symbol_body: structs.offset("Symbol::_body")?,
            parent: structs.offset("Klass::_super")?,
            first_subclass: structs.offset("Klass::_subklass")?,
            next_sibling: structs.offset("Klass::_next_sibling")?,
            state: structs.offset("InstanceKlass::_init_state")?,
            being_initialized: structs.constant("InstanceKlass::being_initialized")?,
        })
    }

    /// `java.lang.Thread`. None until the JVM has loaded it.
    pub fn thread(&self, memory: &impl Memory) -> Option<Class> {
        class_at(memory, self.thread, 0)
    }

    /// Whether the JVM is so young that it has run no Java code.
    pub fn are_loading(&self, memory: &impl Memory) -> bool {
        let is_unused = |thread| self.is_in_use(memory, Class(thread)) == Some(false);
        memory.read(self.thread).is_some_and(|thread| thread == 0 || is_unused(thread))
    }

    /// `name` is in the JVM's spelling, such as `java/lang/Thread`.
    pub fn is_named(&self, memory: &impl Memory, class: Class, name: &str) -> bool {
        memory.field(class.0, self.name).is_some_and(|symbol| self.spells(memory, symbol, name))
    }

    /// As the source spells it, and printable. A hidden class's address is left out.
    pub fn name(&self, memory: &impl Memory, class: Class) -> Option<String> {
        let name = printable_java(&self.symbol(memory, memory.field(class.0, self.name)?)?);
        let element = name.trim_start_matches('[');
        let dimensions = name.len() - element.len();
        let element = if dimensions == 0 { element } else { element_type(element)? };
        Some(element.split("+0x").next()?.replace('/', ".") + &"[]".repeat(dimensions))
    }

    /// The class itself, or a class that it extends.
    pub fn ancestor(&self, memory: &impl Memory, class: Class, name: &str) -> Option<Class> {
        let all = successors(Some(class), |class| class_at(memory, class.0, self.parent));
        all.take(MAX_ANCESTORS).find(|&class| self.is_named(memory, class, name))
    }

    /// A direct subclass.
    pub fn subclass(&self, memory: &impl Memory, parent: Class, name: &str) -> Option<Class> {
        let first = class_at(memory, parent.0, self.first_subclass);
        let all = successors(first, |class| class_at(memory, class.0, self.next_sibling));
        all.take(MAX_RELATIVES).find(|&class| self.is_named(memory, class, name))
    }

    /// Whether the class's initializer has begun, without which it has no objects.
    pub fn is_in_use(&self, memory: &impl Memory, class: Class) -> Option<bool> {
        Some(u64::from(memory.field::<u8>(class.0, self.state)?) >= self.being_initialized)
    }

    /// Whether the `Symbol` at that address has this text.
    pub fn spells(&self, memory: &impl Memory, symbol: u64, text: &str) -> bool {
        memory.field::<u16>(symbol, self.symbol_length).map(usize::from) == Some(text.len())
            && self.symbol(memory, symbol).is_some_and(|bytes| bytes == text.as_bytes())
    }

    fn symbol(&self, memory: &impl Memory, symbol: u64) -> Option<Vec<u8>> {
        let length =
            memory.field(symbol, self.symbol_length).filter(|&it: &u16| it <= MAX_NAME_BYTES)?;
        let mut bytes = vec![0; length.into()];
        memory.read_into(symbol.wrapping_add(self.symbol_body.into()), &mut bytes)?;
        Some(bytes)
    }
}

/// The type that a descriptor such as `I` or `Ljava/lang/String;` stands for.
fn element_type(descriptor: &str) -> Option<&str> {
    Some(match descriptor {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => descriptor.strip_prefix('L')?.strip_suffix(';')?,
    })
}

fn class_at(memory: &impl Memory, address: u64, offset: u16) -> Option<Class> {
    memory.field(address, offset).filter(|&class| class != 0).map(Class)
}
