//! Reloads, and cgroups that come and go, while sampling goes on.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fp_profile_tests::{Running, Scratch, is_full_run, needs, wait_until};
use rustix::process::Signal;

use super::{Cgroup, Daemon, QUICK, configure, report, spin};

/// Starts `alpha` once its input has ended, and takes it along when it is killed.
fn server(scratch: &Scratch) -> Running {
    drop(spin(scratch, "alpha"));
    let script = "cat; setpriv --pdeathsig KILL ./alpha 3600 & echo $! > worker; wait";
    Running::start(scratch.command("sh").args(["-c", script]).stdin(Stdio::piped()))
}

fn start_worker(scratch: &Scratch, server: &mut Running) -> String {
    server.0.stdin.take();
    let pid = || fs::read_to_string(scratch.path("worker")).unwrap_or_default();
    wait_until("the worker has started", || pid().ends_with('\n'));
    pid().trim().into()
}

#[test]
#[ignore = "takes ten seconds"]
fn a_forked_worker_keeps_its_samples_through_reloads_and_a_cgroup_in_a_crash_loop() {
    needs!(root, "gcc", "setpriv");
    let scratch = Scratch::default();
    let (mut server, other) = (server(&scratch), spin(&scratch, "beta"));
    other.pause();
    let flapping = Cgroup::new("flapping").0.clone();
    let write_config = |server: &Running, round: usize| {
        // In turn: no change, another pid, a newly loaded program, and another window.
        let pids = if round % 4 == 1 { vec![server, &other] } else { vec![server] };
        let (repair, window) = (round % 8 >= 6, 1 + round % 4 / 3);
        let settings = format!("frequency = 199\nwindow = '{window}s'\nrepair = {repair}");
        configure(&scratch, &pids, &format!("{settings}\ncgroups = [{flapping:?}]"));
    };
    write_config(&server, 0);
    let daemon = Daemon::start(&scratch);
    let worker = start_worker(&scratch, &mut server);

    let end = Instant::now() + Duration::from_secs(if is_full_run() { 600 } else { 10 });
    let mut rounds = 0;
    while Instant::now() < end {
        let cgroup = Cgroup::new("flapping");
        rounds += 1;
        write_config(&server, rounds);
        daemon.process.signal(Signal::HUP);
        // It goes at any moment of the reload, or after it.
        std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
        drop(cgroup);
        daemon.wait_for_count("reloaded", rounds);
        let _again = Cgroup::new("flapping");
        daemon.wait_for_windows(1);
    }
    scratch.sh(&format!("kill -STOP {worker}"));
    daemon.stop();

    let run_time = fs::read_to_string(format!("/proc/{worker}/schedstat")).unwrap();
    let expected = run_time.split(' ').next().unwrap().parse::<f64>().unwrap() * 199e-9;
    let outcome = report(&scratch, &format!("--pid {worker}")).succeeded();
    println!("{} samples of {expected:.0}, through {rounds} reloads", outcome.samples());
    // A short run has too few samples to tell half a percent from chance.
    let least = if is_full_run() { 0.995 } else { 0.98 };
    assert!(outcome.samples() as f64 >= least * expected, "{expected} expected\n{outcome}");
    outcome.assert_share(99, |stack| stack.ends_with(";main;in_alpha"));
}

#[test]
fn a_pid_that_leaves_the_config_takes_its_children_along() {
    needs!(root, "gcc", "setpriv");
    let scratch = Scratch::default();
    let (mut server, beta) = (server(&scratch), spin(&scratch, "beta"));
    configure(&scratch, &[&server, &beta], QUICK);
    let daemon = Daemon::start(&scratch);
    start_worker(&scratch, &mut server);
    daemon.wait_for_windows(3);
    configure(&scratch, &[&beta], QUICK);
    daemon.reload();
    daemon.wait_for_windows(2);
    let since = scratch.sh("date -Ins | tr , .");
    daemon.wait_for_windows(3);
    daemon.stop();
    report(&scratch, "").succeeded().assert_share(5, |stack| stack.starts_with("alpha;"));
    report(&scratch, &format!("--since {since}"))
        .succeeded()
        .assert_none(|it| !it.starts_with("beta;"));
}

#[test]
#[ignore = "takes ten seconds"]
fn names_and_units_come_back_after_a_shortage_of_descriptors() {
    needs!(root, "gcc", "setpriv");
    let scratch = Scratch::default();
    let unit = Cgroup::new("shop.service");
    let mut server = server(&scratch);
    unit.add(&server);
    configure(&scratch, &[&server], QUICK);
    let daemon = Daemon::start(&scratch);
    // Neither its file can be opened, nor its cgroup be looked up, nor a symbolizer be started.
    daemon.without_descriptors(|| {
        start_worker(&scratch, &mut server);
        daemon.wait_for("the symbolizer died");
    });
    wait_until("the worker has its names and its unit", || {
        report(&scratch, "--unit shop")
            .count(|stack| stack.ends_with(";__libc_start_call_main;main;in_alpha"))
            > 0
    });
    scratch.sh("kill $(cat worker)");
    server.0.wait().unwrap();
}

#[test]
fn a_short_job_in_a_new_cgroup_is_sampled_from_its_start() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    drop(spin(&scratch, "alpha"));
    let path = Cgroup::new("job").0.clone();
    configure(&scratch, &[], &format!("frequency = 499\ncgroups = [{path:?}]"));
    let daemon = Daemon::start(&scratch);
    for _ in 0..10 {
        let _cgroup = Cgroup::new("job");
        scratch.sh(&format!("echo $$ > {path:?}/cgroup.procs; exec ./alpha 0.2"));
    }
    daemon.stop();
    // Looking once a second would find a tenth of them.
    let outcome = report(&scratch, "").succeeded();
    assert!(outcome.count(|stack| stack.ends_with(";main;in_alpha")) > 800, "{outcome}");
}

#[test]
fn existing_workers_are_sampled_while_the_key_is_set() {
    needs!(root, "gcc", "setpriv");
    let scratch = Scratch::default();
    let server = crate::subprocesses::server(&scratch);
    configure(&scratch, &[&server], QUICK);
    let daemon = Daemon::start(&scratch);
    daemon.wait_for("2 running descendants of the target are left out; add `subprocesses = true`");
    // The second reload also loads another program.
    for (settings, is_sampled) in
        [("subprocesses = true", true), ("subprocesses = true\nrepair = true", true), ("", false)]
    {
        configure(&scratch, &[&server], &format!("{QUICK}\n{settings}"));
        daemon.reload();
        daemon.wait_for_windows(2);
        let since = scratch.sh("date -Ins | tr , .");
        daemon.wait_for_windows(3);
        let outcome = report(&scratch, &format!("--since {since}"));
        assert_eq!(
            outcome.count(|it| it.ends_with(";main;in_alpha")) > 0,
            is_sampled,
            "{settings}"
        );
    }
}
