//! One odd process costs only that process its names.

use std::fs;
use std::path::{Path, PathBuf};

use fp_profile_tests::{Outcome, Running, Scratch, Steal, may_run, needs, wait_until};
use rustix::process::Signal;

use super::{Daemon, configure, report, spin, windows};

const UNIT_LIMIT_BYTES: u64 = 512 << 20;
const NO_MEMORY: &str = "not enough memory to read all of";

/// Builds `./NAME`, which runs now and then in `in_NAME`.
fn build(scratch: &Scratch, name: &str) {
    scratch.sh(&format!("gcc -O1 $FP -DNAME=in_{name} $W/now_and_then.c -o {name}"));
}

fn start(scratch: &Scratch, command: &str) -> Running {
    Running::start(scratch.command("sh").args(["-c", &format!("exec {command}")]))
}

/// The command starts once a file named `cue` exists.
fn start_on(scratch: &Scratch, cue: &str, command: &str) -> Running {
    start(scratch, &format!("sh -c 'until [ -e {cue} ]; do sleep 0.05; done; exec {command}'"))
}

fn wait_for_stack(scratch: &Scratch, ending: &str) {
    let has_stack = || report(scratch, "").count(|stack| stack.ends_with(ending)) > 0;
    wait_until(&format!("a stack ends with {ending}"), has_stack);
}

#[track_caller]
fn assert_note(outcome: &Outcome, words: &[&str]) {
    let notes = outcome.summary["notes"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    assert!(notes.clone().any(|note| words.iter().all(|it| note.contains(it))), "{outcome}");
}

/// Processes whose tables add up to far more than the daemon may hold.
struct CostlyTables {
    processes: Vec<Running>,
    perf_map: PathBuf,
}

impl CostlyTables {
    fn start(scratch: &Scratch) -> Self {
        let kinds = [["names"; 3], ["unwind"; 3], ["unwind"; 3], ["aliases", "notes", "names"]];
        let mut processes = Vec::new();
        for (number, kind) in kinds.concat().into_iter().enumerate() {
            build(scratch, &format!("{kind}{number}"));
            scratch.sh(&format!("python3 $W/odd_tables.py {kind} {kind}{number}"));
            processes.push(start(scratch, &format!("./{kind}{number}")));
        }
        build(scratch, "jit");
        let jit = start(scratch, "./jit jit");
        let perf_map = PathBuf::from(format!("/tmp/perf-{}.map", jit.pid()));
        let lines = String::from_iter((0..5_000_000_u64).map(|n| format!("{:x} 8 f{n}\n", n << 4)));
        fs::write(&perf_map, lines).unwrap();
        processes.extend([jit, start(scratch, "./jit leak")]);
        Self { processes, perf_map }
    }
}

impl Drop for CostlyTables {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.perf_map);
    }
}

/// A FUSE mount at `./mount`, in which every name is the program `./remote`.
struct HangingMount<'a> {
    scratch: &'a Scratch,
    _server: Running,
}

impl<'a> HangingMount<'a> {
    fn start(scratch: &'a Scratch) -> Option<Self> {
        may_run(Path::new("/dev/fuse").exists(), "FUSE").then_some(())?;
        build(scratch, "remote");
        scratch.sh("mkdir mount");
        let _server = start(scratch, "python3 $W/hanging_fs.py remote mount");
        wait_until("the file system is mounted", || scratch.path("mount/remote").exists());
        Some(Self { scratch, _server })
    }

    /// One process runs from the mount, and the other maps a file of it once it hangs.
    fn users(&self) -> [Running; 2] {
        // A page of code that the kernel has reclaimed would stop the process until the hang is over.
        let users =
            ["mount/remote locked", "./remote map mount/library"].map(|it| start(self.scratch, it));
        users.iter().for_each(|user| user.let_run(0.02));
        users
    }

    /// A process cannot exit while it has a file of the mount, so that answers again even after a panic.
    fn while_hung(&self, meanwhile: impl FnOnce()) {
        self.scratch.sh("touch hang map");
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        self.scratch.sh("rm hang");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}

impl Drop for HangingMount<'_> {
    fn drop(&mut self) {
        self.scratch.sh("umount --lazy mount");
    }
}

/// A cgroup of the test's own with the unit's memory limit. It must outlive its processes.
struct MemoryLimit(PathBuf);

impl MemoryLimit {
    fn new() -> Option<Self> {
        let ours = fs::read_to_string("/proc/self/cgroup").unwrap();
        let v1 = ours.lines().find_map(|line| Some(line.split_once(":memory:")?.1));
        let (parent, file) = match v1 {
            Some(name) => (format!("/sys/fs/cgroup/memory{name}"), "memory.limit_in_bytes"),
            None => ("/sys/fs/cgroup".into(), "memory.max"),
        };
        let limit = Self(format!("{parent}/fp-profile-memory-{}", std::process::id()).into());
        let set = fs::create_dir(&limit.0)
            .and_then(|()| fs::write(limit.0.join(file), UNIT_LIMIT_BYTES.to_string()));
        may_run(set.is_ok(), "a cgroup with a memory limit").then_some(limit)
    }

    fn start_daemon<'a>(&self, scratch: &'a Scratch) -> Daemon<'a> {
        let daemon =
            Daemon::spawn(scratch, &format!("echo $$ > {}/cgroup.procs", self.0.display()));
        daemon.wait_for("sampling started");
        daemon
    }

    fn assert_nothing_was_killed(&self) {
        let read = |file| fs::read_to_string(self.0.join(file));
        let events = read("memory.events").or_else(|_| read("memory.oom_control")).unwrap();
        assert!(events.lines().any(|line| line == "oom_kill 0"), "{events}");
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "takes seven seconds"]
fn costly_tables_fit_the_memory_limit_and_leave_room_for_a_later_program() {
    needs!(root, "gcc", "python3");
    let Some(limit) = MemoryLimit::new() else { return };
    let scratch = Scratch::default();
    let costly = CostlyTables::start(&scratch);
    build(&scratch, "later");
    let later = start_on(&scratch, "go", "./later");
    let targets = Vec::from_iter(costly.processes.iter().chain([&later]));
    configure(&scratch, &targets, "frequency = 499\nwindow = '200ms'\nrepair = true");
    let daemon = limit.start_daemon(&scratch);
    daemon.wait_for(&format!("{NO_MEMORY} /tmp/perf-"));
    scratch.sh("touch go");
    for name in ["later", "names0", "names1", "names2", "aliases9", "notes10"] {
        wait_for_stack(&scratch, &format!(";main;in_{name}"));
    }
    daemon.stop();
    limit.assert_nothing_was_killed();
    let outcome = report(&scratch, "").succeeded();
    assert_note(&outcome, &[NO_MEMORY, "/unwind"]);
    // Without its unwind data a file's stacks cannot be judged.
    assert!(
        outcome.count(|stack| stack.contains(";[unverified];") && stack.contains(";[unwind")) > 0
    );
}

#[test]
#[ignore = "slow"]
fn a_hung_file_system_costs_only_its_own_files_their_names_and_only_for_a_while() {
    needs!(root, "gcc", "python3", "pgrep");
    let scratch = Scratch::default();
    let Some(mount) = HangingMount::start(&scratch) else { return };
    let [remote, mapping] = mount.users();
    build(&scratch, "later");
    let later = start_on(&scratch, "go", "./later");
    configure(&scratch, &[&remote, &mapping, &later], "frequency = 499\nwindow = '200ms'");
    let daemon = Daemon::start(&scratch);
    let is_named = || {
        report(&scratch, &format!("--pid {}", remote.pid()))
            .count(|stack| stack.ends_with(";main;in_remote"))
            > 0
    };
    wait_until("the program on the mount has its names", is_named);
    mount.while_hung(|| {
        daemon.wait_for("mount/library was set aside");
        // A new symbolizer must start although the agent holds files that cannot be closed.
        let launcher = format!("$(pgrep -P {})", daemon.process.pid());
        scratch.sh(&format!("kill -KILL $(pgrep -P {launcher}); touch go"));
        wait_for_stack(&scratch, ";main;in_later");
        wait_for_stack(&scratch, ";[remote]");
        assert_note(&report(&scratch, ""), &["mount/remote was set aside"]);
        scratch.sh("rm store/windows/*.gz");
    });
    wait_until("the program on the mount has its names again", is_named);
    daemon.stop();
}

#[test]
#[ignore = "takes ten minutes"]
fn among_all_of_them_a_normal_process_keeps_its_samples_and_names_and_no_window_is_late() {
    const WINDOW_SECONDS: u64 = 10;
    needs!(root, "gcc", "python3");
    let Some(limit) = MemoryLimit::new() else { return };
    let scratch = Scratch::default();
    let Some(mount) = HangingMount::start(&scratch) else { return };
    let (costly, users, normal) =
        (CostlyTables::start(&scratch), mount.users(), spin(&scratch, "alpha"));
    normal.pause();
    let targets = Vec::from_iter(costly.processes.iter().chain(&users).chain([&normal]));
    configure(
        &scratch,
        &targets,
        &format!("frequency = 99\nwindow = '{WINDOW_SECONDS}s'\nrepair = true"),
    );
    let daemon = limit.start_daemon(&scratch);
    let (before, steal) = (normal.cpu_seconds(), Steal::from_now());
    normal.signal(Signal::CONT);
    mount.while_hung(|| (0..600 / WINDOW_SECONDS).for_each(|_| daemon.wait_for_windows(1)));
    normal.pause();
    let peak = scratch.sh(&format!("grep VmHWM /proc/{}/status", daemon.process.pid()));
    daemon.stop();
    limit.assert_nothing_was_killed();
    // A repeat for steal time must not run beside these.
    drop((costly, users));

    let outcome = report(&scratch, &format!("--pid {}", normal.pid())).succeeded();
    let used = normal.cpu_seconds() - before;
    println!("{} samples for {used} s of CPU time; {peak}", outcome.samples());
    assert_eq!(outcome.summary["lost"], 0);
    // Ticks also fall into stolen time, which the CPU time leaves out, so there may be more.
    steal.so_far().assert_no_miss(0.995 * used - outcome.samples() as f64 / 99.0, &outcome);
    outcome.assert_share(99, |stack| stack.contains(";main;in_alpha"));
    outcome.assert_none(|stack| stack.contains("[alpha]") || stack.contains("alpha+0x"));
    // A window is late if it is not stored by the time that the next one ends.
    let stored = windows(&scratch).into_iter().map(|it| it.metadata().unwrap().modified().unwrap());
    let gaps =
        Vec::from_iter(stored).windows(2).map(|it| it[1].duration_since(it[0]).unwrap()).max();
    println!("the longest time between two windows: {gaps:?}");
    assert!(gaps.unwrap().as_secs() < 2 * WINDOW_SECONDS);
}
