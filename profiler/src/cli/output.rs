//! Where results go. A file appears whole or not at all, and belongs to the user behind sudo.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tempfile::NamedTempFile;

use crate::sys::user::UserIds;
use crate::text::printable_path;

/// A flame graph of deep stacks has tens of megabytes.
const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    FlameGraph,
    Folded,
    Pprof,
    Page,
    Firefox,
    FirefoxGzip,
    Speedscope,
    SampleLog,
}

impl Format {
    /// Whether the format needs single samples, and not only their sums.
    pub fn needs_log(self) -> bool {
        matches!(self, Self::Firefox | Self::FirefoxGzip | Self::Speedscope | Self::SampleLog)
    }
}

#[derive(Clone)]
pub struct ProfileOutput {
    pub path: PathBuf,
    pub format: Format,
}

/// A place that could be written to when it was checked.
pub struct OutputFile {
    pub shown: String,
    kind: FileKind,
}

enum FileKind {
    Stdout,
    /// A device, a pipe or an open descriptor, which must not be replaced.
    Stream(PathBuf),
    File(PathBuf),
}

impl OutputFile {
    pub fn check(path: &Path) -> Result<Self> {
        let shown = printable_path(path);
        let kind = FileKind::of(path).and_then(|kind| {
            if let FileKind::File(path) = &kind {
                temporary_beside(path)?;
            }
            Ok(kind)
        });
        Ok(Self { kind: kind.map_err(|error| explain(&shown, &error))?, shown })
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.kind, FileKind::Stdout)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (FileKind::File(one), FileKind::File(other)) => one == other,
            _ => self.is_stdout() && other.is_stdout(),
        }
    }

    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let write_to = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(WRITE_BYTES, out);
            contents(&mut out).and_then(|()| out.flush())
        };
        let written = match &self.kind {
            FileKind::Stdout => write_to(&mut io::stdout().lock()),
            FileKind::Stream(path) => {
                File::options().append(true).open(path).and_then(|mut file| write_to(&mut file))
            }
            FileKind::File(path) => temporary_beside(path).and_then(|mut temporary| {
                write_to(temporary.as_file_mut())?;
                temporary.as_file().sync_data()?;
                temporary.persist(path).map(drop).map_err(|error| error.error)
            }),
        };
        match written {
            // The reader has all that it wanted.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(|error| explain(&self.shown, &error)),
        }
    }
}

impl FileKind {
    fn of(path: &Path) -> io::Result<Self> {
        if ["-", "/dev/stdout"].map(Path::new).contains(&path) {
            return Ok(Self::Stdout);
        }
        let is_descriptor =
            ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|prefix| path.starts_with(prefix));
        let target = fs::metadata(path);
        if target.as_ref().is_ok_and(|target| target.is_dir())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // As root we must not write wherever somebody else's link points.
        let trusted = [
            Some(0),
            Some(rustix::process::geteuid().as_raw()),
            UserIds::of_sudo_caller().map(|user| user.uid),
        ];
        let is_ours =
            fs::symlink_metadata(path).is_ok_and(|link| trusted.contains(&Some(link.uid())));
        match target {
            Ok(target) if is_ours && (is_descriptor || !target.is_file()) => {
                Ok(Self::Stream(path.into()))
            }
            Ok(_) if is_ours => {
                rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
                path.canonicalize().map(Self::File)
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => {
                let path = std::path::absolute(path)?;
                let (folder, name) =
                    path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
                Ok(Self::File(folder.canonicalize()?.join(name)))
            }
        }
    }
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let file = tempfile::Builder::new()
        .prefix(".fp-profile-")
        .permissions(fs::metadata(path).map_or(Permissions::from_mode(0o666), |old| {
            Permissions::from_mode(old.mode() & 0o666)
        }))
        .tempfile_in(path.parent().unwrap_or(path))?;
    if let Some(user) = UserIds::of_sudo_caller()
        && let Err(error) = fchown(file.as_file(), Some(user.uid), Some(user.gid))
    {
        // Some file systems have no owners.
        log::debug!("cannot change the owner of {}: {error}", printable_path(path));
    }
    Ok(file)
}

fn explain(shown: &str, error: &io::Error) -> anyhow::Error {
    let (cause, remedy) = match error.kind() {
        // A format's own error names its remedy.
        io::ErrorKind::InvalidData => return anyhow!("cannot write {shown}: {error}"),
        io::ErrorKind::NotFound => {
            ("no file can be made in its directory".into(), "create it, or choose another path")
        }
        io::ErrorKind::IsADirectory => ("it is a directory".into(), "name a file"),
        kind => (kind.to_string(), "choose another path"),
    };
    log::debug!("{shown}: {error}");
    anyhow!("cannot write {shown}: {cause}; {remedy}")
}
