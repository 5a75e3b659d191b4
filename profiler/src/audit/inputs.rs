//! Turns paths and pids into the files to audit, each of them once.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use rustix::io::Errno;
use walkdir::WalkDir;

use super::libraries::SearchPath;
use super::report::Remark;
use crate::binary::Binary;
use crate::process::{MappedFile, Processes};
use crate::runtime;
use crate::sys::clock::Time;
use crate::sys::regular_file::open_regular;
use crate::target::check_process;
use crate::text::printable_path;

/// The most entries of one directory tree.
const MAX_ENTRIES: usize = 2_000_000;

pub enum Input {
    /// `was_named` is false for a file that turned up in a directory.
    Elf {
        path: PathBuf,
        was_named: bool,
    },
    Wheel(PathBuf),
    Mapped(Arc<MappedFile>),
}

#[derive(Default)]
pub struct Inputs {
    pub files: Vec<Input>,
    /// The directories that the user named, with their links resolved.
    pub directories: Vec<PathBuf>,
    pub errors: Vec<Remark>,
    pub passed_over: Vec<Remark>,
    seen: HashSet<(u64, u64)>,
}

impl Remark {
    pub fn new(path: &Path, message: impl Display) -> Self {
        Self { path: printable_path(path), message: crate::text::printable(format!("{message:#}")) }
    }
}

impl Inputs {
    pub fn add_path(&mut self, path: &Path) {
        let added =
            if path.is_dir() { self.add_directory(path) } else { self.add_file(path, true) };
        self.note(path, added);
    }

    pub fn add_process(&mut self, pid: u32) {
        let name = PathBuf::from(format!("pid {pid}"));
        if let Err(error) = check_process(pid) {
            return self.errors.push(Remark::new(&name, error));
        }
        let mut processes = Processes::new(runtime::HOOKS);
        processes.adopt(pid);
        let files = processes.at(pid, Time::now()).into_iter().flat_map(|process| process.files());
        let files: Vec<_> = files.filter(|file| file.path.is_absolute()).collect();
        if files.is_empty() {
            self.errors.push(Remark::new(
                &name,
                "it has no files mapped: it is a kernel thread, or has exited",
            ));
        }
        for file in files {
            if file.source().is_none_or(|it| self.is_new(it.file().descriptor()).unwrap_or(true)) {
                self.files.push(Input::Mapped(file.clone()));
            }
        }
    }

    /// Adds what the ELF files so far need, and what that needs in turn.
    pub fn add_dependencies(&mut self) {
        let elf_path = |input: &Input| match input {
            Input::Elf { path, .. } => Some((path.clone(), Vec::new())),
            _ => None,
        };
        let mut waiting: std::collections::VecDeque<_> =
            self.files.iter().filter_map(elf_path).collect();
        // The loader looks for each name once, and later requests get the library that it has.
        let mut found_names = HashSet::default();
        while let Some((path, inherited)) = waiting.pop_front() {
            // A file that cannot be read gets its line when it is audited.
            let Some((needed, search)) = needs(&path, &inherited) else { continue };
            for name in needed {
                let Some(library) = search.find(&name) else {
                    if !found_names.contains(&name) {
                        let message = format!(
                            "needs {}, which was not found; set LD_LIBRARY_PATH",
                            printable_path(&name)
                        );
                        self.errors.push(Remark::new(&path, message));
                    }
                    continue;
                };
                found_names.insert(name);
                let (known, library) =
                    (self.files.len(), library.canonicalize().unwrap_or(library));
                self.add_path(&library);
                if self.files.len() > known {
                    waiting.push_back((library, search.inherited.clone()));
                }
            }
        }
    }

    fn add_directory(&mut self, directory: &Path) -> io::Result<()> {
        let resolved = directory.canonicalize()?;
        let mut links = Vec::new();
        for (count, entry) in
            WalkDir::new(directory).min_depth(1).sort_by_file_name().into_iter().enumerate()
        {
            if count == MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "holds over {MAX_ENTRIES} entries; audit its parts one by one"
                )));
            }
            match entry {
                Ok(entry) if entry.path_is_symlink() => links.push(entry.into_path()),
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => self.add_found(entry.path()),
                Err(error) => {
                    let path = error.path().unwrap_or(directory).to_owned();
                    self.note(&path, error.into_io_error().map_or(Ok(()), Err));
                }
            }
        }
        // Links come last, so that a file is reported under its own name.
        for link in links {
            match link.canonicalize() {
                Ok(target) if !target.is_dir() => self.add_found(&target),
                Ok(target)
                    if link
                        .parent()
                        .and_then(|folder| folder.canonicalize().ok())
                        .is_some_and(|folder| folder.starts_with(&target)) =>
                {
                    self.passed_over.push(Remark::new(
                        &link,
                        "a symbolic link loop, back to a directory above it",
                    ));
                }
                Ok(target) if !target.starts_with(&resolved) => {
                    self.passed_over.push(Remark::new(
                        &link,
                        "a link to a directory elsewhere; name it to audit it",
                    ));
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    self.note(&link, Err(error))
                }
                _ => {}
            }
        }
        self.directories.push(resolved);
        Ok(())
    }

    fn add_found(&mut self, path: &Path) {
        match self.add_file(path, false) {
            Err(error) if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) => {
                self.passed_over.push(Remark::new(path, error));
            }
            added => self.note(path, added),
        }
    }

    fn add_file(&mut self, path: &Path, was_named: bool) -> io::Result<()> {
        let mut file = open_regular(path)?;
        let mut magic = [0; 4];
        let is_elf = file.read_exact(&mut magic).is_ok() && magic == object::elf::ELFMAG;
        let is_wheel =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("whl"));
        if (was_named || is_elf || is_wheel) && self.is_new(&file)? {
            let path = path.to_owned();
            self.files.push(if is_wheel {
                Input::Wheel(path)
            } else {
                Input::Elf { path, was_named }
            });
        }
        Ok(())
    }

    fn is_new(&mut self, file: &File) -> io::Result<bool> {
        let metadata = file.metadata()?;
        Ok(self.seen.insert((metadata.dev(), metadata.ino())))
    }

    fn note(&mut self, path: &Path, outcome: io::Result<()>) {
        let Err(error) = outcome else { return };
        let message = match Errno::from_io_error(&error) {
            Some(Errno::LOOP) => "a symbolic link loop; fix or remove the link".into(),
            Some(Errno::NOENT | Errno::NOTDIR) => {
                "no such file or directory; check the path".into()
            }
            Some(Errno::ACCESS) => {
                "no permission to read it; run the audit as its owner, or with sudo".into()
            }
            _ => error.to_string(),
        };
        self.errors.push(Remark::new(path, message));
    }
}

fn needs(path: &Path, inherited: &[PathBuf]) -> Option<(Vec<PathBuf>, SearchPath)> {
    let binary = Binary::open(open_regular(path).ok()?.into(), runtime::HOOKS).ok()?;
    let dependencies = binary.elf.dependencies().ok()?;
    let search = SearchPath::new(
        binary.elf.arch(),
        path.canonicalize().ok()?.parent()?,
        &dependencies,
        inherited,
    );
    Some((dependencies.needed, search))
}
