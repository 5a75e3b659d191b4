//! The config file, and reloading it.

use std::fs;

use fp_profile_tests::{Outcome, Scratch, needs};
use rustix::process::Signal;

use super::{Daemon, QUICK, configure, report, spin};

fn check(scratch: &Scratch, text: &str) -> Outcome {
    fs::write(scratch.path("config.toml"), text).unwrap();
    scratch.run("$BIN daemon --check --config config.toml")
}

#[test]
fn a_mistake_is_refused_with_its_line_however_the_file_was_saved() {
    let scratch = Scratch::default();
    for (mistake, words) in [
        ("frequncy = 19", "unknown field `frequncy`"),
        ("frequency = 0", "from 1 to 1000"),
        ("store = '~/profiles'", "without `~`"),
        ("window = 10", "in quotes"),
        ("retention = 'soon'", "such as \"7d\""),
        ("max_store_size = '1 bucket'", "such as \"1GiB\""),
        ("cgroups = []", "for the whole host leave out `pids`, `cgroups` and `units`"),
        ("pids = []\nunits = []\nlabels.a = 'b'", "`pids` is empty"),
        ("units = []", "`units` is empty"),
        ("listen = '9473'", "IP address and a port"),
        ("push = { url = 'https://me:secret@example.org' }", "credentials_file"),
        ("otlp = { url = 'localhost:4318' }", "server's address"),
        ("otlp = { url = 'http://a', headers = 'Authorization=secret' }", "X-Scope-OrgID"),
        ("otlp = { url = 'http://a', headers = { 'Bearer secret' = '' } }", "X-Scope-OrgID"),
        ("otlp = { url = 'http://a', headers = { Content-Type = 'a' } }", "leave it out"),
        ("otlp = { url = 'http://127.0.0.1:43l8' }", "server's address"),
        ("push = { url = 'http://127.0.0.1:99999' }", "server's address"),
        ("otlp = { url = 'http://:4318' }", "server's address"),
        ("otlp = 'http://me:secret@a'", "a section [otlp] with a `url`"),
        ("labels = { service_name = 'x' }", "another name"),
        ("labels = { 'k8s.pod.name' = 'x' }", "another name"),
        ("labels = { k8s.cluster.name = 'x' }", "in quotes"),
    ] {
        for start in ["# Mine\n\n", "\u{feff}# Mine\r\n\r\n"] {
            let refused = check(&scratch, &format!("{start}{mistake}\n"));
            let refused = refused.failed(1, &["config.toml, line 3", words]);
            assert!(!refused.stderr.contains("secret"));
        }
    }
    check(&scratch, "otlp = { url = 'http://a', headers = { authorization = 'secret' } }")
        .failed(1, &["in the clear", "[otlp]"]);
    let misplaced = check(&scratch, "push = { url = 'https://a', credentials_file = 'me:secret' }");
    assert!(!misplaced.failed(1, &["`credentials_file`"]).stderr.contains("secret"));
    scratch
        .run("$BIN daemon --check --config none.toml")
        .failed(1, &["none.toml", "check its path"]);
    scratch.run("$BIN daemon --check --config /dev/zero").failed(1, &["limit of 1 MiB"]);
}

#[test]
fn every_line_of_the_sample_is_valid() {
    let scratch = Scratch::default();
    let sample = include_str!("../../../packaging/config.toml");
    let is_used = |line: &&str| !line.starts_with("# ") && !line.contains("_file = ");
    let lines = sample.lines().filter(is_used).map(|line| line.trim_start_matches('#'));
    let uncommented = lines.collect::<Vec<_>>().join("\n");
    assert!(uncommented.contains("\nfrequency = 19\n"));
    for text in [sample, &uncommented] {
        let checked = check(&scratch, text);
        assert_eq!(checked.code, Some(0));
        assert!(checked.stderr.starts_with("config.toml is valid. It profiles the "));
    }
}

#[test]
fn an_empty_list_is_harmless_beside_one_that_has_a_target() {
    let checked = check(&Scratch::default(), "cgroups = []\nunits = ['a.service']");
    assert!(checked.stderr.contains("It profiles the listed"), "{checked}");
}

#[test]
fn a_reload_takes_a_good_config_and_keeps_the_old_one_for_a_bad() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let (alpha, beta) = (spin(&scratch, "alpha"), spin(&scratch, "beta"));
    configure(&scratch, &[&alpha], QUICK);
    let daemon = Daemon::start(&scratch);

    // One cannot be parsed, and the other cannot be started.
    for (bad, refusals) in [("frequency = 'high'", 1), ("listen = '192.0.2.1:9473'", 2)] {
        configure(&scratch, &[&beta], bad);
        daemon.process.signal(Signal::HUP);
        daemon.wait_for_count("the old config stays in force", refusals);
        daemon.wait_for_windows(2);
        report(&scratch, "").succeeded().assert_none(|stack| !stack.starts_with("alpha"));
    }

    configure(&scratch, &[&beta], QUICK);
    let as_on_windows =
        format!("\u{feff}\r\n{}", scratch.read("config.toml").replace('\n', "\r\n"));
    fs::write(scratch.path("config.toml"), as_on_windows).unwrap();
    daemon.reload();
    daemon.wait_for_windows(3);
    daemon.stop();
    report(&scratch, "--comm beta")
        .succeeded()
        .assert_share(90, |it| it.ends_with(";main;in_beta"));
}
