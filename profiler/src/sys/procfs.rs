//! What `/proc` says about a process. Names and paths in it are bytes, not text.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use rustix::process::Signal;

use super::clock::since_boot;

/// `PID_MAX_LIMIT`, which also bounds the number of threads.
pub const MAX_TID: u32 = 1 << 22;
const MAX_COMMAND_LINE_BYTES: u64 = 128 << 10;
/// Enough for about 300,000 mappings. Later ones stay unknown.
const MAX_MAPS_BYTES: u64 = 32 << 20;
const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x20_0000;

/// A mapping, from `/proc/PID/maps` or from a side-band record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappingRecord {
    pub range: Range<u64>,
    pub offset: u64,
    pub device: (u32, u32),
    /// Zero for anonymous memory.
    pub inode: u64,
    pub path: PathBuf,
    pub is_executable: bool,
    pub is_writable: bool,
    pub is_shared: bool,
}

impl MappingRecord {
    /// Whether the mapping is backed by no file, or only by the one that the kernel makes for huge
    /// pages.
    pub fn is_anonymous(&self) -> bool {
        self.inode == 0 || self.original_path() == "/anon_hugepage"
    }

    /// The path that the file had, if it has been deleted.
    pub fn original_path(&self) -> &Path {
        let bytes = self.path.as_os_str().as_bytes();
        Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
    }

    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        let permissions = field()?;
        let offset = hex(field()?)?;
        let (major, minor) = field()?.split_once(':')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            offset,
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode: field()?.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
            is_executable: permissions.contains('x'),
            is_writable: permissions.contains('w'),
            is_shared: permissions.contains('s'),
        })
    }
}

pub struct AddressSpace {
    /// The thread whose `/proc` entry shows the mappings. An exited main thread's entry is empty.
    pub tid: u32,
    /// In order of address.
    pub mappings: Vec<MappingRecord>,
}

impl AddressSpace {
    pub fn code(&self) -> impl Iterator<Item = &MappingRecord> {
        self.mappings.iter().filter(|mapping| mapping.is_executable)
    }
}

pub fn address_space(pid: u32) -> io::Result<AddressSpace> {
    let of_thread = |tid| -> io::Result<_> {
        let mut maps = Vec::new();
        fs::File::open(format!("/proc/{tid}/maps"))?.take(MAX_MAPS_BYTES).read_to_end(&mut maps)?;
        let lines = maps.split_inclusive(|&byte| byte == b'\n');
        let whole = lines.filter_map(|line| line.strip_suffix(b"\n"));
        let mappings = whole.filter_map(MappingRecord::parse).collect();
        Ok(AddressSpace { tid, mappings })
    };
    let main = of_thread(pid)?;
    if !main.mappings.is_empty() {
        return Ok(main);
    }
    let mut others = threads(pid).filter_map(|tid| of_thread(tid).ok());
    Ok(others.find(|space| !space.mappings.is_empty()).unwrap_or(main))
}

/// The device and the inode of the process's PID namespace.
pub fn pid_namespace(pid: u32) -> Option<[u64; 2]> {
    let of_thread = |tid| fs::metadata(format!("/proc/{tid}/ns/pid")).ok();
    let namespace = of_thread(pid).or_else(|| threads(pid).find_map(of_thread))?;
    Some([namespace.dev(), namespace.ino()])
}

pub fn processes() -> impl Iterator<Item = u32> {
    numbered_entries("/proc".into())
}

/// Maps each present descendant of `ancestors` to its nearest ancestor among them.
pub fn descendants(ancestors: BTreeSet<u32>) -> BTreeMap<u32, u32> {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    let others = processes().filter(|pid| !ancestors.contains(pid));
    for (pid, stat) in others.filter_map(|pid| Some((pid, Stat::of(pid)?))) {
        children.entry(stat.parent).or_default().push(pid);
    }
    let mut unvisited = Vec::from_iter(ancestors.into_iter().map(|pid| (pid, pid)));
    let mut found = BTreeMap::new();
    while let Some((pid, ancestor)) = unvisited.pop() {
        for child in children.remove(&pid).unwrap_or_default() {
            found.insert(child, ancestor);
            unvisited.push((child, ancestor));
        }
    }
    found
}

/// The process's arguments, each ended by a zero. Empty during an exec, and once the process is
/// exiting.
pub fn command_line(pid: u32) -> Vec<u8> {
    let (file, mut bytes) = (fs::File::open(format!("/proc/{pid}/cmdline")), Vec::new());
    let read = file.and_then(|file| file.take(MAX_COMMAND_LINE_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).unwrap_or_default()
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbered_entries(format!("/proc/{pid}/task"))
}

/// The main thread, or after its exit the oldest other one. None once the whole process is ending.
pub fn living_thread(pid: u32) -> Option<u32> {
    threads(pid).find(|&tid| {
        Status::of(tid).is_some_and(|it| !it.has_signal("SigPnd:", Signal::KILL))
            && Stat::of(tid).is_some_and(|it| !it.is_exiting)
    })
}

/// The numbers of the descriptors that the thread's process has open.
pub fn descriptors(tid: u32) -> impl Iterator<Item = u32> {
    numbered_entries(format!("/proc/{tid}/fd"))
}

/// Whether the process has a timer of `timer_create` that sends a signal, armed or not. None on a
/// kernel without `CONFIG_CHECKPOINT_RESTORE`.
pub fn has_signal_timer(pid: u32) -> Option<bool> {
    let timers = fs::read_to_string(format!("/proc/{pid}/timers")).ok()?;
    Some(timers.lines().any(|line| line.starts_with("notify:") && !line.contains("none")))
}

/// The children of all the process's threads, in order.
pub fn children(pid: u32) -> Vec<u32> {
    let list_of = |tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).ok();
    let mut children = match threads(pid).map(list_of).collect::<Option<String>>() {
        Some(lists) => lists.split_whitespace().filter_map(|it| it.parse().ok()).collect(),
        // The kernel lacks `CONFIG_PROC_CHILDREN`.
        None => Vec::from_iter(
            processes().filter(|&it| Stat::of(it).is_some_and(|it| it.parent == pid)),
        ),
    };
    children.sort_unstable();
    children
}

fn numbered_entries(directory: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `/proc/PID/stat`.
pub struct Stat {
    pub name: Vec<u8>,
    pub parent: u32,
    /// The main thread is a zombie, or on its way to being one.
    pub is_exiting: bool,
    pub is_kernel_thread: bool,
    pub started: SystemTime,
    /// User and system time, of all threads.
    pub cpu: Duration,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let (open, close) = (memchr::memchr(b'(', &stat)?, memchr::memrchr(b')', &stat)?);
        let fields: Vec<_> = str::from_utf8(&stat[close + 1..]).ok()?.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let ticks_per_second = rustix::param::clock_ticks_per_second() as u32;
        let age = since_boot().saturating_sub(Duration::from_secs(number(19)?) / ticks_per_second);
        Some(Self {
            name: stat[open + 1..close].to_vec(),
            parent: number(1)? as u32,
            is_exiting: number(6)? & PF_EXITING != 0,
            is_kernel_thread: number(6)? & PF_KTHREAD != 0,
            started: SystemTime::now() - age,
            cpu: Duration::from_secs(number(11)? + number(12)?) / ticks_per_second,
        })
    }
}

/// `/proc/PID/status`.
pub struct Status(String);

impl Status {
    pub fn of(pid: u32) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&status).into_owned()))
    }

    pub fn process(&self) -> Option<u32> {
        self.last_number("Tgid:")
    }

    /// The pid that the process knows itself by.
    pub fn own_pid(&self) -> Option<u32> {
        self.last_number("NStgid:").or_else(|| self.process())
    }

    /// The thread's id in each PID namespace, from ours down to its own.
    pub fn tids(&self) -> Vec<u32> {
        let ids = self.values("NSpid:").or_else(|| self.values("Pid:")).unwrap_or_default();
        ids.split_whitespace().filter_map(|id| id.parse().ok()).collect()
    }

    /// Whether the process has a handler for the signal.
    pub fn catches(&self, signal: Signal) -> bool {
        self.has_signal("SigCgt:", signal)
    }

    /// Zero for a thread that is not traced.
    pub fn tracer(&self) -> Option<u32> {
        self.last_number("TracerPid:")
    }

    /// The user who owns the files that the process creates.
    pub fn file_owner(&self) -> Option<u32> {
        self.last_number("Uid:")
    }

    pub fn has_seccomp_filter(&self) -> bool {
        self.last_number("Seccomp:") == Some(2)
    }

    /// Whether the thread is on a CPU, or waits for one.
    pub fn is_runnable(&self) -> bool {
        self.0.lines().any(|line| line.starts_with("State:\tR"))
    }

    /// How often the thread has gone to sleep.
    pub fn sleeps(&self) -> Option<u32> {
        self.last_number("voluntary_ctxt_switches:")
    }

    /// What `RLIMIT_DATA` limits.
    pub fn heap_bytes(&self) -> Option<u64> {
        self.last_number("VmData:").map(|kibibytes| u64::from(kibibytes) << 10)
    }

    /// The resident set size and its peak, in bytes.
    pub fn rss_and_its_peak(&self) -> Option<(u64, u64)> {
        let bytes = |key| self.last_number(key).map(|kibibytes| u64::from(kibibytes) << 10);
        bytes("VmRSS:").zip(bytes("VmHWM:"))
    }

    fn has_signal(&self, key: &str, signal: Signal) -> bool {
        let mask = self.values(key).and_then(|it| u64::from_str_radix(it.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 != 0)
    }

    fn last_number(&self, key: &str) -> Option<u32> {
        self.values(key)?.split_whitespace().rev().find_map(|value| value.parse().ok())
    }

    fn values(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key))
    }
}

/// The kernel memory of the eBPF maps that we hold.
pub fn own_map_bytes() -> u64 {
    let maps = numbered_entries("/proc/self/fdinfo".into()).filter_map(|descriptor| {
        let fields = Status(fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?);
        fields.last_number("map_id:").zip(fields.last_number("memlock:"))
    });
    BTreeMap::from_iter(maps).into_values().map(u64::from).sum()
}

/// A `kernel.*` sysctl.
pub fn kernel_setting<T: FromStr>(name: &str) -> Option<T> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_bytes() {
        let line = b"7f00-8f00 r-xp 00001000 fe:01 42      /a b/\xff.so (deleted)";
        let record = MappingRecord::parse(line).unwrap();
        assert_eq!((&record.range, record.offset, record.inode), (&(0x7f00..0x8f00), 0x1000, 42));
        assert_eq!(record.original_path().as_os_str().as_bytes(), b"/a b/\xff.so");
    }

    #[test]
    fn permissions_tell_code_from_data() {
        let kind = |line: &[u8]| {
            MappingRecord::parse(line).map(|it| (it.is_executable, it.is_shared, it.is_anonymous()))
        };
        assert_eq!(kind(b"1000-2000 rw-p 00000000 00:00 0 "), Some((false, false, true)));
        assert_eq!(kind(b"1000-2000 r-xs 00000000 00:01 7 /memfd:a"), Some((true, true, false)));
    }
}
