//! Binaries that are deleted, replaced or damaged while they run.

use fp_profile_tests::{needs, wait_until};

use super::{assert_alpha, attach, start, twins};

const UPGRADES: [&str; 2] = ["rm program", "cp omega new; mv new program"];

#[test]
fn an_upgrade_before_we_attach_changes_no_name() {
    needs!(root, "gcc");
    let scratch = twins("");
    for upgrade in UPGRADES {
        scratch.sh("cp alpha program");
        let process = start(&scratch, "./program 60");
        scratch.sh(upgrade);
        assert_alpha(&attach(&scratch, &process, ""));
    }
}

#[test]
fn an_upgrade_after_we_attach_changes_no_name() {
    needs!(root, "gcc");
    let scratch = twins("");
    for upgrade in UPGRADES.into_iter().chain(["touch program"]) {
        scratch.sh("cp alpha program");
        let process = start(&scratch, "./program 60");
        let profiler = scratch.start_recording(&format!("-F 999 -p {}", process.pid()));
        process.let_run(0.4);
        scratch.sh(upgrade);
        process.let_run(0.4);
        drop(process);
        assert_alpha(&profiler.finish().succeeded());
    }
}

#[test]
fn a_library_that_is_overwritten_or_cut_short_lends_no_name_and_kills_nothing() {
    needs!(root, "gcc");
    let scratch = twins("-shared -fPIC");
    scratch.build("lifetimes");
    for damage in ["cat omega > libalpha.so", "truncate -s 100 libalpha.so"] {
        scratch.sh("cp alpha libalpha.so");
        let process = start(&scratch, "./lifetimes library");
        let profiler = scratch.start_recording(&format!("-F 999 -p {}", process.pid()));
        process.let_run(1.5);
        process.pause();
        scratch.sh(damage);
        let outcome = profiler.interrupt();
        outcome.assert_share(30, |stack| stack.contains(";call;alpha"));
        outcome.assert_share(98, |stack| {
            stack.contains(";call;alpha") || stack.ends_with(";[libalpha.so]")
        });
        outcome.assert_none(|stack| stack.contains("omega"));
    }
}

#[test]
fn the_symbolizer_has_no_privileges_and_comes_back_when_killed() {
    needs!(root, "gcc", "pgrep");
    let scratch = twins("");
    // Only root may read it, so the symbolizer cannot open it by itself.
    scratch.sh("chmod 700 omega; mkfifo go");
    let profiler =
        scratch.start_recording("-F 999 -- sh -c './alpha 0.6; read word < go; ./omega 0.6'");
    let find =
        format!("pgrep -P {} -u 65534 -f 'symbolize-worker$' || true", profiler.process.pid());
    wait_until("the symbolizer runs as nobody", || !scratch.sh(&find).is_empty());
    let worker = scratch.sh(&find).trim().to_owned();
    assert!(
        scratch.sh(&format!("cat /proc/{worker}/status")).contains("CapPrm:\t0000000000000000")
    );
    scratch.sh(&format!("kill -KILL {worker}; echo > go"));
    let outcome = profiler.finish().succeeded();
    outcome.assert_share(45, |stack| stack.ends_with(";main;omega;inlined_[i]"));
    outcome.assert_share(45, |stack| stack.ends_with(";main;alpha;inlined_[i]"));
}

#[test]
fn a_program_in_a_memfd_has_its_names() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.build("lifetimes");
    assert_alpha(&scratch.record("-F 999 -- ./lifetimes memfd alpha 1"));
}

#[test]
fn a_path_may_hold_any_bytes() {
    needs!(root, "gcc");
    let scratch = twins("");
    let path = r"./a\ b/$'\xff\n (deleted)'";
    scratch.sh(&format!("mkdir 'a b'; cp alpha {path}"));
    assert_alpha(&scratch.record(&format!("-F 999 -- {path} 1")));
    assert_alpha(&attach(&scratch, &start(&scratch, &format!("{path} 60")), ""));
}
