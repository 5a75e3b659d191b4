//! Reads what names one of CPython's code objects.

use super::Layout;
use crate::code_object::{Span, mix};
use crate::{CodeObject, MAX_LINE_TABLE_BYTES, Memory, Text};

impl CodeObject {
    #[inline(always)]
    pub(super) fn describe(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        object: u64,
        with_lines: bool,
    ) -> Option<()> {
        self.clear();
        self.first_line = memory.field(object, layout.code_first_line)?;
        self.key = mix(0, self.first_line.into());
        if with_lines {
            let table: u64 = memory.field(object, layout.code_line_table)?;
            let size: u64 = memory.field(table, layout.object_size)?;
            self.line_table = table.wrapping_add(layout.bytes_data.into());
            self.line_table_bytes = size.min(MAX_LINE_TABLE_BYTES as u64) as u32;
            // Hashing a whole table would cost too much, so its address stands in for the rest.
            self.key = mix(mix(self.key, table), size);
            self.name.copy(memory, self.line_table, size, &mut self.key)?;
        }
        self.name.read(layout, memory, memory.field(object, layout.code_name)?, &mut self.key)?;
        self.file.read(layout, memory, memory.field(object, layout.code_file)?, &mut self.key)?;
        self.key |= 1;
        Some(())
    }
}

impl Text {
    /// Fails unless `object` looks like a plain `str`, which keeps stale frames out.
    #[inline(always)]
    fn read(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        object: u64,
        hash: &mut u64,
    ) -> Option<()> {
        const KIND: u32 = 0b111;
        const COMPACT: u32 = 0b1000;
        const ASCII: u32 = 0b1_0000;

        let state = memory.field::<u32>(object, layout.text_state)? >> (layout.text_kind_bit & 31);
        let length: u64 = memory.field(object, layout.object_size)?;
        let width = state & KIND;
        if state & COMPACT == 0 || !matches!(width, 1 | 2 | 4) || length > u16::MAX.into() {
            return None;
        }
        let header = if state & ASCII == 0 { layout.unicode_data } else { layout.ascii_data };
        let characters =
            Span { address: object.wrapping_add(header.into()), bytes: length * u64::from(width) };
        self.fill(memory, characters, width as u16, hash)
    }
}
