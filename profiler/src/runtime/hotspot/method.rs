//! A Java method's name and lines.

use std::sync::Arc;

use bytemuck::Zeroable;
use profiler_common::{CodeObject, Memory};

use super::layout::{Jvm, SourceFile};
use super::source_map::{self, SourceMap};
use super::stream::Stream;
use crate::profile::{Frame, JIT, SourceLine, language};
use crate::runtime::code_objects::DecodedCode;
use crate::sys::remote_memory::CachedMemory;
use crate::text::printable_java;

/// A bit of a `ConstMethod`'s flags.
const HAS_LINES: u8 = 1;
const MAX_TABLE_BYTES: u64 = 256 << 10;
/// The tag of a constant that is a `Symbol`.
const UTF8: u8 = 1;
/// Where an `Array<u1>` has its elements.
const ARRAY_DATA: u64 = 4;
/// The opcodes from `invokevirtual` to `invokedynamic`.
const CALLS: std::ops::RangeInclusive<u8> = 0xb6..=0xba;
/// `breakpoint`, `fast_invokevfinal` and `invokehandle`, which the JVM writes over a call.
const HIDDEN_CALLS: [u8; 3] = [0xca, 0xe3, 0xe9];

pub struct Method {
    /// The key of the method's names, as the kernel's walker computes it.
    pub key: u64,
    pub frame: Frame,
    /// Each line after the offset at which it starts. None if its source is not known.
    lines: Vec<(u32, Option<SourceLine>)>,
}

impl Method {
    pub fn read(jvm: &Jvm, memory: &CachedMemory, address: u64, with_lines: bool) -> Option<Self> {
        let mut code = CodeObject::zeroed();
        jvm.walker.describe(memory, address, &mut code)?;
        let lines = with_lines.then(|| lines(jvm, memory, address)).flatten().unwrap_or_default();
        Some(Self { key: code.key, frame: frame_of(&DecodedCode::new(&code, &[])?), lines })
    }

    pub fn line_at(&self, index: u32) -> Option<SourceLine> {
        let before = self.lines.iter().filter(|&&(start, _)| start <= index);
        before.max_by_key(|&&(start, _)| start)?.1.clone()
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.frame.name.len() + size_of_val(&*self.lines)
    }
}

/// Whether no byte of the method's code can be a call, so that nothing can be inlined into it.
///
/// The JVM's tables are no such proof: they leave out an inlined method that has no safepoint.
pub fn makes_no_call(jvm: &Jvm, memory: &CachedMemory, method: u64) -> Option<bool> {
    let (start, length) = jvm.walker.bytecode(memory, method)?;
    let is_call = |byte| CALLS.contains(byte) || HIDDEN_CALLS.contains(byte);
    Some(!memory.bytes(start, length.into())?.iter().any(is_call))
}

/// The frame of a method, or of a stub, which has no class.
pub fn frame_of(names: &DecodedCode) -> Frame {
    if names.file.is_empty() {
        return Frame::generated(&*names.name);
    }
    // A hidden class, such as a lambda's, has its address for a suffix, and so another in each run.
    let class = names.file.split("+0x").next().unwrap_or_default().replace('/', ".");
    Frame::in_language(language::JAVA, format!("{class}.{}", names.name)).in_file(JIT)
}

fn lines(jvm: &Jvm, memory: &CachedMemory, method: u64) -> Option<Vec<(u32, Option<SourceLine>)>> {
    let (walker, layout) = (&jvm.walker, &jvm.method);
    let constant: u64 = memory.field(method, walker.method_constant)?;
    (memory.field::<u8>(constant, layout.flags)? & HAS_LINES != 0).then_some(())?;
    // The table follows the bytecode.
    let start =
        walker.bytecode(memory, method).map(|(start, length)| start.wrapping_add(length.into()))?;
    let end = constant.wrapping_add(8 * u64::from(memory.field::<u32>(constant, layout.words)?));
    let table = memory.bytes(start, end.checked_sub(start)?.min(MAX_TABLE_BYTES) as usize)?;

    let pool = memory.field(constant, walker.constant_pool)?;
    let index = match layout.source_file {
        SourceFile::InPool(member) => memory.field(pool, member)?,
        SourceFile::InClass(member) => {
            memory.field(memory.field(pool, walker.pool_class)?, member)?
        }
    };
    let file = printable_java(&text(jvm, memory, pool, Some(index).filter(|&it| it != 0)?)?);
    let map = if file.ends_with(".java") { None } else { source_map(jvm, memory, pool) };
    let file = Arc::<str>::from(file);
    let line = |number| match &map {
        Some(map) => map.line(number),
        None => Some(SourceLine { file: file.clone(), number }),
    };
    let numbers = Stream { bytes: &table, bias: jvm.byte_bias }.lines()?;
    Some(numbers.into_iter().map(|(start, number)| (start, line(number))).collect())
}

/// None if the class has no map. An empty one, which gives no lines, if its map cannot be read.
///
/// The JVM keeps the attribute only for a debugger. From 1.8, Kotlin has a copy among the constants.
fn source_map(jvm: &Jvm, memory: &CachedMemory, pool: u64) -> Option<SourceMap> {
    let parse =
        |bytes: &[u8]| SourceMap::parse(&String::from_utf8_lossy(bytes)).unwrap_or_default();
    let class = memory.field(pool, jvm.walker.pool_class)?;
    let kept: u64 = memory.field(class, jvm.method.source_map)?;
    if kept != 0 {
        let byte = |at| memory.read::<u8>(kept.wrapping_add(at)).filter(|&byte| byte != 0);
        return Some(parse(&Vec::from_iter((0..MAX_TABLE_BYTES).map_while(byte))));
    }
    let count = u16::try_from(memory.field::<u32>(pool, jvm.method.pool_length)?).ok()?;
    let tags = memory.field::<u64>(pool, jvm.method.pool_tags)?.wrapping_add(ARRAY_DATA);
    let mut map = None;
    for (index, _) in (0..count).zip(memory.bytes(tags, count.into())?).filter(|it| it.1 == UTF8) {
        match text(jvm, memory, pool, index) {
            Some(text) if text.starts_with(source_map::HEADER.as_bytes()) => {
                return Some(parse(&text));
            }
            Some(text) if text == b"SourceDebugExtension" => map = Some(SourceMap::default()),
            _ => {}
        }
    }
    map
}

fn text(jvm: &Jvm, memory: &CachedMemory, pool: u64, index: u16) -> Option<Vec<u8>> {
    let symbol = jvm.walker.pool_entry(memory, pool, index)?;
    let length: u16 = memory.field(symbol, jvm.walker.symbol_length)?;
    memory.bytes(symbol.wrapping_add(jvm.walker.symbol_body.into()), length.into())
}
