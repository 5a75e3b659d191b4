//! Opens the file behind each mapping, once for all processes, and makes sure it is the right one.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use memmap2::MmapOptions;
use rustix::fs::{MemfdFlags, memfd_create};

use super::file::{MappedFile, Unusable, is_elf};
use super::table::{ProcessTable, Procfs};
use super::thread::Thread;
use super::version::Stamp;
use crate::binary::RuntimeHooks;
use crate::sys::clock::Time;
use crate::sys::confined_dir::ConfinedDir;
use crate::sys::procfs::{self, MappingRecord};
use crate::sys::remote_memory::RemoteMemory;
use crate::sys::target_file::{Found, TargetFile};

/// Files stay open this long after their last process, so a compiler is not parsed for each run.
const RECENT_FILES: usize = 64;
const VDSO: &str = "[vdso]";

pub struct Files {
    hooks: RuntimeHooks,
    by_inode: HashMap<((u32, u32), u64, PathBuf), Weak<MappedFile>>,
    /// By pid and address, the files that had changed between their mapping and their opening, with
    /// the time of that.
    changed_early: HashMap<(u32, u64), (Weak<MappedFile>, Time)>,
    roots: HashMap<(u64, u64), Weak<ConfinedDir>>,
    recent: VecDeque<Arc<MappedFile>>,
}

struct Opened {
    file: TargetFile,
    /// The file's stamp when it was accepted as the mapped one.
    stamp: Stamp,
}

impl Opened {
    /// Only for a file that its process still maps. Libraries are often written just before they are
    /// loaded and deleted just after, and a JIT compiler keeps writing to its files, so those pass.
    fn unless_changed_after(self, mapped_at: SystemTime) -> Result<Self, Unusable> {
        if self.stamp.has_changed_after(mapped_at) && is_elf(&self.file)? {
            return Err(Unusable::Overwritten);
        }
        Ok(self)
    }
}

impl Files {
    pub fn new(hooks: RuntimeHooks) -> Self {
        let (by_inode, changed_early, roots, recent) = Default::default();
        Self { hooks, by_inode, changed_early, roots, recent }
    }

    /// The file that `thread` had mapped at `time`. None if its code is generated.
    /// A new file brings `root` up to date.
    pub fn open(
        &mut self,
        thread: Thread,
        root: &mut Option<Arc<ConfinedDir>>,
        record: &MappingRecord,
        time: Time,
    ) -> Option<Arc<MappedFile>> {
        if record.path == Path::new(VDSO) {
            return Some(vdso(record));
        }
        if record.is_anonymous() {
            return None;
        }
        let key = (record.device, record.inode, record.original_path().to_owned());
        let (place, mapped_at) = ((thread.pid, record.range.start), time.on_wall_clock());
        self.retire_if_replaced(place, time);
        // A runtime maps its code heap thousands of times, shared with a view that it writes to.
        let is_code_heap = |file: &MappedFile| {
            record.is_shared && file.why_closed().is_some() && file.trouble().is_none()
        };
        // While we hold a file its inode cannot be reused.
        let known = self.by_inode.get(&key).and_then(Weak::upgrade);
        let known =
            known.filter(|it| is_code_heap(it) || it.is_resting() || it.was_current_at(mapped_at));
        let file = known.unwrap_or_else(|| {
            self.refresh_root(thread.tid, root);
            let found = find(thread, root.as_deref(), record, mapped_at);
            let named =
                |found| MappedFile::new(record.original_path(), root.as_deref(), found, self.hooks);
            let mut has_changed = false;
            let file = found.and_then(|Opened { file, stamp }| {
                has_changed = stamp.may_have_changed_after(mapped_at);
                Some(named(Ok(file)))
                    .filter(|it| !it.has_changed_from(stamp))
                    .ok_or(Unusable::Overwritten)
            });
            let file = Arc::new(file.unwrap_or_else(|why| named(Err(why))));
            self.by_inode.insert(key, Arc::downgrade(&file));
            if has_changed {
                self.changed_early.insert(place, (Arc::downgrade(&file), Time::now()));
            }
            file
        });
        self.recent.retain(|other| !Arc::ptr_eq(other, &file));
        self.recent.truncate(RECENT_FILES - 1);
        self.recent.push_front(file.clone());
        (!is_code_heap(&file) && file.why_closed() != Some(Unusable::NotElf)).then_some(file)
    }

    /// A plugin may be unloaded, overwritten and loaded at the same place before we open it. What we
    /// have found for the first mapping is then the file of the second, which was made at `time`.
    fn retire_if_replaced(&mut self, place: (u32, u64), time: Time) {
        if let Some((file, opened_at)) = self.changed_early.remove(&place)
            && let Some(file) = file.upgrade().filter(|_| time < opened_at)
        {
            file.retire();
        }
    }

    /// A thread that is gone keeps the root that was last seen.
    pub fn refresh_root(&mut self, tid: u32, root: &mut Option<Arc<ConfinedDir>>) {
        *root = self.root_of(tid).or(root.take());
    }

    /// Processes that see the same files share one descriptor.
    pub fn root_of(&mut self, tid: u32) -> Option<Arc<ConfinedDir>> {
        let root = ConfinedDir::of_process(tid).ok()?;
        let shared = self.roots.entry(root.identity().ok()?).or_default();
        shared.upgrade().or_else(|| {
            let root = Arc::new(root);
            *shared = Arc::downgrade(&root);
            Some(root)
        })
    }

    pub fn remove_closed(&mut self) {
        self.by_inode.retain(|_, file| file.strong_count() > 0);
        self.changed_early.retain(|_, (file, _)| file.strong_count() > 0);
        self.roots.retain(|_, root| root.strong_count() > 0);
    }
}

/// None unless the mapping is that of a `jit-PID.dump`.
pub fn open_jitdump(
    thread: Thread,
    root: Option<&ConfinedDir>,
    record: &MappingRecord,
) -> Option<Arc<TargetFile>> {
    let name = record.original_path().file_name()?.to_str()?;
    name.strip_prefix("jit-")?.strip_suffix(".dump")?.parse::<u32>().ok()?;
    // A jitdump file is still being written.
    let found = find(thread, root, record, SystemTime::now() + Duration::from_hours(1));
    found.ok().map(|it| Arc::new(it.file))
}

fn find(
    thread: Thread,
    root: Option<&ConfinedDir>,
    record: &MappingRecord,
    mapped_at: SystemTime,
) -> Result<Opened, Unusable> {
    let (tid, range) = (thread.tid, &record.range);
    let mapping = format!("/proc/{tid}/map_files/{:x}-{:x}", range.start, range.end);
    for link in [mapping, format!("/proc/{tid}/exe")].map(PathBuf::from) {
        let found = thread.inspect(move || Ok((Found::at(&link)?, fs::read_link(&link)?)));
        // The process may have mapped something else there since.
        if let Some((file, path)) =
            unless_hung(found.and_then(|(it, path)| Ok((it.open()?, path))))?
            && ((file.is_on_overlay && path == record.path) || has_inode(&file, record.inode)?)
        {
            let stamp = Stamp::of(&file.metadata()?);
            return Opened { file, stamp }.unless_changed_after(mapped_at);
        }
    }
    let path = record.original_path().to_owned();
    let in_root =
        root.into_iter().map(|root| root.blaming(thread.subject()).open(record.original_path()));
    let in_ours = std::iter::once_with(|| thread.inspect(move || Found::at(&path))?.open());
    for file in in_root.chain(in_ours) {
        if let Some(file) = unless_hung(file)?
            && has_inode(&file, record.inode)?
        {
            let opened = Opened { stamp: Stamp::of(&file.metadata()?), file };
            return if !opened.stamp.may_have_changed_after(mapped_at) {
                Ok(opened)
            } else if still_maps(thread, record)? {
                opened.unless_changed_after(mapped_at)
            } else {
                // Once the mapping is gone its file can be rewritten, or its inode go to a new one.
                Err(Unusable::Overwritten)
            };
        }
    }
    Err(Unusable::Unreadable)
}

/// The end is not compared, as a loader may map a whole library as code and then split that mapping.
/// If this finds a later mapping of the file, [`Files::retire_if_replaced`] will hear of that.
fn still_maps(thread: Thread, record: &MappingRecord) -> io::Result<bool> {
    let identity = |it: &MappingRecord| (it.range.start, it.device, it.inode, it.is_executable);
    let space = unless_hung(Procfs.address_space(thread.pid))?;
    Ok(space.is_some_and(|space| space.mappings.iter().any(|it| identity(it) == identity(record))))
}

/// None after any other failure, which another way to the file may get around.
fn unless_hung<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(error),
        result => Ok(result.ok()),
    }
}

/// Devices are not compared: on btrfs and overlayfs `stat` gives another than the mapping does.
fn has_inode(file: &TargetFile, inode: u64) -> io::Result<bool> {
    // On overlayfs `stat` keeps a copied-up file's old inode, and before Linux 6.8 a mapping shows
    // the new one. So we map the file too, without touching it, and look at what that shows.
    let when_mapped = || {
        let probe = MmapOptions::new().len(1).map_raw_read_only(file.descriptor()).ok()?;
        let mut ours = procfs::address_space(std::process::id()).ok()?.mappings.into_iter();
        Some(ours.find(|mapping| mapping.range.contains(&(probe.as_ptr() as u64)))?.inode)
    };
    // A mapping that hangs would hold the lock of our own address space.
    let can_map = file.is_on_overlay && file.is_local();
    Ok(file.metadata()?.ino() == inode || (can_map && when_mapped() == Some(inode)))
}

/// Every 64-bit process has the same vDSO, so we read our own.
fn vdso(record: &MappingRecord) -> Arc<MappedFile> {
    static OURS: OnceLock<Arc<MappedFile>> = OnceLock::new();
    let named = |file| Arc::new(MappedFile::new(Path::new(VDSO), None, file, RuntimeHooks::NONE));
    if record.range.end <= 1 << 32 {
        return named(Err(Unusable::Elf32));
    }
    OURS.get_or_init(|| named(copy_own_vdso().map(TargetFile::from).ok_or(Unusable::Unreadable)))
        .clone()
}

fn copy_own_vdso() -> Option<File> {
    let mappings = procfs::address_space(std::process::id()).ok()?.mappings;
    let range = mappings.into_iter().find(|mapping| mapping.path == Path::new(VDSO))?.range;
    let length = (range.end - range.start) as usize;
    let image = RemoteMemory { tid: std::process::id() }.bytes(range.start, length)?;
    let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&image).ok()?;
    Some(file)
}
