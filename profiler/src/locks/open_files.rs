//! Which processes have a file or a pipe open, and how.

use std::io::Read;
use std::{fs, io};

use foldhash::HashMap;
use rustix::fs::{AtFlags, CWD, FileType, OFlags, StatxFlags, statx};

use crate::process::Thread;
use crate::sys::procfs;
use crate::text::printable_path;

/// Past this many descriptors, at a few microseconds each, only the target's processes are searched.
const MAX_DESCRIPTORS: usize = 100_000;
/// Enough for about 16,000 locks on one open file.
const MAX_INFO_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Descriptor {
    /// The thread through which the process's descriptors are seen.
    pub thread: Thread,
    pub number: u32,
}

/// A regular file, a directory or a pipe.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    device: [u32; 2],
    number: u64,
    pub is_pipe: bool,
}

/// `/proc/PID/fdinfo/N`.
pub struct DescriptorInfo(pub String);

/// Every descriptor that was found, by what it refers to.
pub struct OpenFiles {
    by_inode: HashMap<Inode, Vec<Descriptor>>,
    searched: usize,
    /// Whether every process has been searched.
    pub is_complete: bool,
}

impl Descriptor {
    pub fn inode(self) -> Option<Inode> {
        self.thread.inspect(move || Ok(self.inode_unguarded())).ok()?
    }

    /// The file's path as its process sees it, or a name such as `pipe:[1234]`.
    pub fn name(self) -> Option<String> {
        let link = self.thread.inspect(move || fs::read_link(self.path_in("fd")));
        Some(printable_path(&link.ok()?))
    }

    pub fn info(self) -> Option<DescriptorInfo> {
        let read = move || -> io::Result<_> {
            let mut text = String::new();
            fs::File::open(self.path_in("fdinfo"))?
                .take(MAX_INFO_BYTES)
                .read_to_string(&mut text)?;
            text.truncate(text.rfind('\n').unwrap_or(0));
            Ok(DescriptorInfo(text))
        };
        self.thread.inspect(read).ok()
    }

    /// Takes what the kernel has cached, so that no file server is asked.
    fn inode_unguarded(self) -> Option<Inode> {
        let wanted = StatxFlags::TYPE | StatxFlags::INO;
        let stat = statx(CWD, self.path_in("fd"), AtFlags::STATX_DONT_SYNC, wanted).ok()?;
        let kind = FileType::from_raw_mode(stat.stx_mode.into());
        matches!(kind, FileType::Fifo | FileType::RegularFile | FileType::Directory).then_some(
            Inode {
                device: [stat.stx_dev_major, stat.stx_dev_minor],
                number: stat.stx_ino,
                is_pipe: kind == FileType::Fifo,
            },
        )
    }

    fn path_in(self, folder: &str) -> String {
        format!("/proc/{}/{folder}/{}", self.thread.tid, self.number)
    }
}

impl DescriptorInfo {
    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| Some(line.strip_prefix(key)?.trim()))
    }

    pub fn position(&self) -> Option<i64> {
        self.values("pos:").next()?.parse().ok()
    }

    /// Whether the descriptor was opened for writing, or else for reading.
    pub fn allows(&self, is_write: bool) -> bool {
        let flags = self.values("flags:").next().and_then(|it| u32::from_str_radix(it, 8).ok());
        let wanted = if is_write { OFlags::WRONLY } else { OFlags::RDONLY };
        let flags = flags.map(OFlags::from_bits_retain).filter(|it| !it.contains(OFlags::PATH));
        flags.is_some_and(|flags| [wanted, OFlags::RDWR].contains(&(flags & OFlags::RWMODE)))
    }
}

impl OpenFiles {
    pub fn search(first: &[u32]) -> Self {
        let ours = std::process::id();
        let mut others = Vec::from_iter(procfs::processes().filter(|&pid| pid != ours));
        others.retain(|pid| first.binary_search(pid).is_err());
        let mut found = Self { by_inode: HashMap::default(), searched: 0, is_complete: true };
        for &pid in first {
            found.add_process(pid);
        }
        // A process is most likely to share a file with those that were started at about its time.
        others.sort_by_key(|pid| pid.abs_diff(first.first().copied().unwrap_or(0)));
        for pid in others {
            if found.searched > MAX_DESCRIPTORS {
                found.is_complete = false;
                break;
            }
            found.add_process(pid);
        }
        found
    }

    pub fn of(&self, inode: Inode) -> impl Iterator<Item = Descriptor> {
        self.by_inode.get(&inode).into_iter().flatten().copied()
    }

    fn add_process(&mut self, pid: u32) {
        let list = move || {
            // A main thread that has exited shows no descriptors.
            let has_any = |&tid: &u32| procfs::descriptors(tid).next().is_some();
            let tid = [pid].into_iter().chain(procfs::threads(pid)).find(has_any).unwrap_or(pid);
            let all = procfs::descriptors(tid);
            let all = all.map(|number| Descriptor { thread: Thread { pid, tid }, number });
            Ok(Vec::from_iter(all.map(|it| Some((it.inode_unguarded()?, it)))))
        };
        let open = Thread::main_of(pid).inspect(list);
        self.is_complete &= open.is_ok();
        let open = open.unwrap_or_default();
        self.searched += open.len();
        for (inode, descriptor) in open.into_iter().flatten() {
            self.by_inode.entry(inode).or_default().push(descriptor);
        }
    }
}
