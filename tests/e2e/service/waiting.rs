//! `wall = true`

use std::fs;
use std::io::Write;
use std::process::Stdio;

use fp_profile_tests::{Running, Scratch, needs, wait_until};

use super::push::push_plainly;
use super::pyroscope::Pyroscope;
use super::{Cgroup, Daemon, QUICK, configure, report, spin};

fn start_python_deadlock(scratch: &Scratch) -> Running {
    let process = Running::start(
        scratch.command("bash").args(["-c", "exec python3.11 $W/waits.py deadlock"]),
    );
    wait_until("it is deadlocked", || scratch.path("ready").exists());
    process
}

#[test]
fn waits_are_stored_and_pushed_apart_from_cpu_time() {
    needs!(root, "gcc", "curl", "python3.11");
    let (scratch, pyroscope) = (Scratch::default(), Pyroscope::start());
    let (alpha, hung) = (spin(&scratch, "alpha"), start_python_deadlock(&scratch));
    configure(
        &scratch,
        &[&alpha, &hung],
        &format!("wall = true\nrepair = true\n{}", push_plainly(&scratch, &pyroscope)),
    );
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(8);
    alpha.pause();
    daemon.wait_for_windows(2);
    let counted = ["complete", "repaired", "unverified", "skipped", "too_deep", "truncated"]
        .map(|verdict| daemon.metric(&format!("samples_total{{verdict=\"{verdict}\"}}")));
    let pushed = |name: &str| {
        let state = pyroscope.state();
        assert_eq!(state.refusals, [""; 0]);
        state
            .profiles
            .iter()
            .filter(|it| it.labels["__name__"] == name)
            .map(|it| it.samples)
            .sum::<u64>()
    };
    let stored = daemon.samples_stored();
    wait_until("all is pushed", || pushed("wall") >= stored);
    let stored = daemon.stop();

    let cpu = report(&scratch, "").succeeded();
    cpu.assert_none(|stack| stack.contains("[waiting"));
    assert_eq!((&cpu.summary["mode"], pushed("process_cpu")), (&"cpu".into(), cpu.samples()));
    assert_eq!(counted.iter().sum::<f64>() as u64, cpu.samples());
    let wall = report(&scratch, "--wall").succeeded();
    assert_eq!((wall.samples(), &wall.summary["running"]), (stored, &cpu.samples().into()));
    let threads = wall.waiting_in("audit (waits.py)", "lock") as f64 / wall.periods();
    assert!((threads - 1.0).abs() < 0.03, "{threads}\n{wall}");
    assert_eq!(report(&scratch, "--off-cpu").succeeded().samples(), stored - cpu.samples());
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn a_reload_turns_it_on_and_a_wait_outlasts_the_caches() {
    needs!(root, "python3.11");
    let (scratch, cgroup) = (Scratch::default(), Cgroup::new("hung"));
    let hung = start_python_deadlock(&scratch);
    cgroup.add(&hung);
    let settings = format!("{}\ncgroups = [{:?}]", QUICK.replace("200ms", "100ms"), cgroup.0);
    configure(&scratch, &[], &settings);
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(1);
    report(&scratch, "--wall").failed(1, &["waiting time", "wall = true"]);
    configure(&scratch, &[], &format!("wall = true\nrepair = true\n{settings}"));
    daemon.reload();
    // Code objects expire after 192 reads of the ring buffer at most.
    daemon.wait_for_windows(200);
    daemon.stop();
    let wall = report(&scratch, "--wall").succeeded();
    assert!(wall.stderr.contains("without waiting time left out"), "{wall}");
    wall.assert_share(100, |stack| {
        stack.contains(";audit (waits.py);") || stack.contains(";transfer (waits.py);")
    });
    assert!((wall.samples() as f64 / wall.periods() - 2.0).abs() < 0.05, "{wall}");
}

#[test]
fn the_whole_host_is_refused_with_its_line() {
    let scratch = Scratch::default();
    fs::write(scratch.path("config.toml"), "repair = true\nwall = true\n").unwrap();
    scratch.run("$BIN daemon --check --config config.toml").failed(1, &["line 2", "`pids`"]);
}

#[test]
fn no_address_or_path_of_a_wait_is_stored() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    scratch.build("wakers");
    let workload = Running::start(scratch.command("./wakers").arg("objects").stdin(Stdio::piped()));
    wait_until("the workload is ready", || scratch.path("ready").exists());
    configure(&scratch, &[&workload], &format!("{QUICK}\nwall = true\nrepair = true"));
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(2);
    workload.0.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    wait_until("the waits are over", || scratch.path("done").exists());
    daemon.stop();
    // What is pushed is read from the store.
    let stored = scratch.sh("find store -name '*.pb.gz' -exec zcat {} + | tr -cd '[:print:]'");
    assert!(stored.contains("on_flock"), "{stored}");
    for secret in ["waits_on", "ended_by", "waker_stack", "127.0.0.1", "flock.lock", "wakers.sock"]
    {
        assert!(!stored.contains(secret), "{secret}");
    }
}
