//! The scripts of one process, each read once from V8's heap.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use foldhash::HashMap;
use profiler_common::runtime::v8::Layout;

use super::layout::V8;
use super::lines::narrowed;
use super::map_file::url_in;
use super::script::{Script, ScriptSource};
use crate::profile::Note;
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::compiled_code::SampledFrame;
use crate::sys::allowance::Allowance;
use crate::sys::blocking::Subject;
use crate::sys::budget::Charge;
use crate::sys::clock::Time;
use crate::sys::remote_memory::RemoteMemory;
use crate::sys::user::UserIds;

const MAX_SOURCE_BYTES: usize = 64 << 20;
/// Past this many scripts of one process, the half that has not run for longest is dropped.
const MAX_SCRIPTS: usize = 2048;

/// Why a script's functions have no lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    /// The script has moved or been freed, or its thread has exited.
    Gone,
    TooLarge,
    NoMemory,
    NoTime,
}

impl Unread {
    pub fn note(self, file: &Arc<str>) -> Option<Note> {
        match self {
            Self::Gone => None,
            Self::TooLarge => Some(Note::ScriptTooLarge {
                file: file.clone(),
                max_bytes: MAX_SOURCE_BYTES as u64,
            }),
            Self::NoMemory => Some(Note::NoMemoryForFile { file: file.clone() }),
            Self::NoTime => Some(Note::FileSetAside { file: file.clone() }),
        }
    }
}

/// The scripts that any process has, by their digests. A cluster's workers share one copy, and one source map.
#[derive(Clone, Default)]
pub struct SharedScripts(Arc<Mutex<HashMap<u64, Weak<Script>>>>);

pub struct Scripts {
    shared: SharedScripts,
    /// By thread and id, as each of Node's workers numbers its own scripts.
    known: Mutex<HashMap<(u32, u32), Known>>,
    allowance: Mutex<Allowance>,
}

struct Known {
    script: Result<Arc<Script>, Unread>,
    /// Where the script was looked for.
    address: u64,
    last_used: Time,
}

impl Scripts {
    pub fn new(shared: SharedScripts) -> Self {
        Self { shared, known: Mutex::default(), allowance: Mutex::default() }
    }

    /// The script of a function of the sampled thread, ready to make frames.
    pub fn prepared(
        &self,
        v8: &V8,
        at: SampledFrame<'_>,
        function: &DecodedCode,
    ) -> Result<Arc<Script>, Unread> {
        let script = self.get(v8, at, function)?;
        if !script.is_prepared() {
            self.timed(|| script.prepare())?;
        }
        Ok(script)
    }

    /// Reads the script if it is new, but none of its files.
    pub fn get(
        &self,
        v8: &V8,
        at: SampledFrame<'_>,
        function: &DecodedCode,
    ) -> Result<Arc<Script>, Unread> {
        let (key, address) = ((at.tid, function.script_id), function.script);
        if let Some(known) = lock(&self.known).get_mut(&key)
            && (known.address == address || !matches!(known.script, Err(Unread::Gone)))
        {
            known.last_used = at.time;
            return known.script.clone();
        }
        let script = self.timed(|| self.read(v8, at, function))?;
        let mut known = lock(&self.known);
        if known.len() >= MAX_SCRIPTS {
            let mut times = Vec::from_iter(known.values().map(|it| it.last_used));
            let median = *times.select_nth_unstable(MAX_SCRIPTS / 2).1;
            known.retain(|_, it| it.last_used > median);
        }
        known.insert(key, Known { script: script.clone(), address, last_used: at.time });
        script
    }

    fn timed<T>(&self, work: impl FnOnce() -> T) -> Result<T, Unread> {
        if lock(&self.allowance).is_spent() {
            return Err(Unread::NoTime);
        }
        let started = Instant::now();
        let done = work();
        lock(&self.allowance).spend(started.elapsed());
        Ok(done)
    }

    fn read(
        &self,
        v8: &V8,
        at: SampledFrame<'_>,
        function: &DecodedCode,
    ) -> Result<Arc<Script>, Unread> {
        static KEYED_HASH: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        // A read through the sampled thread fails once its isolate is gone, whose addresses and ids another may have.
        let source = read_source(v8, RemoteMemory { tid: at.tid }, function)?;
        let user = at.process.perf_map.as_ref().map_or(UserIds::NOBODY.uid, |it| it.owner);
        let root = at
            .process
            .root
            .as_deref()
            .map(|root| root.blaming(Subject::Process(at.pid)).on_behalf_of(user));
        let viewpoint = root.as_ref().map(|root| (root.identity().ok(), user));
        let digest = KEYED_HASH.hash_one((
            &source.file,
            &source.text,
            &source.map_url,
            source.line_offset,
            viewpoint,
        ));
        let mut shared = lock(&self.shared.0);
        if let Some(script) = shared.get(&digest).and_then(Weak::upgrade) {
            return Ok(script);
        }
        let script =
            Script::new(ScriptSource { root, ..source }, digest).map_err(|_| Unread::NoMemory)?;
        let script = Arc::new(script);
        if shared.len() == shared.capacity() {
            shared.retain(|_, script| script.strong_count() > 0);
        }
        shared.insert(digest, Arc::downgrade(&script));
        Ok(script)
    }
}

/// Copies the source of a function's script, if the script is still where the function was seen with it.
pub fn read_source(
    v8: &V8,
    memory: RemoteMemory,
    function: &DecodedCode,
) -> Result<ScriptSource, Unread> {
    let member = |offset| Layout::member::<u64>(&memory, function.script, offset);
    let source = || {
        let is_script = v8.walker.type_of(&memory, function.script)? == v8.walker.script_type;
        (is_script && member(v8.walker.script_id)? >> 32 == u64::from(function.script_id))
            .then_some(())?;
        v8.walker.characters(&memory, member(v8.script_source)?)
    };
    let characters = source().ok_or(Unread::Gone)?;
    let width = usize::from(characters.width);
    let size = Some(characters.length as usize * width).filter(|&size| size <= MAX_SOURCE_BYTES);
    let size = size.ok_or(Unread::TooLarge)?;
    let mut charge = Charge::new(3 * size as u64).map_err(|_| Unread::NoMemory)?;
    let copy = memory.bytes(characters.address, size).zip(member(v8.script_first_line));
    let has_stayed = source().is_some_and(|now| now.address == characters.address);
    let (bytes, line_offset) = copy.filter(|_| has_stayed).ok_or(Unread::Gone)?;

    let unit = |bytes: &[u8]| u16::from_le_bytes([bytes[0], bytes.get(1).copied().unwrap_or(0)]);
    let mut text = Vec::from_iter(bytes.chunks_exact(width).map(|it| narrowed(unit(it))));
    let map_url = url_in(&text).map(|url| {
        // An inline map is most of the text, and no function is in it.
        text.truncate(url.start);
        let units = bytes[url.start * width..url.end * width].chunks_exact(width).map(unit);
        String::from_iter(char::decode_utf16(units).map_while(Result::ok))
    });
    text.shrink_to_fit();
    let kept = text.len() + map_url.as_ref().map_or(0, String::len);
    charge.resize(kept as u64).map_err(|_| Unread::NoMemory)?;
    let (file, line_offset) = (function.file.clone(), (line_offset >> 32) as i32);
    Ok(ScriptSource { file, text, map_url, line_offset, root: None, charge })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
