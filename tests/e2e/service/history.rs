//! Asking the store what ran, and when.

use std::os::unix::fs::PermissionsExt;

use fp_profile_tests::{Scratch, needs};

use super::{Daemon, QUICK, configure, report, spin, windows};

#[test]
fn a_report_selects_by_time_and_by_process() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let (alpha, beta) = (spin(&scratch, "alpha"), spin(&scratch, "beta"));
    beta.pause();
    configure(&scratch, &[&alpha, &beta], QUICK);
    let daemon = Daemon::start(&scratch);
    alpha.let_run(1.5);
    alpha.pause();
    daemon.wait_for_windows(2);
    let change = scratch.sh("date -Ins | tr , .");
    daemon.wait_for_windows(2);
    beta.signal(rustix::process::Signal::CONT);
    beta.let_run(1.5);
    let stored = daemon.stop();

    assert_eq!(report(&scratch, "--since 10m").succeeded().samples(), stored);
    for (filter, name) in [
        (format!("--until {change}"), "alpha"),
        (format!("--since {change}"), "beta"),
        (format!("--pid {}", alpha.pid()), "alpha"),
        ("--comm beta".into(), "beta"),
    ] {
        let outcome = report(&scratch, &filter).succeeded();
        outcome.assert_none(|stack| !stack.starts_with(name));
        outcome.assert_share(95, |stack| stack.ends_with(&format!(";main;in_{name}")));
        outcome.assert_verdict("complete", 95);
        assert!(outcome.samples() > 250, "{filter}\n{outcome}");
    }

    let timeline = scratch.run("$BIN report --store store --timeline").stdout;
    assert!(timeline.find(" alpha ").unwrap() < timeline.rfind(" beta ").unwrap(), "{timeline}");
    report(&scratch, "--until 2020-01-01").failed(1, &["the store holds 20"]);
    report(&scratch, "--unit nonesuch").failed(1, &["match the filters"]);
    scratch.run("$BIN report --store elsewhere").failed(1, &["no store in elsewhere"]);

    for path in windows(&scratch).into_iter().chain([scratch.path("store")]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o007, 0);
    }
}

#[test]
fn windows_expire_by_age_and_by_size() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    // Each window takes one block of 4 KiB.
    for limit in ["max_store_size = '16KiB'", "retention = '250ms'"] {
        configure(&scratch, &[&alpha], &format!("window = '100ms'\n{limit}"));
        let daemon = Daemon::start(&scratch);
        daemon.wait_for_windows(10);
        daemon.stop();
        assert!((1..=5).contains(&windows(&scratch).len()), "{:?}", windows(&scratch));
    }
}

#[test]
fn a_store_has_one_daemon_and_a_known_format() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let alpha = spin(&scratch, "alpha");
    configure(&scratch, &[&alpha], QUICK);
    let daemon = Daemon::start(&scratch);
    scratch.run("$BIN daemon --config config.toml").failed(1, &["another daemon"]);
    daemon.stop();

    scratch.sh("echo fp-profile store 2 > store/FORMAT");
    scratch.run("$BIN daemon --config config.toml").failed(1, &["upgrade fp-profile"]);
    report(&scratch, "").failed(1, &["upgrade fp-profile"]);
}
