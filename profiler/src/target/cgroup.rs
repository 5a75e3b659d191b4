//! A cgroup with its descendants, named by its path or by its systemd unit.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::cgroup_tree::{CgroupTree, cgroup_of};
use crate::text::{printable, printable_path};

pub struct Cgroup {
    directory: PathBuf,
    handle: File,
    /// The name as `/proc/PID/cgroup` spells it.
    name: PathBuf,
}

impl Cgroup {
    /// `path` is a directory under a cgroup v2 mount, or a name as in `/proc/PID/cgroup`.
    pub fn open(path: &Path) -> Result<Self> {
        let tree = CgroupTree::default();
        let Some(mount_point) = tree.mount_point() else {
            bail!("cgroup v2 is not mounted; mount it with `sudo mount -t cgroup2 none DIRECTORY`");
        };
        Self::find(path, &tree).with_context(|| {
            format!(
                "no such cgroup: {}; give a directory under {}, or the `0::` line of /proc/PID/cgroup",
                printable_path(path),
                printable_path(mount_point)
            )
        })
    }

    pub fn find(path: &Path, tree: &CgroupTree) -> Option<Self> {
        let open = |directory: PathBuf| {
            let directory = directory.canonicalize().ok()?;
            let name = tree.name_at(&directory)?;
            let handle = directory.is_dir().then(|| File::open(&directory).ok())??;
            Some(Self { directory, handle, name })
        };
        let by_name = tree.directories(&Path::new("/").join(path));
        std::iter::once(path.to_owned()).chain(by_name).find_map(open)
    }

    pub fn of_unit(unit: &str) -> Result<Self> {
        let shown = printable(unit);
        let answer = Command::new("systemctl")
            .args(["show", "--property=ControlGroup,LoadState", "--", unit])
            .output()
            .context("--unit needs systemd, and `systemctl` cannot be run; use --cgroup")?;
        ensure!(
            answer.status.success(),
            "systemd gave no answer about {shown} ({}); use --cgroup",
            printable(answer.stderr.split(|&byte| byte == b'\n').next().unwrap_or_default())
        );
        let properties = String::from_utf8_lossy(&answer.stdout);
        let property = |key| properties.lines().find_map(|line| line.strip_prefix(key));
        match (property("ControlGroup="), property("LoadState=")) {
            (Some(name), _) if !name.is_empty() => Self::open(Path::new(name)),
            (_, Some("loaded")) => {
                bail!("unit {shown} is not running; see `systemctl status {shown}`")
            }
            _ => bail!("no such unit: {shown}; `systemctl list-units` names them"),
        }
    }

    pub fn members(&self) -> Vec<u32> {
        let cgroups = WalkDir::new(&self.directory).into_iter().flatten();
        (cgroups.filter(|entry| entry.file_type().is_dir()))
            .filter_map(|cgroup| fs::read_to_string(cgroup.path().join("cgroup.procs")).ok())
            .flat_map(|pids| pids.lines().filter_map(|pid| pid.parse().ok()).collect::<Vec<_>>())
            .collect()
    }

    pub fn holds(&self, pid: u32) -> bool {
        cgroup_of(pid).is_some_and(|name| name.starts_with(&self.name))
    }

    /// A restarted unit gets a new cgroup at the same path, which is not this one.
    pub fn is_removed(&self) -> bool {
        rustix::fs::statat(&self.handle, "cgroup.procs", rustix::fs::AtFlags::empty()).is_err()
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}
