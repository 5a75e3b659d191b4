//! Finds a needed library where the loader would, without running it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use profiler_common::Arch;

use crate::binary::{Dependencies, Layout};
use crate::sys::regular_file::open_regular;

/// Where to look for what one file needs.
pub struct SearchPath {
    arch: Arch,
    directories: Vec<PathBuf>,
    /// The directories that the libraries found on this path inherit.
    pub inherited: Vec<PathBuf>,
}

impl SearchPath {
    /// `origin` is the file's directory, with links resolved.
    pub fn new(
        arch: Arch,
        origin: &Path,
        dependencies: &Dependencies,
        inherited: &[PathBuf],
    ) -> Self {
        let split = |list: Option<&OsStr>| -> Vec<PathBuf> {
            let expand = |path: PathBuf| {
                let rest = path.strip_prefix("$ORIGIN").or_else(|_| path.strip_prefix("${ORIGIN}"));
                rest.map_or_else(|_| path.clone(), |rest| origin.join(rest))
            };
            list.into_iter().flat_map(env::split_paths).map(expand).collect()
        };
        let run_path = dependencies.run_path.as_deref().map(Path::as_os_str);
        let rpath =
            dependencies.rpath.as_deref().map(Path::as_os_str).filter(|_| run_path.is_none());
        let inherited = [&split(rpath), inherited].concat();
        let directories = [
            if run_path.is_none() { inherited.clone() } else { Vec::new() },
            split(env::var_os("LD_LIBRARY_PATH").as_deref()),
            split(run_path),
            configured(),
            standard(arch),
        ];
        Self { arch, directories: directories.concat(), inherited }
    }

    pub fn find(&self, name: &Path) -> Option<PathBuf> {
        let is_loadable = |path: &PathBuf| {
            let layout = open_regular(path).ok().and_then(|file| Layout::parse(&file.into()).ok());
            layout.is_some_and(|layout| layout.arch == self.arch)
        };
        // The loader of a cross-compiled file is beside its libraries.
        let searched =
            self.directories.iter().filter_map(|directory| Some(directory.join(name.file_name()?)));
        let as_given = (name.components().count() > 1).then(|| name.to_owned());
        as_given.into_iter().chain(searched).find(is_loadable)
    }
}

/// What ldconfig reads, on the distributions that include `ld.so.conf.d`, which is all of them.
fn configured() -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir("/etc/ld.so.conf.d")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "conf"));
    files.sort();
    files.push("/etc/ld.so.conf".into());
    let text: Vec<_> = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
    let lines = text.iter().flat_map(|text| text.lines()).filter_map(|line| line.split('#').next());
    lines.map(str::trim).filter(|line| line.starts_with('/')).map(PathBuf::from).collect()
}

fn standard(arch: Arch) -> Vec<PathBuf> {
    let triplet = match arch {
        Arch::X86_64 => "x86_64-linux-gnu",
        Arch::Aarch64 => "aarch64-linux-gnu",
    };
    let (native, cross) = (format!("/usr/lib/{triplet}"), format!("/usr/{triplet}/lib"));
    [&native, "/lib64", "/usr/lib64", "/lib", "/usr/lib", &cross].map(PathBuf::from).into()
}
