//! The code objects that the kernel has sent, by which a runtime's frames are named.
//!
//! A process can choose its objects' keys and how many there are, so each process has its own.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};
use profiler_common::{CodeObject, EPOCHS_PER_ANNOUNCEMENT, Text};

use crate::sampler::CodeKey;
use crate::sys::budget::Charge;
use crate::text::{printable, printable_java};

/// The limit over all processes, which is room for about 100,000 functions.
const MAX_BYTES: u64 = 32 << 20;

pub struct DecodedCode {
    /// A hash of the contents, equal in all processes, which none of them can predict.
    pub digest: u64,
    pub name: String,
    pub file: Arc<str>,
    /// See [`CodeObject::owner`] and [`CodeObject::kind`].
    pub owner: String,
    pub kind: u32,
    pub first_line: u32,
    pub line_table: Box<[u8]>,
    pub start_character: u32,
    /// The address and the id of the function's script. The digest has neither.
    pub script: u64,
    pub script_id: u32,
}

impl DecodedCode {
    pub fn new(code: &CodeObject, line_table: &[u8]) -> Option<Self> {
        static KEYED_HASH: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let CodeObject {
            first_line,
            start_character,
            script,
            script_id,
            kind,
            ref name,
            ref file,
            ..
        } = *code;
        let (name, file) = (decode(name)?, decode(file)?.into());
        let owner = decode(&code.owner)?;
        let digest = KEYED_HASH.hash_one((
            &name,
            &file,
            &owner,
            kind,
            first_line,
            start_character,
            line_table,
        ));
        let line_table = line_table.into();
        Some(Self {
            digest,
            name,
            file,
            owner,
            kind,
            first_line,
            line_table,
            start_character,
            script,
            script_id,
        })
    }

    /// All that a frame's title is made of.
    fn naming(&self) -> (&str, &str, &str, u32) {
        (&self.name, &self.file, &self.owner, self.kind)
    }

    /// About how much memory the code takes, with its entry in a map.
    fn bytes(&self) -> u64 {
        let texts = self.name.len() + self.file.len() + self.owner.len();
        (2 * size_of::<Self>() + texts + self.line_table.len()) as u64
    }
}

#[derive(Default)]
pub struct CodeObjects {
    by_pid: HashMap<u32, ProcessCode>,
    /// The memory of all processes' code.
    charge: Charge,
    /// The epoch of the batch that is being resolved.
    epoch: u32,
}

#[derive(Default)]
struct ProcessCode {
    by_key: HashMap<u64, Sent>,
    bytes: u64,
}

struct Sent {
    code: Arc<DecodedCode>,
    /// When the code was last sent.
    epoch: u32,
    /// The key had other names before, as the pid has changed hands. The samples of that epoch
    /// could be of either process.
    is_contested: bool,
}

/// The code objects of one process.
#[derive(Clone, Copy)]
pub struct CodeOfProcess<'a> {
    code: Option<&'a ProcessCode>,
    epoch: u32,
}

impl CodeOfProcess<'_> {
    /// None if there was no room for the object, in the ring buffer or here.
    pub fn get(self, key: u64) -> Option<Arc<DecodedCode>> {
        let sent = self.code?.by_key.get(&key)?;
        (!sent.is_contested || sent.epoch != self.epoch).then(|| sent.code.clone())
    }
}

impl CodeObjects {
    /// Drops the objects that the kernel has not sent again lately, as it does while they are in use.
    /// `waiting` are those of the open waits, which are not walked again.
    pub fn begin_epoch(&mut self, epoch: u32, waiting: &HashSet<CodeKey>) {
        self.epoch = epoch;
        if is_expiry(epoch) {
            self.by_pid.retain(|&pid, ProcessCode { by_key, bytes }| {
                by_key.retain(|&key, sent| {
                    epoch - sent.epoch <= 2 * EPOCHS_PER_ANNOUNCEMENT
                        || waiting.contains(&CodeKey { pid, key })
                });
                by_key.shrink_to_fit();
                *bytes = by_key.values().map(|sent| sent.code.bytes()).sum();
                !by_key.is_empty()
            });
            let kept: u64 = self.by_pid.values().map(|process| process.bytes).sum();
            self.release(self.charge.bytes() - kept);
        }
    }

    pub fn insert(&mut self, record: &[u8]) -> Option<()> {
        let (head, line_table) = record.split_at_checked(size_of::<CodeObject>())?;
        let head: CodeObject = bytemuck::pod_read_unaligned(head);
        let code = DecodedCode::new(&head, line_table)?;
        let is_contested = self.remove(head.pid, head.key).is_some_and(|old| {
            (old.is_contested && old.epoch == self.epoch) || old.code.naming() != code.naming()
        });
        let bytes = code.bytes();
        self.make_room(head.pid, bytes)?;
        let process = self.by_pid.entry(head.pid).or_default();
        process
            .by_key
            .insert(head.key, Sent { code: code.into(), epoch: self.epoch, is_contested });
        process.bytes += bytes;
        Some(())
    }

    pub fn of(&self, pid: u32) -> CodeOfProcess<'_> {
        CodeOfProcess { code: self.by_pid.get(&pid), epoch: self.epoch }
    }

    fn remove(&mut self, pid: u32, key: u64) -> Option<Sent> {
        let process = self.by_pid.get_mut(&pid)?;
        let sent = process.by_key.remove(&key)?;
        process.bytes -= sent.code.bytes();
        self.release(sent.code.bytes());
        Some(sent)
    }

    /// Charges `bytes`. Only the process that holds the most loses names: None if that is `pid`.
    fn make_room(&mut self, pid: u32, bytes: u64) -> Option<()> {
        while self.charge.bytes() + bytes > MAX_BYTES || self.charge.grow(bytes).is_err() {
            let (&largest, _) = self.by_pid.iter().max_by_key(|(_, process)| process.bytes)?;
            (largest != pid).then_some(())?;
            log::debug!("pid {largest} has too many functions, and loses their names for a while");
            let dropped = self.by_pid.remove(&largest)?;
            self.release(dropped.bytes);
        }
        Some(())
    }

    fn release(&mut self, bytes: u64) {
        // Shrinking never fails.
        let _ = self.charge.resize(self.charge.bytes() - bytes);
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

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    fn send(objects: &mut CodeObjects, CodeKey { pid, key }: CodeKey, name: u8) {
        let mut code = CodeObject { pid, key, ..CodeObject::zeroed() };
        (code.name.bytes, code.name.words[0]) = (1, name.into());
        objects.insert(&[bytemuck::bytes_of(&code), &[0; 4000]].concat());
    }

    fn name(objects: &CodeObjects, pid: u32, key: u64) -> Option<String> {
        Some(objects.of(pid).get(key)?.name.clone())
    }

    #[test]
    fn a_key_that_changes_hands_names_nothing_in_that_epoch() {
        let (mut objects, key) = (CodeObjects::default(), CodeKey { pid: 1, key: 7 });
        send(&mut objects, key, b'a');
        objects.begin_epoch(1, &HashSet::default());
        send(&mut objects, key, b'b');
        send(&mut objects, key, b'b');
        assert_eq!(name(&objects, 1, 7), None);
        objects.begin_epoch(2, &HashSet::default());
        assert_eq!(name(&objects, 1, 7).as_deref(), Some("b"));
    }

    #[test]
    fn endless_code_costs_only_its_own_process_names() {
        let mut objects = CodeObjects::default();
        for key in 0..20_000 {
            send(&mut objects, CodeKey { pid: 1, key }, b'a');
            if key % 100 == 0 {
                send(&mut objects, CodeKey { pid: 2, key }, b'b');
            }
        }
        let named = |pid| (0..20_000).filter_map(|key| name(&objects, pid, key)).count();
        assert!((1..MAX_BYTES / 4000).contains(&(named(1) as u64)));
        assert_eq!(named(2), 200);
    }
}
