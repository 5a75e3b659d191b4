//! Where cgroup v2 is mounted, and finding a cgroup in it.
//!
//! In a cgroup namespace, as in a pod, the kernel names cgroups from the namespace's root, such as
//! `/../../system.slice`. If the host's tree is mounted there, they get the host's names here.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use walkdir::{DirEntry, WalkDir};

#[derive(Default)]
pub struct CgroupTree(OnceCell<Vec<Mount>>);

/// A mount of cgroup v2, which shows the tree from `root` down.
struct Mount {
    root: PathBuf,
    point: PathBuf,
}

impl CgroupTree {
    pub fn mount_point(&self) -> Option<&Path> {
        Some(&self.mounts().first()?.point)
    }

    /// Where the cgroup that `/proc/PID/cgroup` calls `name` may be.
    pub fn directories(&self, name: &Path) -> Vec<PathBuf> {
        let directory =
            |mount: &Mount| Some(mount.point.join(name.strip_prefix(&mount.root).ok()?));
        self.mounts().iter().filter_map(directory).collect()
    }

    pub fn name_at(&self, directory: &Path) -> Option<PathBuf> {
        let name =
            |mount: &Mount| Some(mount.root.join(directory.strip_prefix(&mount.point).ok()?));
        self.mounts().iter().find_map(name)
    }

    /// A cgroup's id is its inode.
    pub fn id_of(&self, name: &Path) -> Option<u64> {
        let is_in_sight = !name.starts_with("/..");
        self.directories(name).iter().find_map(|directory| inode(directory)).filter(|_| is_in_sight)
    }

    /// The name of the cgroup `id`. `pid` was in it a moment ago, which usually spares a search.
    pub fn name_of(&self, id: u64, pid: u32) -> Option<PathBuf> {
        let has_id = |directory: &Path| inode(directory) == Some(id);
        let search =
            || self.name_at(self.walk(|_| true).find(|entry| has_id(entry.path()))?.path());
        cgroup_of(pid).filter(|name| self.id_of(name) == Some(id)).or_else(search)
    }

    /// The directory of a running system unit, found without asking systemd.
    pub fn unit_directory(&self, unit: &str) -> Option<PathBuf> {
        let is_it = |entry: &DirEntry| is_unit(entry.file_name(), unit);
        let is_slice = |entry: &DirEntry| entry.file_name().as_bytes().ends_with(b".slice");
        let mut entries = self.walk(|entry| entry.depth() == 0 || is_slice(entry) || is_it(entry));
        entries.find(is_it).map(DirEntry::into_path)
    }

    fn walk(&self, enters: impl Fn(&DirEntry) -> bool + Copy) -> impl Iterator<Item = DirEntry> {
        self.mounts().iter().flat_map(move |mount| {
            let entries = WalkDir::new(&mount.point).into_iter();
            entries.filter_entry(move |entry| entry.file_type().is_dir() && enters(entry)).flatten()
        })
    }

    fn mounts(&self) -> &[Mount] {
        if let Some(known) = self.0.get() {
            return known;
        }
        let as_on_host = |mount: Mount| Mount { root: as_on_host(mount.root), ..mount };
        let mounts = Vec::from_iter(read_mounts().into_iter().map(as_on_host));
        // The read may work next time, or the mount be there by then.
        if mounts.is_empty() { &[] } else { self.0.get_or_init(|| mounts) }
    }
}

/// Whether a cgroup of that name is the unit's. A unit without a suffix is a service.
pub fn is_unit(name: &OsStr, unit: &str) -> bool {
    matches!(name.as_bytes().strip_prefix(unit.as_bytes()), Some(b"" | b".service"))
}

pub fn cgroup_of(pid: u32) -> Option<PathBuf> {
    name_in_namespace(pid).map(as_on_host)
}

fn name_in_namespace(pid: u32) -> Option<PathBuf> {
    let lines = fs::read(format!("/proc/{pid}/cgroup")).ok()?;
    let name = lines.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"0::"))?;
    Some(OsStr::from_bytes(name).into())
}

fn as_on_host(name: PathBuf) -> PathBuf {
    static NAMESPACE_ROOT: LazyLock<Option<PathBuf>> = LazyLock::new(find_namespace_root);
    let Some(mut on_host) = NAMESPACE_ROOT.clone() else { return name };
    for component in name.components() {
        match component {
            Component::ParentDir => _ = on_host.pop(),
            Component::Normal(part) => on_host.push(part),
            _ => {}
        }
    }
    on_host
}

/// The host's name for the root of our cgroup namespace. None unless a mount shows more than that.
fn find_namespace_root() -> Option<PathBuf> {
    let height = |mount: &Mount| {
        let is_up = |part| part == Component::ParentDir;
        mount.root.components().skip(1).try_fold(0, |height, it| is_up(it).then_some(height + 1))
    };
    let mounts = read_mounts().into_iter().filter_map(|mount| Some((height(&mount)?, mount.point)));
    let (height, top) = mounts.max().filter(|&(height, _)| height > 0)?;
    let pid = std::process::id();
    let ours = name_in_namespace(pid)?.strip_prefix("/").ok()?.join("cgroup.procs");
    let has_us = |root: &DirEntry| {
        let members = fs::read_to_string(root.path().join(&ours)).unwrap_or_default();
        members.lines().any(|member| member.parse() == Ok(pid))
    };
    let at_that_depth = WalkDir::new(&top).min_depth(height).max_depth(height).into_iter();
    let root = at_that_depth.flatten().find(has_us)?;
    Some(Path::new("/").join(root.path().strip_prefix(&top).ok()?))
}

/// The mounts of cgroup v2, without any that a later mount covers.
fn read_mounts() -> Vec<Mount> {
    let mount = |line: &str| {
        let (fields, _) = line.split_once(" - cgroup2 ")?;
        let mut paths = fields.split(' ').skip(3).map(|path| path.replace("\\040", " ").into());
        Some(Mount { root: paths.next()?, point: paths.next()? })
    };
    let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let mut mounts = Vec::<Mount>::new();
    for later in String::from_utf8_lossy(&table).lines().filter_map(mount) {
        mounts.retain(|earlier| earlier.point != later.point);
        mounts.push(later);
    }
    mounts
}

fn inode(directory: &Path) -> Option<u64> {
    Some(fs::metadata(directory).ok()?.ino())
}
