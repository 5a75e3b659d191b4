//! A store's directory, and reading its windows.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail};

use super::{file_name, sum_file};
use crate::format::{input, pprof};
use crate::profile::{Profile, Window, WindowKind};
use crate::query::Totals;
use crate::query::history::{Archive, Catalog};
use crate::sys::regular_file::open_regular;
use crate::text::{cause, printable, printable_path};

pub const DEFAULT_PATH: &str = "/var/lib/fp-profile";
pub(super) const FORMAT_FILE: &str = "FORMAT";
pub(super) const FORMAT: &str = "fp-profile store 1";
pub(super) const WINDOWS: &str = "windows";

#[derive(Clone, PartialEq, Eq)]
pub struct Store {
    pub(super) directory: PathBuf,
}

impl Store {
    pub fn open(directory: &Path) -> Result<Self> {
        let shown = printable_path(directory);
        match fs::read(directory.join(FORMAT_FILE)) {
            Ok(format) if format.trim_ascii() == FORMAT.as_bytes() => {
                Ok(Self { directory: directory.into() })
            }
            Ok(format) => bail!(
                "the store {shown} has the format \"{}\", and this version reads \"{FORMAT}\"; \
                 upgrade fp-profile",
                printable(format.trim_ascii())
            ),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                bail!("no permission to read the store {shown}; run it with sudo")
            }
            Err(_) => bail!(
                "there is no store in {shown}; start the service with \
                 `sudo systemctl start fp-profile`, or name a store or files"
            ),
        }
    }

    /// The store's files, with any window that has been merged but not yet removed.
    pub(super) fn files(&self) -> Result<Vec<Window>> {
        // A window is removed only after its merged one is there, so the merged ones are listed
        // later. They are listed twice, as they too may be merged meanwhile.
        let mut files = self.list(WindowKind::Recorded)?;
        for kind in [WindowKind::Merged, WindowKind::RollUp, WindowKind::Merged] {
            if self.folder(kind).exists() {
                files.extend(self.list(kind)?);
            }
        }
        Ok(files)
    }

    fn list(&self, kind: WindowKind) -> Result<Vec<Window>> {
        let folder = self.folder(kind);
        let entries = fs::read_dir(&folder).map_err(|error| {
            anyhow!("cannot list {}: {}", printable_path(&folder), cause(&error))
        })?;
        let names = entries.flatten().map(|entry| entry.file_name());
        Ok(names.filter_map(|name| file_name::parse(name.to_str()?, kind)).collect())
    }

    pub(super) fn read_with_totals(&self, window: &Window) -> Result<Option<(Profile, Totals)>> {
        self.decode(window, |bytes| {
            let profile = pprof::read(bytes)?.profile;
            let totals = match window.kind {
                WindowKind::Recorded => Totals::of(&profile, window),
                _ => sum_file::decode_totals(bytes, window.count)?,
            };
            Ok((profile, totals))
        })
    }

    /// A failure to read is an [`io::Error`], and a corrupt file is not.
    fn decode<T>(
        &self,
        window: &Window,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let path = self.path(window);
        let bytes = match open_regular(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(Into::into).and_then(input::unpack_file),
        };
        bytes.and_then(|bytes| decode(&bytes)).map(Some).with_context(|| printable_path(&path))
    }

    pub fn has_merged(&self, window: &Window) -> bool {
        self.list(WindowKind::Merged).is_ok_and(|all| all.iter().any(|it| it.holds(window)))
    }

    pub fn is_at(&self, directory: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        self.directory == directory
            || real(directory).is_some_and(|it| Some(it) == real(&self.directory))
    }

    pub(super) fn folder(&self, kind: WindowKind) -> PathBuf {
        self.directory.join(match kind {
            WindowKind::Recorded => WINDOWS,
            WindowKind::Merged => "merged",
            WindowKind::RollUp => "rollups",
        })
    }

    pub(super) fn path(&self, window: &Window) -> PathBuf {
        self.folder(window.kind).join(file_name::of(window))
    }
}

impl Archive for Store {
    fn catalog(&self) -> Result<Catalog> {
        self.files().map(Catalog::new)
    }

    fn bytes(&self, window: &Window) -> u64 {
        fs::metadata(self.path(window)).map_or(0, |file| file.len())
    }

    fn read(&self, window: &Window) -> Result<Option<Profile>> {
        self.decode(window, |bytes| Ok(pprof::read(bytes)?.profile))
    }

    fn read_totals(&self, window: &Window) -> Result<Option<Totals>> {
        match window.kind {
            WindowKind::Recorded => Ok(self.read_with_totals(window)?.map(|(_, totals)| totals)),
            _ => self.decode(window, |bytes| sum_file::decode_totals(bytes, window.count)),
        }
    }
}
