//! The summary as JSON. Fields may be added, never changed.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use strum::VariantArray;

use crate::profile::{Mode, Profile, Reason, State, Verdict, language};
use crate::query::Names;
use crate::query::culprits::{self, Culprit};
use crate::query::own::{HotOwnFunction, OwnRule};
use crate::query::tables::{self, HotFunction, ProcessRow};
use crate::query::unnamed::{self, UnnamedFrames};
use crate::query::waits::{self, GilHolder, WaitRow};
use crate::runtime::FoundRuntime;
use crate::sys::usage::Usage;
use crate::target::CpuWaits;

const HOTTEST: usize = 20;
const WAITS: usize = 100;

/// What a summary says about a run besides its profile.
#[derive(Default)]
pub struct Run {
    /// The time from the start of `record` to the start of sampling.
    pub startup: Duration,
    pub stack_collisions: u64,
    pub agent: Usage,
    pub bpf_cpu: Option<Duration>,
    pub map_bytes: u64,
    pub command: Option<CommandEnd>,
    pub runtimes: Vec<FoundRuntime>,
    /// None unless `--repair` was on.
    pub table_bytes: Option<u64>,
    /// How to get the same profile with repair, unless it was on or cannot be.
    pub how_to_repair: Option<String>,
    /// Whether the processes of JIT runtimes were repaired, with `--repair` or without.
    pub repairs_runtimes: bool,
    /// The holders are found in running samples, which an off-CPU profile leaves out.
    pub gil_holders: Vec<GilHolder>,
    pub dropped_tasks: u64,
    /// Whether a mostly idle target should be pointed to `--wall`.
    pub suggests_wall: bool,
    pub cpu_waits: CpuWaits,
    /// `--processes`
    pub by_process: bool,
    pub own: OwnRule,
    pub notes: Vec<String>,
}

impl Run {
    /// The run of a command that only reads profiles.
    pub fn without_sampling(notes: Vec<String>) -> Self {
        let agent = Usage::of_process(std::process::id()).unwrap_or_default();
        Self { agent, notes, ..Self::default() }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct CommandEnd {
    pub pid: u32,
    /// The code and the signal are both null if the command is still running.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
}

impl CommandEnd {
    pub fn new(pid: u32, status: Option<ExitStatus>) -> Self {
        Self {
            pid,
            exit_code: status.and_then(|status| status.code()),
            signal: status.and_then(|status| status.signal()),
        }
    }
}

#[derive(Serialize)]
struct Summary<'a> {
    schema: u32,
    mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<MemoryEntry>,
    samples: u64,
    running: u64,
    waiting: BTreeMap<&'static str, u64>,
    /// The part of `waiting` that is the time of tasks, and of no thread.
    waiting_tasks: BTreeMap<&'static str, u64>,
    lost: u64,
    frequency_hz: u32,
    duration_s: f64,
    cores: Option<f64>,
    verdicts: BTreeMap<Verdict, u64>,
    /// The part of `verdicts` that is of threads, and of no task.
    thread_verdicts: BTreeMap<Verdict, u64>,
    processes: Vec<ProcessRow<'a>>,
    routes: Vec<tables::RouteRow<'a>>,
    culprits: Vec<Culprit<'a>>,
    hottest: Vec<HotFunction<'a>>,
    hottest_own: Vec<HotOwnFunction<'a>>,
    /// `hottest_python` and the like.
    #[serde(flatten)]
    hottest_by_language: IndexMap<String, Vec<HotFunction<'a>>>,
    waits: Vec<WaitRow<'a>>,
    gil_holders: &'a [GilHolder],
    dropped_tasks: u64,
    python: Vec<PythonEntry<'a>>,
    runtimes: Vec<RuntimeEntry<'a>>,
    names: UnnamedFrames<'a>,
    stack_collisions: u64,
    overhead: Overhead,
    command: Option<CommandEnd>,
    notes: &'a [String],
}

/// What the profile does not say is null.
#[derive(Serialize)]
struct MemoryEntry {
    /// What the other fields' samples count: `live` or `allocated` bytes.
    shown: &'static str,
    live_bytes: Option<u64>,
    allocated_bytes: Option<u64>,
    rss_start_bytes: Option<u64>,
    rss_end_bytes: Option<u64>,
    unattributed_bytes: Option<u64>,
    slowdown_percent: Option<f64>,
}

impl MemoryEntry {
    fn of(profile: &Profile) -> Self {
        let totals = profile.heap.totals;
        let if_shown = |mode| (profile.mode == mode).then(|| profile.samples());
        Self {
            shown: profile.mode.label(),
            live_bytes: if_shown(Mode::Memory).or(totals.map(|it| it.live_bytes)),
            allocated_bytes: if_shown(Mode::Allocated).or(totals.map(|it| it.allocated_bytes)),
            rss_start_bytes: totals.map(|it| it.rss_start_bytes),
            rss_end_bytes: totals.map(|it| it.rss_end_bytes),
            unattributed_bytes: totals.map(|it| it.unattributed_bytes),
            slowdown_percent: totals.map(|it| it.slowdown_percent),
        }
    }
}

#[derive(Serialize)]
struct PythonEntry<'a> {
    version: &'a str,
    file: &'a str,
    keeps_frame_pointers: bool,
}

impl<'a> PythonEntry<'a> {
    fn of(runtime: &'a FoundRuntime) -> Option<Self> {
        let build = runtime.known_interpreter().filter(|_| is_python(runtime))?;
        let FoundRuntime { version, file, .. } = runtime;
        Some(Self { version, file, keeps_frame_pointers: build.keeps_frame_pointers })
    }
}

#[derive(Serialize)]
struct RuntimeEntry<'a> {
    name: &'a str,
    version: &'a str,
    file: &'a str,
    supported: bool,
}

impl<'a> RuntimeEntry<'a> {
    fn of(runtime: &'a FoundRuntime) -> Option<Self> {
        let (FoundRuntime { name, version, file, .. }, supported) =
            (runtime, runtime.is_supported());
        (!is_python(runtime)).then_some(Self { name, version, file, supported })
    }
}

/// Schema 1 lists Python apart from the other runtimes.
fn is_python(runtime: &FoundRuntime) -> bool {
    runtime.interpreter.is_some_and(|build| build.language == language::PYTHON)
}

#[derive(Serialize)]
struct Overhead {
    agent_cpu_s: f64,
    bpf_cpu_s: Option<f64>,
    peak_rss_bytes: u64,
    bpf_map_bytes: u64,
    startup_s: f64,
    repair_table_bytes: Option<u64>,
}

pub fn write(profile: &Profile, run: &Run, mut out: impl Write) -> io::Result<()> {
    let unknown = profile.lacks_states().then_some(State::Unknown);
    let of_threads = |verdict| {
        profile.thread_entries().filter(|it| it.stack.verdict == verdict).map(|it| it.samples).sum()
    };
    let summary = Summary {
        schema: 1,
        mode: if profile.mode.is_memory() { Mode::Memory } else { profile.mode },
        memory: profile.mode.is_memory().then(|| MemoryEntry::of(profile)),
        samples: profile.samples(),
        running: profile.samples_in(State::Running),
        waiting: Reason::VARIANTS
            .iter()
            .map(|&it| (it.into(), profile.samples_in(State::Waiting(it))))
            // With `running`, these must add up to `samples`.
            .chain(unknown.map(|state| (state.name(), profile.samples_in(state))))
            .collect(),
        waiting_tasks: Reason::VARIANTS
            .iter()
            .map(|&reason| State::Waiting(reason))
            .map(|it| (it.name(), profile.samples_in(it) - profile.thread_samples_in(it)))
            .collect(),
        lost: profile.lost,
        frequency_hz: profile.frequency_hz,
        duration_s: profile.duration.as_secs_f64(),
        verdicts: Verdict::ALL.map(|verdict| (verdict, profile.samples_with(verdict))).into(),
        thread_verdicts: Verdict::ALL.map(|verdict| (verdict, of_threads(verdict))).into(),
        cores: profile.cores(),
        processes: tables::processes(profile, run.by_process),
        routes: tables::routes(profile),
        culprits: culprits::all(profile),
        hottest: tables::hottest(profile).into_iter().take(HOTTEST).collect(),
        hottest_own: run.own.apply(profile).hottest().into_iter().take(HOTTEST).collect(),
        hottest_by_language: hottest_by_language(profile),
        waits: waits::by_function(profile, &Names::of(&[], true), &run.own)
            .into_iter()
            .take(WAITS)
            .collect(),
        gil_holders: &run.gil_holders[..run.gil_holders.len().min(HOTTEST)],
        dropped_tasks: run.dropped_tasks,
        python: run.runtimes.iter().filter_map(PythonEntry::of).collect(),
        runtimes: run.runtimes.iter().filter_map(RuntimeEntry::of).collect(),
        names: unnamed::frames(profile),
        stack_collisions: run.stack_collisions,
        overhead: Overhead {
            agent_cpu_s: run.agent.cpu.as_secs_f64(),
            bpf_cpu_s: run.bpf_cpu.map(|cpu| cpu.as_secs_f64()),
            peak_rss_bytes: run.agent.peak_rss_bytes,
            bpf_map_bytes: run.map_bytes,
            startup_s: run.startup.as_secs_f64(),
            repair_table_bytes: run.table_bytes,
        },
        command: run.command,
        notes: &run.notes,
    };
    serde_json::to_writer_pretty(&mut out, &summary)?;
    writeln!(out)
}

fn hottest_by_language(profile: &Profile) -> IndexMap<String, Vec<HotFunction<'_>>> {
    let languages = language::ALL.iter().filter(|language| language.has_own_table);
    let fields = languages.map(|&language| {
        let rows = tables::hottest_in(profile, language).into_iter().take(HOTTEST);
        (format!("hottest_{}", language.stored_name), rows.collect())
    });
    fields.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::profile::golden;

    fn summary_of(profile: &Profile) -> Value {
        let mut json = Vec::new();
        write(profile, &Run::default(), &mut json).unwrap();
        serde_json::from_slice(&json).unwrap()
    }

    fn total(counts: &Value) -> u64 {
        counts.as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum()
    }

    #[test]
    fn the_counts_add_up_and_each_table_is_in_order() {
        let summary = summary_of(&golden::profile("shop"));
        assert_eq!((&summary["mode"], &summary["samples"]), (&json!("wall"), &json!(100)));
        assert_eq!((total(&summary["verdicts"]), total(&summary["waiting"])), (100, 26));
        assert_eq!((&summary["running"], &summary["cores"]), (&json!(74), &json!(0.74)));
        assert_eq!(summary["processes"][0]["name"], "api");
        assert_eq!(summary["hottest"][0]["function"], "add");
        let own = json!({
            "function": "total", "file": "/srv/shop/cart.py", "samples": 35, "total_samples": 35,
            "callee": "get", "callee_samples": 20,
        });
        assert_eq!(summary["hottest_own"], json!([own]));
        let culprit = json!({
            "function": "bridge", "file": "/lib/libbridge.so", "package": null, "effect": "truncates",
            "samples": 25, "repaired_samples": 17, "fix": "rebuild it",
        });
        assert_eq!(summary["culprits"][0], culprit);
        let wait = json!({
            "process": "worker", "reason": "network", "function": "total (cart.py:7)",
            "callee": "get (api.py)", "never_ran": true, "samples": 20, "own": true,
            "task": false, "idle": false, "callers": [], "on": null, "on_samples": 0,
            "ended_by": null,
        });
        assert_eq!(summary["waits"][0]["reason"], "lock");
        assert_eq!(summary["waits"][1], wait);
    }

    #[test]
    fn each_released_language_has_its_field_even_if_empty() {
        let (shop, runtimes) = (golden::profile("shop"), golden::profile("runtimes"));
        assert_eq!(summary_of(&shop)["hottest_python"][1]["total_samples"], 35);
        assert_eq!(summary_of(&runtimes)["hottest_javascript"][0]["function"], "escape");
        let empty = summary_of(&Profile::default());
        assert_eq!([&empty["hottest_python"], &empty["hottest_javascript"]], [&json!([]); 2]);
    }
}
