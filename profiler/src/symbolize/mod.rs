//! Gives addresses their names. An address without one gets a frame that says why.

mod client;
mod debug_file;
mod debuginfod;
mod declarations;
mod dwarf;
mod dwarf_units;
mod kernel;
mod launcher;
mod native_frames;
mod native_names;
mod options;
pub mod placeholder;
mod protocol;
mod sandbox;
mod symbols;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use self::client::SymbolizerClient;
pub use self::debuginfod::Debuginfod;
use self::kernel::KernelNames;
pub use self::launcher::{WORKER_COMMAND, serve};
use self::native_frames::NativeFrames;
use self::native_names::NativeNames;
pub use self::options::SymbolizerOptions;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::Binary;
use crate::process::MappedFile;
use crate::profile::{Effect, FrameId, Profile};
use crate::sampler::{KernelCode, KernelNamer};
use crate::sys::budget;
use crate::sys::usage::Usage;

/// A table that has been used more lately is kept even if memory is short, or it would be read at each poll.
const IDLE_TIME: Duration = Duration::from_secs(30);

/// Looks up all the new addresses of a batch at once, and caches their frames.
#[derive(Default)]
pub struct Symbolizer {
    options: SymbolizerOptions,
    client: SymbolizerClient,
    native_names: NativeNames,
    native_frames: NativeFrames,
    kernel_names: KernelNames,
    kernel_frames: HashMap<u64, FrameId>,
}

impl Symbolizer {
    pub fn new(options: SymbolizerOptions, kernel_namer: Option<KernelNamer>) -> Self {
        let (client, kernel_names) = (SymbolizerClient::new(), KernelNames::new(kernel_namer));
        Self { options, client, kernel_names, ..Self::default() }
    }

    /// Drops the frames that may no longer hold, and those whose failed lookup is due for a retry.
    pub fn begin_batch(&mut self, kernel_code: Vec<KernelCode>) {
        let modules_changed = self.kernel_names.notice_modules(&mut self.client);
        if self.kernel_names.update_generated(kernel_code) || modules_changed {
            self.kernel_frames.clear();
        }
        for file in self.native_names.files_to_retry() {
            self.native_frames.forget(file);
        }
    }

    pub fn look_up_native<'a>(
        &mut self,
        entries: impl Iterator<Item = (&'a Arc<MappedFile>, &'a Binary, StackEntry<ElfAddress>)>,
        profile: &mut Profile,
    ) {
        let look_up = |file: &_, binary: &_, entries: &_| {
            self.native_names.frames(&mut self.client, &mut self.options, file, binary, entries)
        };
        self.native_frames.add_missing(entries, look_up, profile);
    }

    pub fn look_up_kernel(&mut self, addresses: impl Iterator<Item = u64>, profile: &mut Profile) {
        let missing = addresses.filter(|address| !self.kernel_frames.contains_key(address));
        let missing = Vec::from_iter(HashSet::from_iter(missing));
        if !missing.is_empty() {
            let frames = self.kernel_names.frames(&mut self.client, &missing);
            let frames = frames.into_iter().map(|frame| profile.intern(frame));
            self.kernel_frames.extend(missing.into_iter().zip(frames));
        }
    }

    /// The function of an entry that has been looked up, then those inlined into it.
    pub fn native_frames(
        &mut self,
        file: &MappedFile,
        binary: &Binary,
        entry: StackEntry<ElfAddress>,
        blame: Option<Effect>,
        profile: &mut Profile,
    ) -> &[FrameId] {
        self.native_frames.get(file, binary, entry, blame, profile).unwrap_or_default()
    }

    /// The frame of an address that has been looked up.
    pub fn kernel_frame(&self, address: u64) -> FrameId {
        self.kernel_frames[&address]
    }

    pub fn cached_addresses(&self) -> usize {
        self.native_frames.len() + self.kernel_frames.len()
    }

    /// Forgets all frames, as the profile has dropped them. Missing debug files are looked for again.
    pub fn clear_frames(&mut self) {
        self.native_frames.clear();
        self.kernel_frames = HashMap::default();
        self.native_names.clear();
    }

    /// Notes the files that have failed. Drops what is known about those that no process has mapped any
    /// more, and the tables of idle ones if memory is short.
    pub fn end_batch(&mut self, profile: &mut Profile) {
        self.native_names.notes().for_each(|note| profile.add_note(note));
        self.native_frames.remove_closed();
        self.native_names.remove_closed(&mut self.client);
        if budget::is_tight() {
            self.native_frames.drop_tables_idle_for(IDLE_TIME);
            self.native_names.close_idle_for(IDLE_TIME, &mut self.client);
        }
    }

    /// What the child process has cost so far.
    pub fn usage(&self) -> Usage {
        self.client.usage()
    }
}
