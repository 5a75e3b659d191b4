//! Binaries that are deleted, replaced or damaged while they run.

use fp_profile_tests::{Outcome, Scratch, needs, wait_until};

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
    for upgrade in
        UPGRADES.into_iter().chain(["touch program", "mv program old", "chmod 700 program"])
    {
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

/// As with builds that have a fixed timestamp, which `cp -p` keeps.
#[test]
fn a_program_that_is_overwritten_with_the_same_size_and_time_gets_its_own_names() {
    needs!(root, "gcc");
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = twins(flags);
        scratch.sh("touch -d 2020-01-01 alpha omega; test $(wc -c <alpha) = $(wc -c <omega)");
        let script = "cp -p alpha program; ./program 1.5; cp -p omega program; ./program 0.5";
        let outcome = scratch.record(&format!("-F 999 --processes -- sh -c '{script}'"));
        let is_second = |stack: &str| stack.contains("./program_0.5");
        let of_second = |name: &str| {
            let stacks = outcome.stacks.iter().map(|it| (it.frames.join(";"), it.samples));
            stacks.filter(|(it, _)| is_second(it) && it.contains(name)).map(|it| it.1).sum::<u64>()
        };
        assert_eq!(of_second(";alpha"), 0, "{outcome}");
        outcome.assert_percent(20, of_second(";main;omega"), "in omega");
    }
}

/// Records two scripts. The agent is stopped during the second, so it learns of that one afterwards.
fn record_late(scratch: &Scratch, seen: &str, unseen: &str) -> Outcome {
    scratch.sh("rm -f go done; mkfifo go done");
    let script = format!("{seen}; read word <go; {unseen}; echo >done");
    let profiler = scratch.start_recording(&format!("-F 999 -- sh -c '{script}'"));
    let agent = profiler.process.pid();
    scratch.sh(&format!("exec 3>go; kill -STOP {agent}; echo >&3; cat done; kill -CONT {agent}"));
    profiler.finish().succeeded()
}

#[test]
fn a_program_that_is_overwritten_before_it_is_opened_lends_no_name() {
    needs!(root, "gcc");
    let scratch = twins("");
    scratch.sh("touch -d 2020-01-01 alpha omega; cp -p alpha program");
    let outcome = record_late(&scratch, "true", "./program 0.3; cp -p omega program");
    outcome.assert_none(|stack| stack.contains("omega"));
    outcome.assert_share(90, |stack| stack.contains(";[program]"));
}

#[test]
fn a_known_program_keeps_its_names_if_only_its_status_changes() {
    needs!(root, "gcc");
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = twins(flags);
        for change in ["mv program old", "chmod 700 program", "rm program"] {
            scratch.sh("cp alpha program");
            let outcome =
                record_late(&scratch, "./program 0.3", &format!("./program 0.3; {change}"));
            outcome.assert_share(90, |stack| stack.contains(";main;alpha"));
        }
    }
}

#[test]
fn the_symbolizer_is_confined_and_comes_back_when_killed() {
    needs!(root, "gcc", "pgrep", "setpriv");
    let scratch = twins("");
    // Only its owner may read it, so the symbolizer cannot open it by itself.
    scratch.sh("chmod 700 omega; chown 1 omega; mkfifo go");
    // In the DaemonSet it cannot leave uid 0.
    for (wrapper, uid, victim) in
        [("", 65534, "$worker"), ("setpriv --bounding-set -setuid,-setgid", 0, "$launcher")]
    {
        let arguments = "-F 999 -o out.folded --summary summary.json";
        let command = "sh -c './alpha 0.6; read word < go; ./omega 0.6'";
        let profiler = scratch.spawn(&format!("exec {wrapper} $BIN {arguments} -- {command}"));
        let find = format!(
            "launcher=$(pgrep -P {} -x fp-launcher); worker=$(pgrep -P $launcher -x fp-symbolizer)",
            profiler.process.pid()
        );
        let status = || scratch.sh(&format!("({find} && cat /proc/$worker/status) || true"));
        wait_until("the symbolizer has its filter", || status().contains("Seccomp:\t2"));
        for line in [&format!("Uid:\t{uid}\t"), "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"] {
            assert!(status().contains(line), "{line}");
        }
        scratch.sh(&format!("{find}; kill -KILL {victim}; echo > go"));
        let outcome = profiler.finish().succeeded();
        outcome.assert_share(45, |stack| stack.ends_with(";main;omega;inlined_[i]"));
        outcome.assert_share(45, |stack| stack.ends_with(";main;alpha;inlined_[i]"));
    }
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
