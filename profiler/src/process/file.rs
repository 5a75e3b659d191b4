//! A file that some process has mapped. It is held open, so it can still be read once it is deleted or replaced.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use super::version::{Stamp, Version};
use crate::binary::{self, Binary, RuntimeHooks, Source, Trouble};
use crate::sys::blocking::Subject;
use crate::sys::budget::Charge;
use crate::sys::confined_dir::ConfinedDir;
use crate::sys::target_file::TargetFile;
use crate::text::printable_path;

/// About what an open file takes, here and in the kernel, before it is parsed.
const OPEN_FILE_BYTES: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(u64);

pub struct MappedFile {
    /// Never reused.
    pub id: FileId,
    /// The file's path within `root`.
    pub path: PathBuf,
    pub shown_path: Arc<str>,
    /// The root for the paths that the file leads to. Only what the file's owner may read is opened.
    pub root: Option<ConfinedDir>,
    contents: Result<Contents, Unusable>,
    hooks: RuntimeHooks,
    /// Stays set even if the old contents come back, as after a rollback.
    overwritten: AtomicBool,
}

struct Contents {
    source: Source,
    owner: u32,
    version: Version,
    binary: OnceLock<Result<Binary, Unusable>>,
    _charge: Charge,
}

/// Why a file cannot be used to judge or name its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    Unreadable,
    /// Some runtimes keep generated code in a file.
    NotElf,
    Elf32,
    Overwritten,
    SetAside(Trouble),
}

impl From<io::Error> for Unusable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::TimedOut => Self::SetAside(Trouble::Slow),
            _ => Self::Unreadable,
        }
    }
}

pub(super) fn is_elf(file: &TargetFile) -> io::Result<bool> {
    let mut magic = [0; 4];
    file.read_at(&mut magic, 0)?;
    Ok(magic == object::elf::ELFMAG)
}

impl Contents {
    fn of(file: TargetFile) -> Result<Self, Unusable> {
        let metadata = file.metadata()?;
        // Decided at once, as generated code keeps changing.
        if !is_elf(&file)? {
            return Err(Unusable::NotElf);
        }
        let source = Source::from(file);
        let no_room = |_| Unusable::SetAside(Trouble::NoMemory);
        Ok(Self {
            _charge: Charge::new(OPEN_FILE_BYTES).map_err(no_room)?,
            version: Version::of(&source, &metadata),
            source,
            owner: metadata.uid(),
            binary: OnceLock::new(),
        })
    }
}

impl MappedFile {
    pub fn new(
        path: &Path,
        root: Option<&ConfinedDir>,
        file: Result<TargetFile, Unusable>,
        hooks: RuntimeHooks,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, contents) = (NEXT_ID.fetch_add(1, Relaxed), file.and_then(Contents::of));
        let root = root.zip(contents.as_ref().ok());
        Self {
            id: FileId(id),
            path: path.to_owned(),
            shown_path: printable_path(path).into(),
            root: root.map(|(root, it)| root.blaming(Subject::PathsOf(id)).on_behalf_of(it.owner)),
            contents,
            hooks,
            overwritten: AtomicBool::new(false),
        }
    }

    /// None unless the file is held open, and has not been set aside.
    pub fn source(&self) -> Option<&Source> {
        self.contents().ok().map(|contents| &contents.source)
    }

    /// Why the file has no [source](Self::source), if it has none.
    pub fn why_closed(&self) -> Option<Unusable> {
        self.contents().err()
    }

    pub fn trouble(&self) -> Option<Trouble> {
        match self.why_closed()? {
            Unusable::SetAside(trouble) => Some(trouble),
            _ => None,
        }
    }

    /// Whether the file has been set aside so lately that opening it anew would only repeat the work.
    pub fn is_resting(&self) -> bool {
        let source = self.contents.as_ref().map(|contents| &contents.source);
        source.is_ok_and(|source| source.trouble().is_some() && !source.has_rested())
    }

    /// Parsed on first use, which most mapped files never see.
    pub fn binary(&self) -> Result<&Binary, Unusable> {
        let contents = self.contents()?;
        let parse = || {
            let parsed = Binary::open(contents.source.clone(), self.hooks);
            self.retire_if_changed(contents);
            match parsed {
                _ if self.overwritten.load(Relaxed) => {
                    Err(self.why_closed().unwrap_or(Unusable::Overwritten))
                }
                Err(binary::Error::Elf32) => Err(Unusable::Elf32),
                parsed => parsed.map_err(|error| {
                    log::debug!("{}: {error}", self.shown_path);
                    Unusable::Unreadable
                }),
            }
        };
        if self.overwritten.load(Relaxed) {
            return Err(Unusable::Overwritten);
        }
        contents.binary.get_or_init(parse).as_ref().map_err(|reason| *reason)
    }

    /// The binary even if the file has changed since. It tells what a process is, but gives no names.
    pub fn binary_as_parsed(&self) -> Option<&Binary> {
        self.binary().ok().or_else(|| self.contents.as_ref().ok()?.binary.get()?.as_ref().ok())
    }

    /// Whether a process that mapped the file at `time` has certainly run what we hold.
    pub(super) fn was_current_at(&self, time: SystemTime) -> bool {
        !self.overwritten.load(Relaxed)
            && self.contents().is_ok_and(|it| it.version.was_current_at(time, &it.source))
    }

    /// Looks whether the file still is what was parsed. If not, it is of no more use.
    pub fn check_for_overwrite(&self) {
        if let Ok(contents) = self.contents()
            && matches!(contents.binary.get(), Some(Ok(_)))
        {
            self.retire_if_changed(contents);
        }
    }

    fn retire_if_changed(&self, contents: &Contents) {
        if !self.overwritten.load(Relaxed) && !contents.version.is_current(&contents.source) {
            self.retire();
        }
    }

    /// Whether the file has changed since `stamp`, so that a fingerprint taken in between may be another
    /// build's. A deletion does not count, as it often follows the mapping at once.
    pub(super) fn has_changed_from(&self, stamp: Stamp) -> bool {
        let now = self.source().and_then(|it| it.metadata().ok());
        now.map(|it| Stamp::of(&it)).is_some_and(|now| now != stamp && !now.is_deleted)
    }

    /// From now on the file counts as overwritten.
    pub(super) fn retire(&self) {
        self.overwritten.store(true, Relaxed);
    }

    /// A file that has been set aside has no more use for any table.
    pub fn drop_tables_idle_for(&self, time: Duration) {
        if let Some(Ok(binary)) = self.contents.as_ref().ok().and_then(|it| it.binary.get()) {
            binary.drop_tables_idle_for(if self.trouble().is_some() {
                Duration::ZERO
            } else {
                time
            });
        }
    }

    fn contents(&self) -> Result<&Contents, Unusable> {
        let contents = self.contents.as_ref().map_err(|reason| *reason)?;
        contents.source.trouble().map_or(Ok(contents), |trouble| Err(Unusable::SetAside(trouble)))
    }
}
