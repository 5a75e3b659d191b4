//! Walks the user stack of a process that has V8 or HotSpot.
//!
//! These walkers take long to verify, so they are in programs of their own. The agent loads those
//! when it first meets such a process, and the usual programs then hand its samples over.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray, ProgramArray};
use profiler_common::runtime::hotspot::FrameSize;
use profiler_common::runtime::{Process, Runtime, SentFunctions, Walk};
use profiler_common::unwind::MAX_FRAMES;
use profiler_common::{SampleRecord, StackRef};

use crate::announce::{self, Announcement};
use crate::helpers::{UserMemory, repeat};
use crate::maps::settings;
use crate::places;
use crate::record::Record;
use crate::repair::TablesOf;

const SENT_SLOTS: u32 = 8192;

/// By [`Runtime`].
#[map]
pub static TICK_PROGRAMS: ProgramArray = ProgramArray::with_max_entries(2, 0);
#[map]
pub static WAIT_PROGRAMS: ProgramArray = ProgramArray::with_max_entries(2, 0);
#[map]
static RUNTIMES: HashMap<u32, Process> = HashMap::with_max_entries(1, 0);
#[map]
static RUNTIME_WALK: PerCpuArray<Walk> = PerCpuArray::with_max_entries(1, 0);

/// The agent writes each [`FrameSize`].
#[map]
static FRAME_SIZES: Array<u64> = Array::with_max_entries(FrameSize::SLOTS, 0);

/// Two pairs of a check and a key, so that two hot functions do not keep evicting each other.
/// A check also fails if two CPUs have written to the slot at once.
#[map]
static SENT_FUNCTIONS: Array<[[u64; 2]; 2]> = Array::with_max_entries(SENT_SLOTS, 0);

/// The functions of one JVM or isolate, for as long as the agent is sure to keep them.
struct Sent {
    salt: u64,
}

impl Sent {
    #[inline(always)]
    fn of(runtime: Runtime, record: &Record) -> Self {
        // Each of Node's workers has its own isolate, which may get the addresses and ids of the last.
        let isolate = if runtime == Runtime::V8 { record.sample.tid } else { 0 };
        Self { salt: record.salt ^ u64::from(isolate) << 32 }
    }

    #[inline(always)]
    fn slot(identity: u64) -> Option<&'static mut [[u64; 2]; 2]> {
        let slot = (identity != 0)
            .then(|| SENT_FUNCTIONS.get_ptr_mut((identity >> 32) as u32 % SENT_SLOTS))??;
        // SAFETY: the pointer is into the map.
        Some(unsafe { &mut *slot })
    }

    #[inline(always)]
    fn add(&self, identity: u64, key: u64) -> Option<()> {
        let slot = Self::slot(identity)?;
        *slot = [[identity ^ self.salt ^ key, key], slot[0]];
        Some(())
    }
}

impl SentFunctions for Sent {
    #[inline(always)]
    fn key_of(&self, identity: u64) -> Option<u64> {
        let is_it = |&[check, key]: &[u64; 2]| (check == identity ^ self.salt ^ key).then_some(key);
        Self::slot(identity)?.iter().find_map(is_it)
    }

    #[inline(always)]
    fn frame_bytes(&self, instruction: FrameSize) -> Option<u64> {
        FrameSize(*FRAME_SIZES.get(instruction.slot())?).bytes_for(instruction)
    }
}

/// Returns only if the process has no such runtime.
#[inline(always)]
pub fn hand_over(context: &impl EbpfContext, programs: &ProgramArray, pid: u32) {
    if settings().runtimes != 0
        && let Some(process) = process_of(pid)
    {
        // SAFETY: the program is of the caller's type, and nothing is left to be dropped.
        unsafe { programs.tail_call(context, process.runtime() as u32) };
    }
}

/// Fills in `user`, and appends the frames.
#[inline(always)]
pub fn capture<const IS_JVM: bool>(record: &mut Record) -> Option<()> {
    record.sample.user = StackRef::EMPTY;
    let (runtime, pid) = (runtime::<IS_JVM>(), record.sample.pid);
    let process =
        process_of(pid).filter(|_| record.sample.flags & SampleRecord::HAS_REGISTERS != 0)?;
    // SAFETY: see `Record::slot`.
    let walk = unsafe { &mut *RUNTIME_WALK.get_ptr_mut(record.slot())? };
    let announcement = announce::prepare(record)?;
    record.sample.flags |= runtime.flags();
    walk.begin((runtime, process), &record.sample.registers, &TablesOf { pid }, &UserMemory);
    let limit = record.frame_limit(MAX_FRAMES);
    let (walking, writing) = (&mut *walk, &mut *record);
    record.steps +=
        repeat(limit, move || add_frame::<IS_JVM>(process, walking, announcement, writing));
    record.end_walk(&walk.cursor, limit);
    if settings().explains != 0 && walk.is_lost() {
        record.blame_runtime();
    }
    Some(())
}

#[inline(always)]
fn add_frame<const IS_JVM: bool>(
    process: &Process,
    walk: &mut Walk,
    announcement: &mut Announcement,
    record: &mut Record,
) -> Option<()> {
    let runtime = runtime::<IS_JVM>();
    let (tables, sent) = (TablesOf { pid: record.sample.pid }, Sent::of(runtime, record));
    announcement.code.key = 0;
    let (native, names) = ((&record.sample.registers, &tables), (&mut announcement.code, &sent));
    let frame = *walk.step((runtime, process), native, &UserMemory, names)?;
    record.push(frame)?;
    record.last_entry = frame.entry;
    record.sample.user.inline_frames += 1;
    let is_new = frame.function != 0 && frame.function == announcement.code.key;
    if is_new && announce::send(announcement, record).is_some() {
        sent.add(walk.identity(), frame.function);
    }
    if (IS_JVM || settings().new_places != 0)
        && let Some(place) = walk.place(runtime, record.sample.time_ns)
    {
        places::report(place ^ sent.salt, &frame, walk.is_interrupted(), &record.sample);
    }
    Some(())
}

/// A loop's body is compiled once for each of its type's constants, but not for a captured value.
const fn runtime<const IS_JVM: bool>() -> Runtime {
    if IS_JVM { Runtime::HotSpot } else { Runtime::V8 }
}

#[inline(always)]
fn process_of(pid: u32) -> Option<&'static Process> {
    // SAFETY: the map is preallocated, so the value stays readable if it is deleted meanwhile.
    unsafe { RUNTIMES.get(pid) }
}
