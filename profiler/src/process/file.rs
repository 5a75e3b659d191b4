//! A file that some process has mapped. It is held open, so deleting or replacing it changes nothing.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::version::{Change, Version};
use crate::binary::{self, Binary, Layout, RuntimeHooks, Source, Trouble};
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

impl Contents {
    fn of(file: TargetFile) -> Result<Self, Unusable> {
        let metadata = file.metadata()?;
        // Decided at once, as generated code keeps changing.
        let mut magic = [0; 4];
        file.read_at(&mut magic, 0)?;
        if magic != object::elf::ELFMAG {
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

    /// None unless the file has been parsed, and had a build id then.
    fn has_same_build(&self) -> Option<bool> {
        let parsed = self.binary.get()?.as_ref().ok()?.elf.layout.build_id.as_ref()?;
        Some(Layout::parse(&self.source).is_ok_and(|now| now.build_id.as_ref() == Some(parsed)))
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
        if self.overwritten.load(Relaxed) {
            return Err(Unusable::Overwritten);
        }
        let parse = || match Binary::open(contents.source.clone(), self.hooks) {
            _ if self.change() == Change::Contents => {
                Err(self.why_closed().unwrap_or(Unusable::Overwritten))
            }
            Err(binary::Error::Elf32) => Err(Unusable::Elf32),
            parsed => parsed.map_err(|error| {
                log::debug!("{}: {error}", self.shown_path);
                Unusable::Unreadable
            }),
        };
        contents.binary.get_or_init(parse).as_ref().map_err(|reason| *reason)
    }

    /// What has happened to the file since it was opened. A build id settles what a change of status was.
    pub(super) fn change(&self) -> Change {
        let Ok(contents) = self.contents() else { return Change::Contents };
        match contents.version.change_in(&contents.source) {
            // Even if the old contents are back, as after a rollback.
            _ if self.overwritten.load(Relaxed) => Change::Contents,
            Change::Status => match contents.has_same_build() {
                Some(true) => Change::None,
                Some(false) => Change::Contents,
                None => Change::Status,
            },
            change => change,
        }
    }

    /// Looks whether the file still is what was parsed. If not, it is of no more use.
    pub fn check_for_overwrite(&self) {
        let Ok(contents) = self.contents() else { return };
        // `touch` changes the time of last write alone.
        if matches!(contents.binary.get(), Some(Ok(_)))
            && !self.overwritten.load(Relaxed)
            && self.change() == Change::Contents
            && contents.has_same_build() != Some(true)
        {
            self.overwritten.store(true, Relaxed);
        }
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
