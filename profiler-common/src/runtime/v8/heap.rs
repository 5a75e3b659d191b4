//! Reads objects of V8's heap, and checks the type of each.

use bytemuck::{Pod, Zeroable};

use super::strings::PendingPieces;
use crate::code_object::mix;
use crate::{CodeObject, Memory};

/// The low bits of a pointer to an object. A small integer has its value in the upper half.
pub(super) const OBJECT_TAG: u64 = 1;
/// A scope with this many locals has their names in a table of its own.
const MAX_LISTED_LOCALS: u64 = 75;
/// The bits of a function's flags that are its kind, and the first kind that initializes a class.
const KIND_MASK: u16 = 0x1f;
const FIRST_INITIALIZER_KIND: u16 = 24;

/// Where the members of V8's objects are, and the numbers of their types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `Map.instance_type`
    pub instance_type: u16,
    /// `JSFunction.shared`
    pub function_shared: u16,
    /// `SharedFunctionInfo.name_or_scope_info`
    pub shared_name: u16,
    /// `SharedFunctionInfo.script`
    pub shared_script: u16,
    /// `SharedFunctionInfo.flags`
    pub shared_flags: u16,
    /// `SharedFunctionInfo.function_literal_id`, which numbers the functions of a script.
    pub shared_number: u16,
    /// `Script.name`
    pub script_name: u16,
    /// `Script.source_url`, which a comment in the script sets.
    pub script_url: u16,
    /// `Script.id`, which an isolate never reuses.
    pub script_id: u16,
    /// `ScopeInfo.context_local_count`
    pub scope_locals: u16,
    /// Where the variable part of a `ScopeInfo` starts.
    pub scope_variables: u16,
    /// `String.length`
    pub string_length: u16,
    /// Where a string's characters start, or else the two words that say where they are.
    pub string_data: u16,
    /// The first type of function.
    pub first_function_type: u16,
    /// The last type of function.
    pub last_function_type: u16,
    /// The type of a `SharedFunctionInfo`.
    pub shared_type: u16,
    /// The type of a `ScopeInfo`.
    pub scope_type: u16,
    /// The type of a `Script`.
    pub script_type: u16,
    /// The type of a `BytecodeArray`.
    pub bytecode_type: u16,
    /// The first kind of function that initializes a class's static members.
    pub static_initializer_kind: u16,
}

/// What is in the function's slot, unless a marker in the context's says that the frame has none.
#[inline(always)]
pub(super) fn function_beside(function: u64, context: u64) -> Option<u64> {
    (context & 7 == OBJECT_TAG).then_some(function)
}

impl Layout {
    /// A member of an object.
    #[inline(always)]
    pub fn member<T: Pod>(memory: &(impl Memory + ?Sized), object: u64, offset: u16) -> Option<T> {
        memory.field(object.wrapping_sub(OBJECT_TAG), offset)
    }

    /// An object's instance type. None for a small integer.
    ///
    /// When the collector moves an object, it puts the new address in place of the map. The rest of
    /// the old copy stays as it is until nothing points to it, so only the map is read from the new.
    #[inline(always)]
    pub fn type_of(&self, memory: &(impl Memory + ?Sized), object: u64) -> Option<u16> {
        if object & 7 != OBJECT_TAG {
            return None;
        }
        let mut map: u64 = Self::member(memory, object, 0)?;
        if map & OBJECT_TAG == 0 {
            map = memory.read(map)?;
        }
        Self::member(memory, map, self.instance_type)
    }

    #[inline(always)]
    pub(super) fn shared_of(&self, memory: &(impl Memory + ?Sized), function: u64) -> Option<u64> {
        let types = self.first_function_type..=self.last_function_type;
        types.contains(&self.type_of(memory, function)?).then_some(())?;
        Self::member(memory, function, self.function_shared)
    }

    /// The `Script` of a `SharedFunctionInfo`. None for a function that is built in.
    #[inline(always)]
    pub fn script_of(&self, memory: &(impl Memory + ?Sized), shared: u64) -> Option<u64> {
        (self.type_of(memory, shared)? == self.shared_type).then_some(())?;
        let script = Self::member(memory, shared, self.shared_script)?;
        (self.type_of(memory, script)? == self.script_type).then_some(script)
    }

    /// Copies the names of a `SharedFunctionInfo` and of its script, and where it is in that script.
    /// `tid` stands for the isolate.
    #[inline(always)]
    pub fn describe(
        &self,
        memory: &(impl Memory + ?Sized),
        shared: u64,
        tid: u32,
        code: &mut CodeObject,
        pending: &mut PendingPieces,
    ) -> Option<()> {
        let script = self.script_of(memory, shared)?;
        code.clear();
        let id = self.function_id(memory, shared, &mut [0; 2])?;
        (code.script, code.script_id, code.key) =
            (script, (id >> 32) as u32, mix(mix(0, tid.into()), id));
        // A script's first function is its top level, whose scope is laid out otherwise.
        if id as u32 != 0 {
            code.start_character = self.start_of(memory, shared).unwrap_or(u32::MAX);
        }
        // From V8 12, an initializer has the name of its class.
        let kind = Self::member::<u16>(memory, shared, self.shared_flags)? & KIND_MASK;
        if kind >= self.static_initializer_kind {
            code.name.set(b"<static_initializer>", &mut code.key);
        } else if kind >= FIRST_INITIALIZER_KIND {
            code.name.set(b"<instance_members_initializer>", &mut code.key);
        } else {
            self.copy(
                memory,
                self.name_of(memory, shared)?,
                &mut code.name,
                pending,
                &mut code.key,
            )?;
        }
        let url = Self::member(memory, script, self.script_url)?;
        let has_url = self.is_string(memory, url);
        let file = if has_url { url } else { Self::member(memory, script, self.script_name)? };
        self.copy(memory, file, &mut code.file, pending, &mut code.key)?;
        code.key |= 1;
        Some(())
    }

    /// An id that no other function of an isolate ever has. The upper half is the script's id.
    ///
    /// `last` is a script and its id, which saves a read for as long as no script can have moved.
    #[inline(always)]
    pub fn function_id(
        &self,
        memory: &(impl Memory + ?Sized),
        shared: u64,
        last: &mut [u64; 2],
    ) -> Option<u64> {
        let script = Self::member::<u64>(memory, shared, self.shared_script)
            .filter(|it| it & 7 == OBJECT_TAG)?;
        let number: u32 = Self::member(memory, shared, self.shared_number)?;
        if last[0] != script {
            *last = [script, Self::member(memory, script, self.script_id)?];
        }
        Some(last[1] | u64::from(number))
    }

    /// A function's own name, or else the one that the parser has inferred. No string if it has neither.
    #[inline(always)]
    fn name_of(&self, memory: &(impl Memory + ?Sized), shared: u64) -> Option<u64> {
        let scope = Self::member(memory, shared, self.shared_name)?;
        if self.type_of(memory, scope) != Some(self.scope_type) {
            return Some(scope);
        }
        let [own, _, inferred]: [u64; 3] = memory.read(self.after_locals(memory, scope)?)?;
        let is_empty =
            own & OBJECT_TAG == 0 || Self::member::<u32>(memory, own, self.string_length)? == 0;
        Some(if is_empty { inferred } else { own })
    }

    /// The character at which a function's parameters start. None unless the function has been compiled.
    #[inline(always)]
    fn start_of(&self, memory: &(impl Memory + ?Sized), shared: u64) -> Option<u32> {
        let scope = Self::member(memory, shared, self.shared_name)?;
        (self.type_of(memory, scope)? == self.scope_type).then_some(())?;
        // Later versions have the position before the variable part, and earlier ones after the inferred name.
        let in_header = self.scope_locals.wrapping_add(8);
        let start: u64 = match in_header == self.scope_variables {
            true => memory.read(self.after_locals(memory, scope)?.wrapping_add(24))?,
            false => Self::member(memory, scope, in_header)?,
        };
        (start as u32 == 0).then_some((start >> 32) as u32)
    }

    /// Where a function's scope has its name, that name's slot, and the inferred name.
    /// Before those come a name and a word for each local.
    #[inline(always)]
    fn after_locals(&self, memory: &(impl Memory + ?Sized), scope: u64) -> Option<u64> {
        let locals = Self::member::<u64>(memory, scope, self.scope_locals)? >> 32;
        let words = locals + if locals < MAX_LISTED_LOCALS { locals } else { 1 };
        Some(
            scope
                .wrapping_sub(OBJECT_TAG)
                .wrapping_add(8 * words + u64::from(self.scope_variables)),
        )
    }
}
