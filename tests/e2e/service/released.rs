//! The daemon takes over from each released version: its config, its store and its metrics.

use std::collections::BTreeSet;

use fp_profile_tests::{needs, wait_until};

use super::collector::Collector;
use super::pyroscope::{CREDENTIALS, Pyroscope, TENANT};
use super::{Cgroup, Daemon, configure, report, spin};
use crate::released::Release;

#[test]
fn every_config_key_and_metric_still_works_and_the_store_goes_on() {
    needs!(root, "gcc", "curl", "openssl");
    Release::ALL.into_iter().for_each(take_over_from);
}

#[test]
fn a_store_with_waits_is_rolled_up_anew_and_then_merged() {
    needs!(root, "gcc");
    let scratch = Release::LATEST.scratch();
    scratch.sh("rm -r store; mv waits-store store");
    let old_waits = || {
        let summary = report(&scratch, "--wall --comm waits").succeeded().summary;
        ["samples", "verdicts", "waiting", "processes"].map(|field| summary[field].clone())
    };
    let (before, alpha) = (old_waits(), spin(&scratch, "alpha"));
    assert!(!before.contains(&serde_json::Value::Null), "{before:?}");
    for (size, folder) in [("1GiB", "rollups"), ("100KiB", "merged")] {
        let settings = "wall = true\nwindow = '100ms'\nretention = '100y'";
        configure(&scratch, &[&alpha], &format!("{settings}\nmax_store_size = '{size}'"));
        let daemon = Daemon::start(&scratch);
        daemon.wait_for("upkeep is done");
        wait_until("the store has new samples", || {
            report(&scratch, "--comm alpha").code == Some(0)
        });
        daemon.stop();
        scratch.sh(&format!("ls store/{folder}/0000000001..*"));
        assert_eq!(old_waits(), before);
    }
}

fn take_over_from(release: Release) {
    let (scratch, pyroscope, collector) =
        (release.scratch(), Pyroscope::start(), Collector::start());
    let before = report(&scratch, "").succeeded().samples();
    scratch.sh(&format!(
        "echo {CREDENTIALS} > credentials; echo token > token
        openssl req -x509 -nodes -newkey ed25519 -subj /CN=authority -keyout ca.key -out ca.pem"
    ));
    let cgroup = Cgroup::new("released");
    let (alpha, beta) = (spin(&scratch, "alpha"), spin(&scratch, "beta"));
    cgroup.add(&beta);
    let settings = |secret: &str| {
        format!(
            "frequency = 99
            window = '100ms 0.1s'
            retention = '100y 1month'
            max_store_size = '1GiB'
            debug_info = true
            python = false
            repair = true
            wall = true
            subprocesses = true
            cgroups = [{:?}]
            units = ['fp-profile-test-none.service']
            listen = 'localhost:0'
            labels = {{ region = 'north' }}
            [push]
            url = 'http://{}'
            {secret}
            ca_file = 'ca.pem'
            tenant = '{TENANT}'
            {}{secret}
            ca_file = 'ca.pem'
            headers = {{ X-Team = 'a' }}",
            cgroup.0,
            pyroscope.address(),
            collector.section()
        )
    };
    // The two kinds of secret exclude each other. The daemon runs with the second.
    let mut used_keys = BTreeSet::new();
    for secret in ["bearer_token_file = 'token'", "credentials_file = 'credentials'"] {
        configure(&scratch, &[&alpha], &settings(secret));
        scratch.sh("$BIN daemon --check --config config.toml");
        used_keys.extend(keys_of(&scratch.read("config.toml")));
    }
    let released_keys =
        BTreeSet::from_iter(release.read("config-keys.txt").lines().map(Into::into));
    assert!(released_keys.len() > 10);
    assert_eq!(Vec::from_iter(released_keys.difference(&used_keys)), [""; 0]);

    let daemon = Daemon::start(&scratch);
    for name in ["alpha", "beta"] {
        wait_until("both targets are pushed", || {
            pyroscope.state().profiles.iter().any(|it| it.labels["process"] == name)
        });
    }
    wait_until("the collector has samples", || collector.received() > 0);
    assert_has_metrics(&release.read("metrics.txt"), &daemon.get("/metrics").1);
    let stored = daemon.stop();
    let with_old = report(&scratch, "--unit shop").succeeded();
    assert!(with_old.samples() == before && stored > 0, "{with_old}");
}

/// Each section's name, and each key as `KEY` or `SECTION.KEY`.
fn keys_of(config: &str) -> Vec<String> {
    let mut prefix = String::new();
    let key = |line: &str| match line.split_once(" = ") {
        Some((key, _)) => format!("{prefix}{key}"),
        None => {
            let section = line.trim_matches(['[', ']']);
            prefix = format!("{section}.");
            section.into()
        }
    };
    config.lines().map(str::trim).map(key).collect()
}

#[track_caller]
fn assert_has_metrics(then: &str, now: &str) {
    // A file's series is there only while it is a culprit.
    let lines =
        then.lines().filter(|it| !it.starts_with("# HELP") && !it.contains("culprit_share"));
    for line in lines {
        let series = if line.starts_with('#') { line } else { line.rsplit_once(' ').unwrap().0 };
        assert!(now.lines().any(|it| it.starts_with(series)), "{series} is gone from\n{now}");
    }
}
