//! Being stopped, killed, out of space, and finding a damaged store.

use std::fs;
use std::time::Duration;

use fp_profile_tests::{Scratch, Steal, is_full_run, needs};

use super::manifest::setting;
use super::{Daemon, QUICK, configure, report, spin, windows};

#[test]
fn sigterm_stores_the_open_window() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    alpha.pause();
    configure(&scratch, &[&alpha], "frequency = 499\nwindow = '10m'");
    let (daemon, before) = (Daemon::start(&scratch), alpha.cpu_seconds());
    let steal = Steal::from_now();
    alpha.signal(rustix::process::Signal::CONT);
    alpha.let_run(1.5);
    alpha.pause();
    daemon.stop();

    let outcome = report(&scratch, "").succeeded();
    steal.assert_cpu_time(outcome.samples() as f64 / 499.0, alpha.cpu_seconds() - before, 0.05);
    outcome.assert_share(95, |stack| stack.ends_with(";main;in_alpha"));
}

#[test]
fn a_kill_at_any_moment_loses_no_finished_window() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], "frequency = 199\nwindow = '100ms'");
    let first = Daemon::start(&scratch);
    first.wait_for_windows(2);
    let mut in_store = first.stop();

    let mut moments = fastrand::Rng::with_seed(6);
    for _ in 0..if is_full_run() { 100 } else { 10 } {
        let (mut daemon, before) = (Daemon::spawn(&scratch, ":"), windows(&scratch).len());
        // The moment is the input: during start-up, within a window, or while one is written.
        std::thread::sleep(Duration::from_millis(moments.u64(..700)));
        assert!(!daemon.process.has_exited(), "{}", daemon.log());
        daemon.process.0.kill().and_then(|()| daemon.process.0.wait()).unwrap();

        let outcome = report(&scratch, "").succeeded();
        assert_eq!(outcome.summary["notes"].as_array().unwrap().len(), 0, "{outcome}");
        assert!(outcome.samples() >= in_store + daemon.samples_stored());
        assert!(windows(&scratch).len() >= before + daemon.log().matches("stored window").count());
        in_store = outcome.samples();
    }
}

#[test]
fn a_corrupt_window_is_named_and_the_rest_is_read() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], QUICK);
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(4);
    let stored = daemon.stop();

    let damaged = &windows(&scratch)[1];
    let alone = format!("$BIN report {} -o out.folded --summary summary.json", damaged.display());
    let in_it = scratch.run(&alone).succeeded().samples();
    fs::write(damaged, &fs::read(damaged).unwrap()[..40]).unwrap();

    let outcome = report(&scratch, "").succeeded();
    assert_eq!(outcome.samples(), stored - in_it);
    assert!(outcome.stderr.contains(damaged.file_name().unwrap().to_str().unwrap()), "{outcome}");
    Daemon::start(&scratch).wait_for_windows(1);
}

#[test]
fn a_full_disk_is_reported_and_its_windows_outlast_a_reload() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], &format!("{QUICK}\nlisten = '127.0.0.1:0'"));
    let small_disk =
        "mkdir store; mount -t tmpfs -o size=1m none store; head -c 1008k /dev/zero > store/filler";
    let daemon = Daemon::spawn(&scratch, small_disk);
    daemon.wait_for("cannot write to the store");
    assert_eq!(
        daemon.get("/healthz"),
        (503, "cannot write to the store: no storage space\n".into())
    );
    assert_eq!(daemon.get(setting("livenessProbe:", "path: ")).0, 200);
    daemon.reload();

    let store = format!("/proc/{}/cwd/store", daemon.process.pid());
    scratch.sh(&format!("rm {store}/filler"));
    daemon.wait_for("can be written again");
    assert_eq!(daemon.get("/healthz").0, 200);
    assert_eq!(daemon.metric("lost_samples_total{cause=\"store\"}"), 0.0);
    let stored = daemon.samples_stored();
    let outcome =
        scratch.run(&format!("$BIN report --store {store} -o out.folded --summary summary.json"));
    assert!(outcome.succeeded().samples() >= stored);
}

#[test]
fn a_store_that_is_removed_is_made_again_and_stays_locked() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], QUICK);
    let daemon = Daemon::start(&scratch);
    for folder in ["store/windows", "store"] {
        daemon.wait_for_windows(1);
        scratch.sh(&format!("mv {folder} removed; rm -r removed"));
        daemon.wait_for_windows(2);
        report(&scratch, "").succeeded();
        scratch.run("$BIN daemon --config config.toml").failed(1, &["another daemon"]);
    }
}
