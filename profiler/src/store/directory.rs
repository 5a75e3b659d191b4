//! A store's directory, and reading its windows.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail};

use super::file_name;
use crate::format::input;
use crate::profile::{Profile, Window};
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

    /// The windows, in the order in which they were written.
    pub fn windows(&self) -> Result<Vec<Window>> {
        let folder = self.directory.join(WINDOWS);
        let entries = fs::read_dir(&folder).map_err(|error| {
            anyhow!("cannot list {}: {}", printable_path(&folder), cause(&error))
        })?;
        let names = entries.flatten().map(|entry| entry.file_name());
        let mut windows: Vec<_> =
            names.filter_map(|name| file_name::parse(name.to_str()?)).collect();
        windows.sort_by_key(|window| window.number);
        Ok(windows)
    }

    /// None if the window has expired since it was listed. A failure to read is an [`io::Error`],
    /// and a corrupt window is not.
    pub fn read(&self, window: &Window) -> Result<Option<Profile>> {
        let path = self.path(window);
        let profile = match open_regular(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(Into::into).and_then(input::read_pprof),
        };
        profile.map(Some).with_context(|| printable_path(&path))
    }

    pub fn is_at(&self, directory: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        self.directory == directory
            || real(directory).is_some_and(|it| Some(it) == real(&self.directory))
    }

    pub(super) fn path(&self, window: &Window) -> PathBuf {
        self.directory.join(WINDOWS).join(file_name::of(window))
    }
}
