//! A function's name, lines, inlined calls and stack use. Only the index is held in memory.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use super::module::Module;
use crate::address::ElfAddress;
use crate::binary::{Elf, SourceFrame};
use crate::sys::budget::Charge;

/// The names of generic functions spell out their types. A longer one is left unnamed.
const MAX_NAME_BYTES: u64 = 16 << 10;
const MAX_VALUE_TABLE_BYTES: u64 = 1 << 20;
const MAX_INLINED_CALLS: usize = 256;
/// The numbers of the value table and of the function data that describe inlined calls.
const INLINED_CALL_INDEX: u32 = 2;
const INLINED_CALLS: u32 = 3;
const WRITES_STACK_POINTER: u8 = 2;
const IS_ASSEMBLY: u8 = 4;
/// A layout is tried on this many functions, from all over the file.
const CHECKED_FUNCTIONS: usize = 64;

pub struct GoTable {
    elf: Arc<Elf>,
    module: Module,
    index: Vec<[u32; 2]>,
    _charge: Charge,
}

pub struct GoFunction<'a> {
    table: &'a GoTable,
    pub range: Range<ElfAddress>,
    /// The function may leave the stack that it was called on, and then [`Self::stack_size`] means nothing.
    pub writes_stack_pointer: bool,
    pub is_assembly: bool,
    name: u32,
    stack_sizes: u32,
    files: u32,
    lines: u32,
    unit: u32,
    /// Zero before Go 1.20.
    start_line: u32,
    /// The offsets of more value tables, and after them those of its data.
    more_tables: Range<ElfAddress>,
    data_count: u8,
}

/// A source file, and a line in it.
type Line = (String, u32);

struct InlinedCall {
    /// The offset of the callee's name.
    name: u32,
    /// An instruction of the caller, which has the line of the call.
    site: ElfAddress,
    /// Where the callee starts. Zero before Go 1.20.
    start_line: u32,
}

impl GoTable {
    /// None unless a known layout fits what the file holds, so a newer one is never misread.
    pub fn parse(elf: Arc<Elf>) -> Option<Self> {
        let candidates = Module::candidates(&elf)?;
        let module = candidates[0].clone();
        let index: Vec<[u32; 2]> = (elf.bytes(module.index.clone()).as_chunks::<8>().0.iter())
            .map(|&pair| bytemuck::cast(pair))
            .collect();
        // The two ends differ if the linker has put trampolines into the code, which shift all after them.
        let is_contiguous = module.text + index.last()?[0].into() == module.code_end;
        let _charge = elf.source.charge(size_of_val(&index[..]) as u64).ok()?;
        let mut table = Self { elf, module, index, _charge };
        (is_contiguous && table.has_known_records()).then_some(())?;
        for module in candidates {
            table.module = module;
            if table.has_known_inlined_calls() {
                return Some(table);
            }
        }
        None
    }

    /// None for C code, which Go's linker may list without describing it.
    pub fn function_at(&self, address: ElfAddress) -> Option<GoFunction<'_>> {
        let starts_by = |&[offset, _]: &[u32; 2]| self.module.text + offset.into() <= address;
        self.function(self.index.partition_point(starts_by).checked_sub(1)?)
    }

    /// Every function, in order of address.
    pub fn functions(&self) -> impl Iterator<Item = GoFunction<'_>> {
        (0..self.index.len()).filter_map(|number| self.function(number))
    }

    fn function(&self, number: usize) -> Option<GoFunction<'_>> {
        let start_of = |&[offset, _]: &[u32; 2]| self.module.text + offset.into();
        let (this, next) = (self.index.get(number)?, self.index.get(number + 1)?);
        let record = self.module.functions + this[1].into();
        let fields: [u32; 11] = self.read(record)?;
        let [_, name, _, _, stack_sizes, files, lines, table_count, unit, ..] = fields;
        let last_field = if self.module.is_before_1_20 { 9 } else { 10 };
        let [_, flags, _, data_count] = fields[last_field].to_le_bytes();
        let more_tables = record + 4 * (last_field as u64 + 1);
        (stack_sizes != 0).then(|| GoFunction {
            table: self,
            range: start_of(this)..start_of(next),
            writes_stack_pointer: flags & WRITES_STACK_POINTER != 0,
            is_assembly: flags & IS_ASSEMBLY != 0,
            name,
            stack_sizes,
            files,
            lines,
            unit,
            start_line: if self.module.is_before_1_20 { 0 } else { fields[9] },
            more_tables: more_tables..more_tables + 4 * u64::from(table_count),
            data_count,
        })
    }

    /// The functions that a layout is tried on, each with its number.
    fn checked_functions(&self) -> impl Iterator<Item = (usize, GoFunction<'_>)> {
        let numbers = (0..self.index.len()).step_by(self.index.len().div_ceil(CHECKED_FUNCTIONS));
        numbers.filter_map(|number| Some((number, self.function(number)?)))
    }

    /// Whether each record has a name, starts with an empty frame, and ends where the next begins.
    fn has_known_records(&self) -> bool {
        let is_known = |(number, function): (usize, GoFunction<'_>)| {
            let end = function.more_tables.end + 4 * u64::from(function.data_count);
            // The last pair of the index has no record.
            let abuts_next = match self.index[number + 1..] {
                [[_, next], _, ..] => {
                    (end..end + 8).contains(&(self.module.functions + next.into()))
                }
                _ => true,
            };
            abuts_next
                && self.is_name(function.name)
                && function.stack_size(function.range.start) == Some(0)
        };
        let mut functions = self.checked_functions().peekable();
        functions.peek().is_some() && functions.all(is_known)
    }

    /// Whether inlined calls have names, and lead back to the function that they are in.
    fn has_known_inlined_calls(&self) -> bool {
        let (mut has_calls, mut has_evidence) = (false, false);
        for (_, function) in self.checked_functions() {
            let Some(at) = function.last_inlined_code() else { continue };
            let Some(calls) = function.inlined_calls(at) else { return false };
            has_calls = true;
            // Zeros read as a call of the first name from the first instruction.
            has_evidence |= calls.iter().any(|call| call.name != 0);
        }
        has_evidence || !has_calls
    }

    fn read<T: bytemuck::Pod>(&self, address: ElfAddress) -> Option<T> {
        bytemuck::try_pod_read_unaligned(&self.elf.bytes(address..address + size_of::<T>() as u64))
            .ok()
    }

    fn text(&self, address: ElfAddress) -> Option<String> {
        [256, MAX_NAME_BYTES].into_iter().find_map(|length| {
            let bytes = self.elf.bytes(address..address + length);
            Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned())
        })
    }

    /// An offset that is not the start of a name shows that a record has been misread.
    fn is_name(&self, offset: u32) -> bool {
        let address = self.module.names.start + offset.into();
        self.module.names.contains(&address)
            && (offset == 0 || self.read(address.back(1)) == Some(0_u8))
    }

    fn name(&self, offset: u32) -> Option<String> {
        self.is_name(offset).then_some(())?;
        self.text(self.module.names.start + offset.into()).filter(|name| !name.is_empty())
    }
}

impl GoFunction<'_> {
    pub fn name(&self) -> Option<String> {
        self.table.name(self.name)
    }

    /// How far the stack pointer is below where it was at the first instruction.
    pub fn stack_size(&self, address: ElfAddress) -> Option<u32> {
        self.value(self.stack_sizes, address)
    }

    /// Each stretch of code, with its [`Self::stack_size`].
    pub fn stack_sizes(&self) -> impl Iterator<Item = (Range<ElfAddress>, u32)> {
        let stretches = self.values(self.stack_sizes, self.range.end);
        stretches.map_while(|(code, size)| Some((code, size.try_into().ok()?)))
    }

    /// The function, then each one inlined into the one before.
    pub fn frames(&self, mut at: ElfAddress) -> Option<Vec<SourceFrame>> {
        let frame = |name, start_line: u32, at| {
            let start_line = (start_line > 0).then_some(start_line);
            Some(SourceFrame { name: self.table.name(name)?, line: self.line(at), start_line })
        };
        let mut frames = Vec::new();
        for call in self.inlined_calls(at)? {
            frames.push(frame(call.name, call.start_line, at)?);
            at = call.site;
        }
        frames.push(frame(self.name, self.start_line, at)?);
        frames.reverse();
        Some(frames)
    }

    /// From the innermost outwards. None if the records make no sense.
    fn inlined_calls(&self, mut at: ElfAddress) -> Option<Vec<InlinedCall>> {
        let (table, mut found) = (self.table, Vec::new());
        let Some((indices, calls)) = self.inlining_tables() else { return Some(found) };
        while let Some(index) = self.value(indices, at) {
            let (name, call_site, start_line) = if table.module.is_before_1_20 {
                table
                    .read(calls + 20 * u64::from(index))
                    .map(|[.., name, at]: [u32; 5]| (name, at, 0))?
            } else {
                table
                    .read(calls + 16 * u64::from(index))
                    .map(|[_, name, at, start_line]: [u32; 4]| (name, at, start_line))?
            };
            at = self.range.start + call_site.into();
            if !table.is_name(name) || !self.range.contains(&at) || found.len() > MAX_INLINED_CALLS
            {
                return None;
            }
            found.push(InlinedCall { name, site: at, start_line });
        }
        Some(found)
    }

    /// The last call tends to have the highest index, which also tests the size of a record.
    fn last_inlined_code(&self) -> Option<ElfAddress> {
        let stretches = self.values(self.inlining_tables()?.0, self.range.end);
        stretches.filter(|(_, index)| *index >= 0).last().map(|(code, _)| code.start)
    }

    fn inlining_tables(&self) -> Option<(u32, ElfAddress)> {
        let indices = self.more_tables.start + 4 * u64::from(INLINED_CALL_INDEX);
        if indices >= self.more_tables.end || u32::from(self.data_count) <= INLINED_CALLS {
            return None;
        }
        let calls: u32 = self.table.read(self.more_tables.end + 4 * u64::from(INLINED_CALLS))?;
        let calls = (calls != u32::MAX).then(|| self.table.module.function_data + calls.into())?;
        Some((self.table.read(indices)?, calls))
    }

    fn line(&self, address: ElfAddress) -> Option<Line> {
        let Module { units, files, .. } = self.table.module;
        let number = u64::from(self.unit) + u64::from(self.value(self.files, address)?);
        let path =
            self.table.read::<u32>(units + 4 * number).filter(|&offset| offset != u32::MAX)?;
        Some((self.table.text(files + path.into())?, self.value(self.lines, address)?))
    }

    /// None for a negative one, which stands for no value.
    fn value(&self, offset: u32, address: ElfAddress) -> Option<u32> {
        self.values(offset, address).find(|(code, _)| address < code.end)?.1.try_into().ok()
    }

    /// Each stretch of code with its value, at least as far as `until`.
    ///
    /// A table is pairs of varints: a zigzag-coded change of the value, which starts at -1, and the
    /// length of code for which the new value holds.
    fn values(
        &self,
        offset: u32,
        until: ElfAddress,
    ) -> impl Iterator<Item = (Range<ElfAddress>, i32)> {
        let module = &self.table.module;
        let start = module.value_tables + offset.into();
        // The table's length is not recorded. No instruction takes more than a few bytes of it.
        let length = 64 + 4 * until.bytes_after(self.range.start).min(MAX_VALUE_TABLE_BYTES);
        let bytes = if offset == 0 { vec![] } else { self.table.elf.bytes(start..start + length) };
        let mut rest = std::io::Cursor::new(bytes);
        let mut varint = move || prost::encoding::decode_varint(&mut rest).ok();
        let (mut value, mut end) = (-1_i32, self.range.start);
        std::iter::from_fn(move || {
            let change = varint().filter(|&change| change != 0 || end == self.range.start)? as u32;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let code = end..end + varint()?.saturating_mul(module.instruction_size.into());
            end = code.end;
            Some((code, value))
        })
    }
}
