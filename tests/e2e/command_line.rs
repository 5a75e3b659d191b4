//! Options, outputs, endings and refusals.

use std::fs;
use std::os::unix::fs::MetadataExt;

use fp_profile_tests::{Running, Scratch, Stack, needs, wait_until};
use rustix::process::Signal;

const NOBODY: u32 = 65_534;
/// What sudo sets.
const SUDO: &str = "export SUDO_UID=65534 SUDO_GID=65534";
const AS_NOBODY: &str = "cp $BIN fp-profile; setpriv --reuid 65534 --regid 65534 --clear-groups";

fn with_shapes() -> Scratch {
    let scratch = Scratch::default();
    scratch.build("shapes");
    scratch
}

#[test]
fn wrong_usage_names_the_remedy() {
    let scratch = Scratch::default();
    let cases: [(&str, &[&str]); 7] = [
        ("-p 1 -d soon", &["--duration", "30s"]),
        ("-p 1 -d -5", &["--duration", "above zero"]),
        ("-p 1 -F 0", &["--frequency", "from 1 to"]),
        ("-p nginx", &["--pid", "pgrep"]),
        ("-p 1 -o out.png", &[".svg", ".folded"]),
        ("-p 1 --min-complete 101", &["0 to 100"]),
        ("-p 1 -- true", &["cannot be used with"]),
    ];
    for (arguments, words) in cases {
        scratch.run(&format!("$BIN {arguments}")).failed(2, words);
    }
}

#[test]
fn without_privilege_it_says_sudo() {
    needs!(root, "setpriv");
    Scratch::default()
        .run(&format!("{AS_NOBODY} ./fp-profile -- true"))
        .failed(1, &["no permission", "sudo", "setcap"]);
}

#[test]
fn a_missing_target_is_named() {
    needs!(root);
    let scratch = Scratch::default();
    scratch.run("$BIN -p 2000000000").failed(1, &["no such process", "pgrep"]);
    scratch.run("$BIN -- ./missing").failed(1, &["cannot run `./missing`", "path"]);
}

#[test]
fn an_idle_target_fails_and_leaves_an_earlier_graph_alone() {
    needs!(root);
    let scratch = Scratch::default();
    let idle = Running::start(scratch.command("sleep").arg("600"));
    idle.pause();
    let script = format!("echo old > old.svg; profile -o old.svg -d 0.3 -p {}", idle.pid());
    let outcome = scratch.run(&script).failed(1, &["no samples", "idle", "load"]);
    assert_eq!(outcome.samples(), 0);
    assert!(outcome.summary["notes"][0].as_str().unwrap().contains("idle"));
    assert_eq!(scratch.read("old.svg"), "old\n");
}

#[test]
fn a_busy_target_is_not_called_idle_before_the_first_tick() {
    needs!(root);
    let scratch = Scratch::default();
    let busy = Running::start(scratch.command("sh").args(["-c", "while :; do :; done"]));
    let outcome = scratch.run(&format!("$BIN -F 1 -d 0.2 -p {}", busy.pid()));
    outcome.failed(1, &["no samples", "too brief", "-F"]);
}

#[test]
fn an_unwritable_path_is_refused_before_the_command_runs() {
    needs!(root);
    let scratch = Scratch::default();
    scratch.sh("mkdir folder.svg");
    for option in ["-o missing/a.svg", "-o folder.svg", "--summary /proc/a.json"] {
        scratch.run(&format!("$BIN {option} -- touch ran")).failed(1, &["cannot write"]);
        assert!(!scratch.path("ran").exists());
    }
}

#[test]
fn a_command_is_not_run_after_an_interrupt_during_start_up() {
    needs!(root);
    let scratch = Scratch::default();
    let profiler = scratch.spawn("profile --wall -- touch ran");
    // SIGHUP is caught last, just before the eBPF programs are loaded, which takes far longer than a look.
    wait_until("the signals are caught", || {
        let status =
            fs::read_to_string(format!("/proc/{}/status", profiler.process.pid())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
        u64::from_str_radix(caught, 16).unwrap() & 1 != 0
    });
    profiler.process.signal(Signal::INT);
    profiler.finish().failed(1, &["the command was not run"]);
    assert!(!scratch.path("ran").exists());
}

#[test]
fn a_stray_word_gets_a_tip() {
    let outcome = Scratch::default().run("$BIN ./program");
    assert!(
        outcome.code == Some(2) && outcome.stderr.contains("a command after `--`"),
        "{outcome}"
    );
}

#[test]
fn children_that_outlive_the_command_are_noted() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("shapes");
    let outcome =
        scratch.record("-- sh -c 'sleep 60 >/dev/null 2>&1 & echo $! >pid; ./shapes leaf 0.2'");
    let pid = scratch.sh("kill $(cat pid); cat pid");
    assert!(
        outcome.stderr.contains(&format!("1 program running, such as pid {}", pid.trim())),
        "{outcome}"
    );
}

#[test]
fn stacks_are_rescued_when_their_directory_vanishes() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    let outcome = scratch
        .run("mkdir gone; TMPDIR=$PWD $BIN -o gone/a.svg -- sh -c 'rmdir gone; ./shapes spin 0.3'");
    let outcome = outcome.failed(1, &["cannot write gone/a.svg"]);
    let rescued = outcome
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("The stacks are saved in "))
        .unwrap();
    assert!(fs::read_to_string(rescued).unwrap().contains("run;spin"));
}

#[test]
fn each_way_of_ending_gives_a_whole_profile() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    for signal in [Some(Signal::INT), Some(Signal::TERM), None] {
        let workload = Running::start(scratch.command("./shapes").args(["spin", "60"]));
        let profiler = scratch.start_recording(&format!("-F 499 -o out.svg -p {}", workload.pid()));
        workload.let_run(0.4);
        match signal {
            Some(signal) => profiler.process.signal(signal),
            None => workload.signal(Signal::KILL),
        }
        let outcome = profiler.finish().succeeded();
        assert!(outcome.samples() > 150, "{outcome}");
        outcome.assert_share(95, |stack| stack.ends_with(";main;run;spin"));
        roxmltree::Document::parse(scratch.read("out.svg").split_once(".dtd\">").unwrap().1)
            .unwrap();
    }
    assert_eq!(scratch.sh("ls -A | grep -c '^.fp-profile' || true"), "0\n");
}

#[test]
fn a_command_is_terminated_on_time_and_its_status_is_reported() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    assert_eq!(scratch.record("-d 0.5s -- ./shapes spin 60").summary["command"]["signal"], 15);
    let failing = scratch.record("-- sh -c './shapes spin 0.2; exit 7'");
    assert_eq!(failing.summary["command"]["exit_code"], 7);
    assert!(failing.stderr.contains("exited with status 7"));
}

#[test]
fn under_sudo_files_and_the_command_belong_to_the_user() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    let command = "sh -c 'echo $(id -u) $(id -G) $(ulimit -Sn); ./shapes spin 0.2'";
    let outcome =
        scratch.run(&format!("{SUDO}; ulimit -Sn 500; profile -o a.svg -- {command}")).succeeded();
    assert_eq!(outcome.stdout, "65534 65534 500\n");
    for name in ["a.svg", "out.folded", "summary.json"] {
        let metadata = fs::metadata(scratch.path(name)).unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (NOBODY, NOBODY));
    }
    assert!(
        scratch.run(&format!("{SUDO}; profile --as-root -- {command}")).stdout.starts_with("0 0")
    );
}

#[test]
fn stdout_carries_nothing_but_the_stacks() {
    needs!(root, "gcc");
    let outcome = with_shapes().record("-o - -- sh -c 'echo chatter; ./shapes spin 0.3'");
    assert_eq!(
        outcome.stdout.lines().map(|line| Stack::parse(line).samples).sum::<u64>(),
        outcome.samples()
    );
    assert!(
        outcome.stderr.starts_with("chatter\n") && outcome.stderr.contains(" cores for "),
        "{}",
        outcome.stderr
    );
}

#[test]
fn min_complete_gates_on_whole_stacks() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    scratch.record("--min-complete 80 -- ./shapes spin 0.3");
    let gated = scratch.run("profile --min-complete 80 -- ./shapes deep 0.3");
    assert_eq!(gated.code, Some(3));
    assert!(!gated.stacks.is_empty());
}

#[test]
fn frame_options_shape_the_stacks() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    let line = scratch
        .sh("grep -n 'void innermost' $W/shapes.c | cut -d: -f1")
        .trim()
        .parse::<u32>()
        .unwrap();
    let with_lines = format!(
        ";inlined (shapes.c:{});middle (shapes.c:{})_[i];innermost (shapes.c:{line})_[i]",
        line + 2,
        line + 1
    );
    let cases = [
        ("", ";run;inlined;middle_[i];innermost_[i]"),
        ("--no-inline", ";run;inlined"),
        ("--lines", &with_lines),
    ];
    for (option, ending) in cases {
        scratch
            .record(&format!("-F 499 {option} -- ./shapes inlined 0.4"))
            .assert_share(90, |stack| stack.ends_with(ending));
    }
    scratch
        .record("--threads -- ./shapes thread 0.4")
        .assert_share(90, |stack| stack.starts_with("shapes;spinner;"));
    scratch.record("--no-kernel -- ./shapes kernel 0.4");
    assert!(!scratch.read("out.folded").contains("_[k]"));
}

#[test]
fn the_kernel_side_is_only_timed_on_request() {
    needs!(root, "gcc");
    let scratch = with_shapes();
    let overhead = |option| {
        scratch.record(&format!("{option} -- ./shapes spin 0.3")).summary["overhead"].clone()
    };
    assert!(overhead("")["bpf_cpu_s"].is_null());
    let measured = overhead("--stats");
    assert!(
        ["bpf_cpu_s", "agent_cpu_s", "peak_rss_bytes"]
            .iter()
            .all(|key| measured[key].as_f64().unwrap() > 0.0)
    );
}

#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    needs!(root, "gcc", "script");
    let scratch = with_shapes();
    let on_terminal = |setting| {
        let command = "stty cols 100 rows 30; $BIN -- ./shapes spin 1";
        scratch
            .run(&format!("TERM=xterm {setting} script -qec '{command}' /dev/null < /dev/null"))
            .stdout
    };
    let (coloured, plain) = (on_terminal(""), on_terminal("NO_COLOR=1"));
    assert!(coloured.contains("Sampling: ") && coloured.contains("% whole. Ctrl-C"), "{coloured}");
    assert!(coloured.contains("\x1b[1m"));
    assert!(
        plain.contains(" are whole") && !plain.contains("\x1b[32m") && !plain.contains("\x1b[1m"),
        "{plain}"
    );
    let piped = scratch.record("-- ./shapes spin 0.5").stderr;
    assert!(!piped.contains("Sampling") && !piped.contains('\x1b'));
}
