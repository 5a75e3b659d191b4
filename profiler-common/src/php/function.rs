//! Reads what names one of PHP's functions. The next request reuses that memory.

use core::borrow::BorrowMut;

use bytemuck::{Pod, Zeroable};

use super::Layout;
use super::structures::{CLASS_NAME, FunctionHead, Source, ZendString};
use crate::code_object::{Span, mix};
use crate::{CodeObject, Memory, Text, WalkHost};

/// The [`CodeObject::kind`] of a function that is written in C.
pub const BUILT_IN: u32 = 1;
/// The [`CodeObject::kind`] of an anonymous function.
pub const CLOSURE: u32 = 2;

/// The function of the frame that is being walked.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Function {
    pub head: FunctionHead,
    /// Zeros for a built-in function.
    pub source: Source,
    name: Name,
    class: Name,
    file: Name,
    /// A hash of the three strings' addresses and of their own hashes, which stand for their bytes.
    identity: u64,
    /// Non-zero if one of the strings has no hash yet.
    lacks_identity: u64,
}

/// The bytes of a string. Zeros if there is none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Name {
    address: u64,
    bytes: u64,
}

impl Function {
    /// Sends the names of the function at `address`, whose `head` has been read, and returns their key.
    #[inline(always)]
    pub fn announce<H: WalkHost>(
        &mut self,
        layout: &Layout,
        host: &mut H,
        code: &mut H::CodeBuffer,
        address: u64,
    ) -> Option<u64> {
        self.find_names(layout, host, address)?;
        let identity = if self.lacks_identity == 0 { self.identity | 1 } else { 0 };
        if let Some(key) = host.sent_key(identity) {
            return Some(key);
        }
        let key = self.describe(host, code.borrow_mut())?;
        if host.send_code(code).is_some() {
            host.set_sent_key(identity, key);
        }
        Some(key)
    }

    #[inline(always)]
    fn find_names(&mut self, layout: &Layout, memory: &impl Memory, address: u64) -> Option<()> {
        if self.head.is_built_in() {
            self.source = Source::zeroed();
        } else {
            self.source = memory.field(address, layout.source)?;
            (self.head.is_script() && self.source.file != 0).then_some(())?;
        }
        (self.identity, self.lacks_identity) = (self.seed(), 0);
        // A file that a method includes runs in that method's class.
        let has_class = self.head.class != 0 && self.head.name != 0;
        let class = if has_class { memory.field(self.head.class, CLASS_NAME)? } else { 0 };
        self.class = self.find_name(memory, class)?;
        self.name = self.find_name(memory, self.head.name)?;
        self.file = self.find_name(memory, self.source.file)?;
        Some(())
    }

    #[inline(always)]
    fn find_name(&mut self, memory: &impl Memory, string: u64) -> Option<Name> {
        self.identity = mix(self.identity, string);
        if string == 0 {
            return Some(Name::zeroed());
        }
        let ZendString { hash, bytes, .. } = ZendString::at(memory, string)?;
        self.identity = mix(self.identity, hash ^ bytes << 40);
        self.lacks_identity |= u64::from(hash == 0);
        Some(Name { address: string.wrapping_add(size_of::<ZendString>() as u64), bytes })
    }

    #[inline(always)]
    fn describe(&self, memory: &impl Memory, code: &mut CodeObject) -> Option<u64> {
        code.clear();
        (code.first_line, code.kind, code.key) = (self.source.first_line, self.kind(), self.seed());
        self.class.copy_to(&mut code.owner, memory, &mut code.key)?;
        self.name.copy_to(&mut code.name, memory, &mut code.key)?;
        self.file.copy_to(&mut code.file, memory, &mut code.key)?;
        code.key |= 1;
        Some(code.key)
    }

    #[inline(always)]
    fn kind(&self) -> u32 {
        if self.head.is_built_in() { BUILT_IN } else { u32::from(self.head.is_closure()) * CLOSURE }
    }

    /// A hash of all that names the function besides its strings.
    #[inline(always)]
    fn seed(&self) -> u64 {
        mix(1, u64::from(self.source.first_line) << 32 | u64::from(self.kind()))
    }
}

impl Name {
    /// The text ends at a zero byte, after which an anonymous class's name has its path.
    #[inline(always)]
    fn copy_to(&self, text: &mut Text, memory: &impl Memory, hash: &mut u64) -> Option<()> {
        if self.bytes == 0 {
            text.set(b"", hash);
            *hash = mix(*hash, 0);
            return Some(());
        }
        text.fill(memory, Span { address: self.address, bytes: self.bytes }, 0, hash)
    }
}
