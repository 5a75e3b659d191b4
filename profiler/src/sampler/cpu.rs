//! One CPU's clock events, which run the eBPF program, and the buffer of its side-band records.
//!
//! A single timer would always meet the same part of work that repeats in step with it, as a job in
//! each second does. So two timers share the ticks, in a ratio that keeps both out of step with
//! the frequency.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::task::{Context, Poll};
use std::time::Duration;

use bytemuck::{AnyBitPattern, pod_read_unaligned};
use perf_event::data::{KSymbolFlags, Record};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag};

use super::event::{Change, ChangeKind, Changes, KernelCode};
use crate::sys::clock::Time;
use crate::sys::fd_watcher::FdWatcher;
use crate::sys::procfs::MappingRecord;

/// Half of what `perf_event_mlock_kb` allows each CPU by default.
const BUFFER_BYTES: usize = 256 << 10;
/// A mapping with a path of `PATH_MAX`.
const LARGEST_RECORD_BYTES: usize = 4096 + 128;
const RECORD_HEADER_BYTES: usize = 8;
const RECORD_MMAP2: u32 = 10;
const MAP_SHARED: u32 = 1;
const PROT_WRITE: u32 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
/// An event's clock may only count scheduler ticks, which are at most this long.
const CLOCK_TOLERANCE: Duration = Duration::from_millis(10);

/// The golden ratio, by which the ticks of the two timers fall together least.
const FAST_SHARE: f64 = 0.618_033_988_75;
/// In a shorter period, deep walks of two timers can follow each other without a pause. The kernel
/// takes that for a hang, and holds back all of the CPU's timers for milliseconds.
const LEAST_SHARED_PERIOD: Duration = Duration::from_millis(1);
/// A lone timer is a little slow, so that its ticks drift through work that repeats.
const LONE_SHARE: f64 = 0.999_618;

/// Within this many periods, each of a CPU's timers has ticked.
pub const PERIODS_TO_FIRST_TICKS: u32 = (1.0 / (1.0 - FAST_SHARE)).ceil() as u32;

/// The periods of a CPU's timers, the faster first, that together tick about once in `period`.
pub fn timer_periods(period: Duration) -> (Duration, Option<Duration>) {
    if period < LEAST_SHARED_PERIOD {
        return (period.div_f64(LONE_SHARE), None);
    }
    (period.div_f64(FAST_SHARE), Some(period.div_f64(1.0 - FAST_SHARE)))
}

/// When the program runs.
#[derive(Clone, Copy)]
pub struct Ticks {
    /// The mean time between two ticks.
    pub period: Duration,
    pub when_idle: bool,
}

impl Ticks {
    fn timer(self, cpu: u32, period: Duration) -> Builder<'static> {
        let mut timer = Builder::new(Software::CPU_CLOCK);
        timer
            .any_pid()
            .one_cpu(cpu as usize)
            .sample_period(period.as_nanos() as u64)
            .exclude_kernel(false)
            .exclude_hv(false)
            .exclude_idle(!self.when_idle);
        timer
    }
}

pub struct CpuClock {
    /// The faster timer, which is the first to be throttled.
    event: perf_event::Sampler,
    _slow_timer: Option<Counter>,
    /// None while records are not to wake us.
    readable: Option<FdWatcher>,
    /// Up to this time no record is missing.
    complete_until: Time,
    /// The event's own time when it was last read, and ours just after that.
    last_reading: (Duration, Time),
}

impl CpuClock {
    pub fn open(cpu: u32, ticks: Ticks, program: BorrowedFd<'_>) -> io::Result<Self> {
        let (fast, slow) = timer_periods(ticks.period);
        let counter = ticks
            .timer(cpu, fast)
            .mmap(true)
            .mmap2(true)
            .comm(true)
            .comm_exec(true)
            .task(true)
            .ksymbol(true)
            .sample(SampleFlag::TIME)
            .sample_id_all(true)
            .clockid(Clock::MONOTONIC)
            .read_format(ReadFormat::TOTAL_TIME_ENABLED)
            // Files must be opened while their process lives, so the first record wakes us.
            .wakeup_watermark(1)
            .build()?;
        let mut event = counter.sampled(BUFFER_BYTES)?;
        let mut _slow_timer = slow.map(|period| ticks.timer(cpu, period).build()).transpose()?;
        for timer in [&mut *event].into_iter().chain(&mut _slow_timer) {
            timer.set_bpf(program.as_raw_fd())?;
            timer.enable()?;
        }
        let readable = Some(FdWatcher::watch(&event)?);
        let now = Time::now();
        Ok(Self {
            event,
            _slow_timer,
            readable,
            complete_until: now,
            last_reading: (Duration::ZERO, now),
        })
    }

    pub fn poll_readable(&self, context: &mut Context<'_>) -> Poll<()> {
        self.readable.as_ref().map_or(Poll::Pending, |it| it.poll(context))
    }

    pub fn set_waking(&mut self, wakes: bool) -> io::Result<()> {
        if wakes != self.readable.is_some() {
            self.readable = wakes.then(|| FdWatcher::watch(&self.event)).transpose()?;
        }
        Ok(())
    }

    /// An event dies with its CPU, and stays dead when the CPU is back. Its clock then stands still.
    pub fn has_stopped(&mut self) -> bool {
        let (before, read_at) = self.last_reading;
        let passed = Time::now().since(read_at);
        let Some(enabled) = self.event.read_full().ok().and_then(|data| data.time_enabled()) else {
            return true;
        };
        self.last_reading = (enabled, Time::now());
        enabled.saturating_sub(before) + CLOCK_TOLERANCE + passed / 100 < passed
    }

    /// Adds the waiting records to `changes`, and returns how often sampling was throttled.
    pub fn drain(&mut self, changes: &mut Changes) -> u64 {
        let (started, mut latest) = (Time::now(), self.complete_until);
        let (mut bytes, mut throttles, mut missed_since) = (0, 0, None);
        while let Some(record) = self.event.next_record() {
            bytes += RECORD_HEADER_BYTES + record.len();
            // The parser drops the trailing sample id, which here is only the time.
            let body = record.to_contiguous();
            let stamp = body.last_chunk().copied();
            let time = stamp.map_or(started, |stamp| Time(u64::from_ne_bytes(stamp)));
            match (record.ty() != RECORD_MMAP2).then(|| record.parse_record()) {
                None => changes.processes.extend(mapping(&body, time)),
                Some(Ok(Record::Throttle(_))) => throttles += 1,
                Some(Ok(Record::KSymbol(symbol))) => changes.kernel_code.push(KernelCode {
                    range: symbol.addr..symbol.addr.saturating_add(symbol.len.into()),
                    name: symbol.name.into_owned(),
                    is_freed: symbol.flags.contains(KSymbolFlags::UNREGISTER),
                }),
                Some(Ok(Record::Lost(_)) | Err(_)) => missed_since = missed_since.or(Some(latest)),
                Some(Ok(parsed)) => changes.processes.extend(change(parsed, record.misc(), time)),
            }
            latest = latest.max(time);
        }
        // The kernel reports a loss only with its next record, which may come much later.
        if bytes + LARGEST_RECORD_BYTES > BUFFER_BYTES {
            missed_since = missed_since.or(Some(latest.min(started)));
        }
        changes.missed_since = changes.missed_since.into_iter().chain(missed_since).min();
        self.complete_until = started;
        throttles
    }
}

fn change(record: Record<'_>, misc: u16, time: Time) -> Option<Change> {
    let (pid, tid, kind) = match record {
        Record::Fork(task) if task.pid == task.tid => {
            (task.pid, task.tid, ChangeKind::Forked { parent: task.ppid })
        }
        Record::Fork(task) => (task.pid, task.tid, ChangeKind::ThreadStarted),
        Record::Exit(task) => (task.pid, task.tid, ChangeKind::ThreadExited),
        Record::Comm(task) if misc & MISC_COMM_EXEC != 0 => {
            (task.pid, task.tid, ChangeKind::Executed { name: task.comm.into_owned() })
        }
        Record::Comm(task) if task.pid == task.tid => {
            (task.pid, task.tid, ChangeKind::Renamed { name: task.comm.into_owned() })
        }
        _ => return None,
    };
    // A task outside our PID namespace is pid 0.
    (pid != 0).then_some(Change { time, pid, tid, kind })
}

/// The start of a `PERF_RECORD_MMAP2`. The path follows.
#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct Mmap2 {
    pid: u32,
    tid: u32,
    address: u64,
    length: u64,
    offset: u64,
    device: [u32; 2],
    inode: u64,
    _generation: u64,
    protection: u32,
    flags: u32,
}

/// The crate's parser believes the header's build-id flag. The kernel leaves that set in our record
/// once it has served another perf user who asked for build ids.
fn mapping(body: &[u8], time: Time) -> Option<Change> {
    let (fixed, path) = body.split_at_checked(size_of::<Mmap2>())?;
    let Mmap2 { pid, tid, address, length, offset, device, inode, protection, flags, .. } =
        pod_read_unaligned(fixed);
    let record = MappingRecord {
        range: address..address.checked_add(length)?,
        offset,
        device: device.into(),
        inode,
        path: OsStr::from_bytes(path.split(|&byte| byte == 0).next()?).into(),
        is_executable: true,
        is_writable: protection & PROT_WRITE != 0,
        is_shared: flags & MAP_SHARED != 0,
    };
    (pid != 0).then_some(Change { time, pid, tid, kind: ChangeKind::Mapped(record) })
}
