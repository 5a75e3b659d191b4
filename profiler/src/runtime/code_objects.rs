//! The code objects that the kernel has sent, by which a runtime's frames are named.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::{CodeObject, EPOCHS_PER_ANNOUNCEMENT, Text};

use crate::text::printable;

pub struct DecodedCode {
    /// The same for the same contents.
    pub key: u64,
    pub name: String,
    pub file: Arc<str>,
    pub first_line: u32,
    pub line_table: Box<[u8]>,
}

impl DecodedCode {
    pub fn new(code: &CodeObject, line_table: &[u8]) -> Option<Self> {
        let CodeObject { key, first_line, ref name, ref file, .. } = *code;
        let (name, file) = (decode(name)?, decode(file)?.into());
        Some(Self { key, name, file, first_line, line_table: line_table.into() })
    }
}

#[derive(Default)]
pub struct CodeObjects {
    /// Each with the epoch in which it was last sent.
    by_key: HashMap<u64, (Arc<DecodedCode>, u32)>,
}

impl CodeObjects {
    pub fn insert(&mut self, record: &[u8], epoch: u32) -> Option<()> {
        let (head, line_table) = record.split_at_checked(size_of::<CodeObject>())?;
        let code = DecodedCode::new(&bytemuck::pod_read_unaligned(head), line_table)?;
        self.by_key.insert(code.key, (Arc::new(code), epoch));
        Some(())
    }

    /// Drops those that the kernel has not sent again lately, as it does while they are in use.
    /// `waiting` are those of the open waits, which are not walked again.
    pub fn forget_old(&mut self, epoch: u32, waiting: &HashSet<u64>) {
        if is_expiry(epoch) {
            self.by_key.retain(|key, (_, sent)| {
                epoch - *sent <= 2 * EPOCHS_PER_ANNOUNCEMENT || waiting.contains(key)
            });
        }
    }

    pub fn get(&self, key: u64) -> Option<Arc<DecodedCode>> {
        Some(self.by_key.get(&key)?.0.clone())
    }
}

/// Whether old code objects are dropped before this epoch's samples are resolved.
pub fn is_expiry(epoch: u32) -> bool {
    epoch.is_multiple_of(EPOCHS_PER_ANNOUNCEMENT)
}

fn decode(text: &Text) -> Option<String> {
    let bytes = bytemuck::bytes_of(&text.words).get(..text.bytes as usize)?;
    let start = if text.is_cut == 0 { "" } else { "…" };
    if text.width == 0 {
        return Some(format!("{start}{}", printable(bytes.split(|&byte| byte == 0).next()?)));
    }
    if text.width == 2 {
        let units = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes));
        return Some(printable(format!("{start}{}", String::from_utf16_lossy(&units))));
    }
    let characters = bytes.chunks(text.width.into()).map(|unit| {
        let code_point = unit.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
        char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER)
    });
    let mut text = String::with_capacity(start.len() + bytes.len());
    text.extend(start.chars().chain(characters));
    Some(printable(text))
}
