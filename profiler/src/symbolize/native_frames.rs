//! The frames of each address in a file, looked up once and a batch at a time.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::address::{ElfAddress, StackEntry};
use crate::advice::{Advice, Package, fix};
use crate::binary::Binary;
use crate::process::{FileCache, FileId, MappedFile};
use crate::profile::{Blame, Effect, Frame, FrameId, Profile};
use crate::sys::budget::Charge;

/// About what a cached address takes, and a frame besides its name.
const ENTRY_BYTES: usize = 128;

type Entry = StackEntry<ElfAddress>;

#[derive(Default)]
pub struct NativeFrames {
    files: FileCache<FileFrames>,
}

#[derive(Default)]
struct FileFrames {
    /// Each entry's function first, then the functions inlined into it.
    frames: HashMap<(Entry, Option<Effect>), Box<[FrameId]>>,
    /// The memory of `frames`, and of the frames that they have added to the profile.
    charge: Charge,
    advice: Option<Advice>,
}

impl NativeFrames {
    /// Makes sure that [`Self::get`] knows all of `wanted`.
    pub fn add_missing<'a>(
        &mut self,
        wanted: impl Iterator<Item = (&'a Arc<MappedFile>, &'a Binary, Entry)>,
        mut look_up: impl FnMut(&Arc<MappedFile>, &Binary, &[Entry]) -> Vec<Vec<Frame>>,
        profile: &mut Profile,
    ) {
        let mut missing = HashMap::<_, (_, _, HashSet<_>)>::default();
        for (file, binary, entry) in wanted {
            if !self
                .files
                .get(file.id)
                .is_some_and(|known| known.frames.contains_key(&(entry, None)))
            {
                missing
                    .entry(file.id)
                    .or_insert_with(|| (file, binary, HashSet::default()))
                    .2
                    .insert(entry);
            }
        }
        for (file, binary, entries) in missing.into_values() {
            let entries = Vec::from_iter(entries);
            let found = look_up(file, binary, &entries);
            // These names may be those of another build, and the file will no longer be asked about.
            file.check_for_overwrite();
            let known = self.files.get_or_insert_with(file, FileFrames::default);
            let build_id = binary.elf.layout.build_id.as_deref().map(Arc::from);
            for (entry, frames) in entries.into_iter().zip(found) {
                let mut bytes = ENTRY_BYTES;
                let intern = |frame: Frame| {
                    let name_bytes = frame.name.len() + frame.source.as_deref().map_or(0, str::len);
                    let count = profile.frame_count();
                    let id = profile.intern(Frame { build_id: build_id.clone(), ..frame });
                    bytes += (profile.frame_count() - count) * (ENTRY_BYTES + name_bytes);
                    id
                };
                known.frames.insert((entry, None), frames.into_iter().map(intern).collect());
                if binary.elf.source.grow(&mut known.charge, bytes as u64).is_err() {
                    break;
                }
            }
        }
    }

    pub fn get(
        &mut self,
        file: &MappedFile,
        binary: &Binary,
        entry: Entry,
        blame: Option<Effect>,
        profile: &mut Profile,
    ) -> Option<&[FrameId]> {
        let known = self.files.get_mut(file.id)?;
        if let Some(effect) = blame
            && !known.frames.contains_key(&(entry, blame))
        {
            let advice = known.advice.get_or_insert_with(|| {
                let package = file
                    .root
                    .as_ref()
                    .and_then(|root| Package::of_installed(root, &file.path, &binary.elf));
                Advice::new(package.as_ref(), &file.path, &binary.elf)
            });
            let at = entry.instruction();
            let function =
                binary.unwind.entry_at(at).map(Arc::new).or_else(|| binary.derived.entry_at(at));
            let is_assembly = function
                .is_some_and(|function| binary.functions.is_hand_written(&function))
                || binary.runtime.site(entry).is_some_and(|site| site.borrows_frame_pointer);
            let fix = if is_assembly { fix::ASSEMBLY.into() } else { advice.fix.clone() };
            let blame = Blame { effect, package: advice.package.clone(), fix };
            let mut frames = known.frames.get(&(entry, None))?.clone();
            let function = frames.first_mut()?;
            *function =
                profile.intern(Frame { blame: Some(blame), ..profile.frame(*function).clone() });
            known.frames.insert((entry, Some(effect)), frames);
        }
        known.frames.get(&(entry, blame)).map(|frames| &frames[..])
    }

    /// Drops the file's frames, so that its addresses are looked up again.
    pub fn forget(&mut self, file: FileId) {
        self.files.remove(file);
    }

    pub fn len(&self) -> usize {
        self.files.iter().map(|(_, known)| known.frames.len()).sum()
    }

    /// Forgets all frames, as the profile has dropped them. The files' caches are cleared too.
    pub fn clear(&mut self) {
        for (_, known) in self.files.iter_mut() {
            (known.frames, known.charge) = Default::default();
        }
        for file in self.files.open_files() {
            file.binary().into_iter().for_each(Binary::clear_caches);
        }
    }

    pub fn drop_tables_idle_for(&self, time: Duration) {
        self.files.open_files().for_each(|file| file.drop_tables_idle_for(time));
    }

    pub fn remove_closed(&mut self) {
        self.files.remove_closed();
    }
}
