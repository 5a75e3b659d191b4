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

/// Builds that differ in nothing that `stat` shows, as with a fixed timestamp, which `cp -p` keeps.
fn lookalikes(flags: &str) -> Scratch {
    let scratch = twins(flags);
    scratch.sh("touch -d 2020-01-01 alpha omega; test $(wc -c <alpha) = $(wc -c <omega)");
    scratch
}

/// Makes both builds too large to be hashed whole.
const ENLARGE: &str = "truncate -s 2M alpha omega; touch -d 2020-01-01 alpha omega";

#[test]
fn a_program_that_is_overwritten_with_the_same_size_and_time_gets_its_own_names() {
    needs!(root, "gcc");
    for (id, prepare) in [("sha1", "true"), ("none", "true"), ("none", ENLARGE)] {
        let scratch = lookalikes(&format!("-Wl,--build-id={id}"));
        scratch.sh(prepare);
        let script = "cp -p alpha program; ./program 1.5; cp -p omega program; ./program 0.5";
        let outcome = scratch.record(&format!("-F 999 --processes -- sh -c '{script}'"));
        outcome.assert_none(|it| it.contains("./program_1.5") && it.contains(";omega"));
        outcome.assert_none(|it| it.contains("./program_0.5") && it.contains(";alpha"));
        outcome.assert_share(20, |it| it.contains("./program_0.5") && it.contains(";main;omega"));
    }
}

/// Without these capabilities, a library can only be opened by its path.
const BY_PATH: &str = "setpriv --bounding-set=-sys_admin,-checkpoint_restore";

/// Records `script`. The agent is stopped from its `pause` to its `resume`, and so learns late of
/// what happens in between.
fn record_late(scratch: &Scratch, wrapper: &str, script: &str) -> Outcome {
    scratch.sh("mkfifo go done; echo 'read word <go' >pause; echo 'echo >done' >resume");
    std::fs::write(scratch.path("script"), script).unwrap();
    let profiler = scratch
        .spawn(&format!("UNDER='{wrapper}'; profile -v -F 999 -- sh script"))
        .once_sampling();
    let agent = profiler.process.pid();
    scratch.sh(&format!("exec 3>go; kill -STOP {agent}; echo >&3; cat done; kill -CONT {agent}"));
    profiler.finish().succeeded()
}

#[test]
fn a_program_that_is_overwritten_before_it_is_opened_lends_no_name() {
    needs!(root, "gcc");
    let scratch = lookalikes("");
    scratch.sh("cp -p alpha program");
    let outcome =
        record_late(&scratch, "", ". ./pause; ./program 0.3; cp -p omega program; . ./resume");
    outcome.assert_none(|stack| stack.contains("omega"));
    outcome.assert_share(90, |stack| stack.contains(";[program]"));
}

#[test]
fn a_known_program_lends_no_name_to_a_build_that_came_and_went_unseen() {
    needs!(root, "gcc");
    for (id, then) in [("none", "rm program"), ("sha1", "cp -p alpha program")] {
        let scratch = lookalikes(&format!("-Wl,--build-id={id}"));
        scratch.sh("cp -p alpha program");
        let unseen = format!("cp -p omega program; ./program 0.6; {then}");
        let outcome =
            record_late(&scratch, "", &format!("./program 0.3; . ./pause; {unseen}; . ./resume"));
        outcome.assert_share(60, |stack| stack.contains(";[program]"));
    }
}

#[test]
fn a_plugin_that_is_loaded_again_at_its_address_lends_no_name_to_the_one_before() {
    needs!(root, "gcc", "setpriv");
    for (wrapper, overwrite, then) in [
        ("", "cp", "true"),
        ("", "cp -p", "true"),
        ("", "cp -p", "rm plugin"),
        ("", "rm plugin; cp -p", "true"),
        (BY_PATH, "cp", "chmod 700 plugin"),
        (BY_PATH, "cp -p", "chmod 700 plugin"),
        (BY_PATH, "rm plugin; cp -p", "chmod 700 plugin"),
    ] {
        let scratch = lookalikes("-shared -fPIC");
        scratch.build("lifetimes");
        scratch.sh("cp -p alpha plugin");
        let script = format!(
            ". ./pause; ./lifetimes reload '{overwrite} omega plugin' '{then}; . ./resume'"
        );
        let outcome = record_late(&scratch, wrapper, &script);
        outcome.assert_none(|stack| stack.contains(";call;omega"));
        outcome.assert_share(55, |stack| stack.contains(";main;omega"));
    }
}

#[test]
fn a_plugin_that_is_overwritten_while_it_is_loaded_lends_no_name() {
    needs!(root, "gcc", "setpriv");
    for wrapper in ["", BY_PATH] {
        let scratch = lookalikes("-shared -fPIC");
        scratch.build("lifetimes");
        scratch.sh("cp -p alpha plugin");
        let script = ". ./pause; ./lifetimes loaded 'cp -p omega plugin; . ./resume'";
        let outcome = record_late(&scratch, wrapper, script);
        outcome.assert_none(|stack| stack.contains("omega"));
        outcome.assert_share(40, |stack| stack.ends_with(";[plugin]"));
    }
}

#[test]
fn a_program_without_a_build_id_keeps_its_names_if_only_its_status_changes() {
    needs!(root, "gcc");
    let scratch = twins("-Wl,--build-id=none");
    for prepare in ["true", ENLARGE] {
        scratch.sh(prepare);
        for change in ["mv program old", "chmod 700 program", "touch program", "rm program"] {
            let script = format!("cp alpha program; ./program 0.2; {change}");
            let outcome = scratch.record(&format!("-F 999 -- sh -c '{script}'"));
            outcome.assert_share(90, |stack| stack.contains(";main;alpha"));
        }
    }
}

#[test]
fn a_program_that_is_overwritten_before_its_samples_are_named_lends_no_name() {
    needs!(root, "gcc");
    for prepare in ["true", ENLARGE] {
        let scratch = lookalikes("-Wl,--build-id=none");
        scratch.sh(&format!("{prepare}; cp -p alpha program"));
        let outcome = scratch.record("-F 999 -- sh -c './program 0.2; cp -p omega program'");
        outcome.assert_none(|stack| stack.contains("omega"));
        outcome.assert_share(90, |it| it.contains(";[program]") || it.contains(";main;alpha"));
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
