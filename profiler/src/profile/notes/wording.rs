//! Notes in words, each with the remedy that its reader has.

use std::time::Duration;

use humantime::format_duration;

use super::note::{Note, SourceMapFault};
use crate::text::{bytes, counted};

pub(super) const MORE: &str = "there are more notes like that one";
const KERNEL: &str = "this kernel";
const SLOW_WALKS: &str =
    "walking these stacks at this frequency would take over 20% of the CPU time";

/// Decides whether a remedy names a flag or a key of the config.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Command,
    Service,
}

impl Note {
    pub fn text(&self, count: u64, audience: Audience) -> String {
        let remedy =
            |command, service| if audience == Audience::Command { command } else { service };
        let slower = remedy("lower -F", "lower `frequency`");
        let were = if count == 1 { "was" } else { "were" };
        match self {
            Self::DescendantsLeftOut { lacks_permission } => format!(
                "{} of the target {} left out; {}",
                counted(count, "running descendant"),
                if count == 1 { "is" } else { "are" },
                match lacks_permission {
                    true => "run it with sudo",
                    false => remedy("add --subprocesses (-s)", "add `subprocesses = true`"),
                }
            ),
            Self::ThreadFailed { thread } => format!(
                "fp-profile's thread `{thread}` has failed, so its work is missing; {}, and report the bug",
                remedy("run it again", "restart the service")
            ),

            Self::NoTaskRegisters => format!(
                "{KERNEL} lacks bpf_task_pt_regs (Linux 5.15), so a sample taken in the kernel cannot \
                 recover the caller of a frameless leaf"
            ),
            Self::NoWaitRegisters => format!(
                "{KERNEL} lacks bpf_task_pt_regs (Linux 5.15), so most waits have the reason `other`, \
                 none has an object, a waker or a holder, and a thread that never wakes has only its kernel frames"
            ),
            Self::NoSchedExit => format!(
                "{KERNEL} lacks sched_exit_tp (Linux 6.16), so a stack is walked at each of the target's \
                 context switches, which slows a program that switches very often"
            ),
            Self::NoRepair => format!(
                "{KERNEL} cannot run {} (Linux 6.1), so stacks follow frame pointers only",
                remedy("--repair", "`repair`")
            ),
            Self::NoWalker { runtime, kernel } => format!(
                "{KERNEL} cannot run the {runtime} walker ({kernel}), so stacks are native only"
            ),

            Self::SamplesLost => format!(
                "{} {were} lost because the agent fell behind; {slower}",
                counted(count, "sample")
            ),
            Self::WindowsLost => format!(
                "{} {were} lost because the store could not be written; check its disk",
                counted(count, "window")
            ),
            Self::Throttled => format!(
                "the kernel throttled sampling {}, so there are too few samples; \
                 {slower}, or raise kernel.perf_event_max_sample_rate",
                counted(count, "time")
            ),
            Self::ThreadsUnfollowed { limit } => format!(
                "{count} new threads or processes may be missing, as at most {limit} are followed at once; {}",
                remedy("use --cgroup", "use `cgroups` or `units`")
            ),
            Self::TasksDropped => format!(
                "{} of tasks or goroutines dropped, as the stack changed while it was read",
                counted(count, "sample")
            ),
            Self::CpuCameOnline => {
                "a CPU came online during the run; up to a second of its time is missing".into()
            }

            Self::FileSetAside { file } => format!(
                "{file} was set aside, as reading it failed or took too long, so its code has no names \
                 for now; check the file and its file system"
            ),
            Self::NoMemoryForFile { file } => format!(
                "there was not enough memory to read all of {file}, so its code lacks names or its \
                 stacks are unverified; raise {} memory limit",
                remedy("fp-profile's", "the service's")
            ),
            Self::ProcessSetAside { process } => format!(
                "{process} was set aside, as reading its memory or its entries in /proc took too long, \
                 so its stacks lack names or frames for now; check whether it hangs on a file system"
            ),

            Self::LayoutDiffers { file, runtime } => format!(
                "{file} says that it is {runtime}, but its structures are laid out otherwise, \
                 so its stacks are native only"
            ),
            Self::FramesDoNotFit { runtime } => format!(
                "some samples have no {runtime} frames, because those did not fit the native stack, \
                 as when something other than the interpreter evaluates them"
            ),
            Self::InterpreterUnread { file, runtime, needs, is_embedded: true } => format!(
                "{file} runs code in {runtime}, whose frames cannot be read; that needs {needs}"
            ),
            Self::InterpreterUnread { file, runtime, needs, .. }
            | Self::UnsupportedRuntime { file, runtime, needs } => {
                format!("{file} is {runtime}, whose frames cannot be read; that needs {needs}")
            }
            Self::WalkerPostponed { runtime, cause } => format!(
                "the walker for {runtime} could not be loaded ({cause}), so its frames are missing \
                 until a later try succeeds"
            ),
            Self::SourceMapUnused { file, fault } => {
                let (cause, fix) = match fault {
                    SourceMapFault::Missing => ("is missing", "deploy it with the script"),
                    SourceMapFault::Unreadable => (
                        "could not be read",
                        "make it a file that the process's user owns, or that all may read",
                    ),
                    SourceMapFault::Remote => {
                        ("is on a server", "put it beside the script, as none is fetched")
                    }
                    SourceMapFault::Corrupt => ("is corrupt", "build it again"),
                    SourceMapFault::Stale => (
                        "is of another build",
                        "deploy both from one build, and restart the process",
                    ),
                    SourceMapFault::TooLarge => {
                        ("is too large", "build it without `sourcesContent`, or split the bundle")
                    }
                    SourceMapFault::NoMemory => (
                        "needs more memory than there is",
                        remedy(
                            "raise fp-profile's memory limit",
                            "raise the service's memory limit",
                        ),
                    ),
                };
                format!(
                    "the source map of {file} {cause}, so the script's own names are shown; {fix}"
                )
            }
            Self::ScriptTooLarge { file, max_bytes } => format!(
                "the script {file} is over {} MiB, so it has no lines and no source map; \
                 move an inline map to a file, or split the bundle",
                max_bytes >> 20
            ),

            Self::NoRoomForTable { file, max_bytes, max_rules } => format!(
                "{file} may not be repaired in full, as its table found no room; the limits are \
                 {} MiB and {max_rules} rules, so profile fewer programs at once",
                max_bytes >> 20
            ),
            Self::TooManyRules { file, limit } => {
                format!(
                    "{file} was only partly repaired, as it has over {limit} distinct unwind rules"
                )
            }
            Self::TooManyMappings { pid, limit } => format!(
                "pid {pid} was only partly repaired, as it has over {limit} mappings that need a table"
            ),
            Self::NoRoomForMappings { pid } => format!(
                "pid {pid} was not repaired, as the kernel had no room for its mappings; \
                 profile fewer processes at once"
            ),

            Self::TooSlow { limit } => format!(
                "the recording has ended early, as the probes slowed the target by more than {limit}%; \
                 to allow more, raise --max-slowdown"
            ),
            Self::MemoryElsewhere { runtime } => {
                format!("the other {} may be {}", bytes(count), elsewhere(runtime))
            }
            Self::NoProbes { file, cause } => {
                format!("{file} cannot be probed ({cause}), so its blocks are missing; run it with sudo")
            }
            Self::ProbesWouldKill => "a process with a seccomp filter is not probed, as this kernel would \
                kill it, so its blocks are missing; use Linux 6.12.14, or 6.14 or later"
                .into(),
            Self::ProbesPostponed => "processes came and went too fast to probe each at once, so some \
                of their blocks are missing; give the pids of those that stay"
                .into(),
            Self::ProbesLost => format!(
                "{} are left out, as their process lost its probes when its main thread exited or it loaded Go; \
                 attach with --pid after that",
                bytes(count)
            ),
            Self::FreesUnseen => format!(
                "{} are left out, as the target frees such blocks where no probe is; \
                 link its allocator without link-time optimization, or pass --allocated",
                bytes(count)
            ),
            Self::FreedAtExit => format!(
                "{} more were live just before the exit; to see what held them, end sooner with -d, or pass --allocated",
                bytes(count)
            ),
            Self::TooManyProbedProcesses { limit } => format!(
                "only {limit} processes are probed at a time, so the blocks of others are missing; give fewer"
            ),
            Self::BlocksLeftOut { limit } => format!(
                "the table of {limit} sampled blocks was full, so up to {} of live blocks are unattributed; \
                 record for a shorter time",
                bytes(count)
            ),
            Self::BlocksWithoutStack => format!(
                "{} of live blocks have lost their stacks, and are unattributed; record for a shorter time",
                bytes(count)
            ),
            Self::RemappingsLost => {
                "the target has mapped memory too fast to follow, so what `mmap` holds is unattributed".into()
            }
            Self::HeapProfileOff { file } => format!(
                "{file} keeps no heap profile, as Go's linker turns that off in a program that never reads it; \
                 import net/http/pprof, or call runtime.MemProfile anywhere"
            ),
            Self::HeapProfileUnread { file } => {
                format!("the heap profile in {file} cannot be found; ask the program for it through runtime/pprof")
            }

            Self::WalksShortened => {
                format!("{SLOW_WALKS}, so some stacks were cut short; {slower}")
            }
            Self::TicksMissed => {
                format!("{SLOW_WALKS}, so some ticks were missed, and count as lost; {slower}")
            }
            Self::TasksUnread { runtime, tasks } => {
                format!("the {tasks} of {runtime} cannot be read, so their waits are not shown")
            }
            Self::WaitsWithoutStack => format!(
                "the target's threads wake too often for each wait's stack to be walked, so some waits \
                 have none; {slower}, or profile fewer processes"
            ),
            Self::WaitsLeftOut { limit } => format!(
                "the waits of {} are left out, as at most {limit} are tracked at once; profile fewer processes",
                counted(count, "thread")
            ),
            Self::FewTaskReadings => {
                "reading this many tasks or goroutines is slow, so one reading stands for \
                 more than a second; sample for longer to get more readings"
                    .into()
            }
            Self::SampleLogFull { limit } => format!(
                "only the first {limit} samples have a time and a thread, so a chart, a Firefox file \
                 or a speedscope file ends early; {slower}, or sample for less time"
            ),
            Self::RareStacksMerged => format!(
                "there were too many distinct stacks, so the rarest are merged under [rare stacks]; \
                 {}, or profile fewer processes",
                remedy("sample for less time", "shorten `window`")
            ),
            Self::RareStacksMergedInSum => {
                "the sum has too many distinct stacks, so the rarest are merged \
                 under [rare stacks]; to see them, narrow the time range or give `report` a filter"
                    .into()
            }
            Self::RareStacksMergedInStore => {
                "the rarest stacks are merged under [rare stacks] and [rare functions], so a \
                 function may have more time than is shown; the totals of processes are exact"
                    .into()
            }
            Self::TooManyLabelKeys { limit } => format!(
                "the samples have over {limit} kinds of label, so the later kinds are dropped; \
                 every sample still counts"
            ),
            Self::TooManyLabelValues { key, limit } => format!(
                "the label `{key}` has over {limit} values, so the later ones read [other] and match \
                 no filter of their own; every sample still counts"
            ),

            Self::Unknown { code } => {
                format!("a later release has left the note `{code}`; upgrade fp-profile to read it")
            }
        }
    }
}

/// Words a note that only some of a sum's profiles had.
pub(super) fn for_part(text: &str, part: Duration, whole: Duration) -> String {
    let rounded = |time: Duration| {
        let milliseconds = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        let step = if time < Duration::from_secs(10) { 1 } else { 1000 };
        format_duration(Duration::from_millis(milliseconds.saturating_add(step / 2) / step * step))
    };
    format!("for {} of {}: {text}", rounded(part), rounded(whole))
}

/// An old kernel lacks several things, which read better as one sentence.
pub(super) fn join_kernel_lacks(mut texts: Vec<String>) -> Vec<String> {
    texts.dedup_by(|next, first| {
        let lack = next.strip_prefix(KERNEL).filter(|_| first.starts_with(KERNEL));
        lack.inspect(|lack| *first += &format!("; it also{lack}")).is_some()
    });
    texts
}

/// Where a process with that runtime keeps memory that no probe sees, and the next step.
fn elsewhere(runtime: &str) -> &'static str {
    match runtime {
        "Python" => {
            "in Python's arenas of small objects; start it with PYTHONMALLOC=malloc to see those too"
        }
        "PHP" => "in PHP's own heap; start it with USE_ZEND_ALLOC=0 to see that too",
        "Ruby" => "in Ruby's pages of objects; ObjectSpace.dump_all lists those",
        "Node" => "in V8's heap; take a heap snapshot through the inspector",
        "HotSpot" => "in the JVM's heap; `jcmd PID GC.class_histogram` lists what is there",
        "Go" => {
            "garbage, stacks, newer than the last collection, or C's, which is not followed in Go; record for longer"
        }
        _ => {
            "in stacks, files, blocks from before the probes were in place, or the allocator's own `new` and \
             free lists; compare two copies of /proc/PID/smaps"
        }
    }
}
