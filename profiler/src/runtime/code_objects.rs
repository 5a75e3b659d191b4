//! The code objects that the kernel has sent, by which a runtime's frames are named.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::{CodeObject, EPOCHS_PER_ANNOUNCEMENT, Text};

use crate::text::{printable, printable_java};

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
    let mut bytes = bytemuck::bytes_of(&text.words).get(..text.bytes as usize)?;
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    if text.width != Text::PIECES {
        return Some(printable(
            ellipsis(text.is_cut != 0).to_owned() + &characters(bytes, text.width),
        ));
    }
    let mut joined = String::new();
    while let [width, size, rest @ ..] = bytes {
        let piece;
        (piece, bytes) = rest.split_at_checked((*size).into())?;
        joined += ellipsis(width & Text::CUT_PIECE != 0);
        joined += &characters(piece, (width & !Text::CUT_PIECE).into());
    }
    Some(printable(joined + ellipsis(text.is_cut != 0)))
}

/// See [`Text::width`].
fn characters(bytes: &[u8], width: u16) -> String {
    let character = |unit: &[u8]| {
        let code_point = unit.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
        char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    match width {
        0 => printable_java(bytes.split(|&byte| byte == 0).next().unwrap_or_default()),
        2 => String::from_utf16_lossy(&Vec::from_iter(
            bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes),
        )),
        _ => bytes.chunks(width.into()).map(character).collect(),
    }
}
