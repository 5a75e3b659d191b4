//! Real services, whose culprits are known from how they were built.

use fp_profile_tests::{Outcome, Running, Scratch, needs, python, wait_until};
use serde_json::Value;

/// A server, and the client that keeps it busy.
pub fn redis_under_load(scratch: &Scratch) -> (Running, Running) {
    let start = |line: &str| {
        Running::start(scratch.command("sh").args(["-c", &format!("exec {line} > /dev/null")]))
    };
    let server = start("redis-server --port 0 --unixsocket redis.sock --save ''");
    wait_until("Redis listens", || scratch.path("redis.sock").exists());
    let client = start(
        "redis-benchmark -s redis.sock -l -q -P 64 -r 10000 -n 100000 -t set,get,zadd,lrange_100",
    );
    server.let_run(0.2);
    (server, client)
}

#[track_caller]
fn culprit_in<'a>(outcome: &'a Outcome, file: &str) -> &'a Value {
    let found =
        outcome.culprits().iter().find(|culprit| culprit["file"].as_str().unwrap().contains(file));
    found.unwrap_or_else(|| panic!("no culprit in {file}\n{outcome}"))
}

fn samples_blamed_on(outcome: &Outcome, file: &str) -> u64 {
    let culprits = outcome
        .culprits()
        .iter()
        .filter(|culprit| culprit["file"].as_str().unwrap().contains(file));
    culprits.map(|culprit| culprit["samples"].as_u64().unwrap()).sum()
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn a_python_service_blames_its_wheels_and_not_the_interpreter() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let outcome =
        scratch.record(&format!("-v -F 499 --no-inline -- {} $W/service.py 4", python.display()));
    for (file, package, fix) in [
        ("lxml/etree", "lxml ", "--no-binary lxml"),
        ("numpy/_core", "numpy ", "Meson"),
        ("libz.so", "libzlib ", "conda"),
        ("libsqlite3.so", "libsqlite ", "conda"),
    ] {
        let culprit = culprit_in(&outcome, file);
        assert!(culprit["package"].as_str().unwrap().starts_with(package), "{culprit}");
        assert!(culprit["fix"].as_str().unwrap().contains(fix), "{culprit}");
        assert!(outcome.stderr.contains(file), "{}", outcome.stderr);
    }
    for innocent in ["bin/python3", "pydantic_core"] {
        assert!(
            samples_blamed_on(&outcome, innocent) * 500 <= outcome.samples(),
            "{innocent}\n{outcome}"
        );
    }
    outcome.assert_verdict("complete", 20);
    outcome.assert_verdict("truncated", 30);
}

#[test]
fn redis_blames_the_distribution() {
    needs!(root, "redis-server", "redis-benchmark");
    let scratch = Scratch::default();
    let (server, _client) = redis_under_load(&scratch);
    let outcome = scratch.record(&format!("-F 499 -d 2 --no-inline -p {}", server.pid()));
    outcome.assert_verdict("truncated", 90);
    let culprit = culprit_in(&outcome, "/usr/bin/redis");
    assert_eq!(culprit["package"], "redis-tools");
    assert!(culprit["fix"].as_str().unwrap().contains("distribution"));
    assert!(samples_blamed_on(&outcome, "/usr/bin/redis") * 3 > outcome.samples(), "{outcome}");
}
