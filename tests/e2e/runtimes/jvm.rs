//! Java frames, from HotSpot's code cache.

use std::path::Path;

use fp_profile_tests::{Scratch, needs, other_versions};

use super::{
    assert_gone_code_is_noted, assert_is_found, assert_known_shares, assert_no_stale_name,
    assert_whole_and_named, attach, line_of, plain, start,
};

fn check_shares(java: &Path, options: &str) {
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Shares.java");
    let process = start(&scratch, &format!("'{}' {options} com.example.Shares", java.display()));
    let outcome = attach(&scratch, &process, "", 4.0);
    let method = |name: &str| format!("com.example.Shares.{name}");
    assert_known_shares(&outcome, &method("main"), method);
    assert_no_stale_name(&outcome, ["$New", ".inner"]);
    assert_is_found(&scratch, &outcome, "HotSpot");
    outcome
        .assert_share(10, |stack| plain(stack).ends_with("Shares.work;com.example.Shares.inlined"));
    let line = format!("Shares.alpha (Shares.java:{})", line_of("Shares.java", "work(5)"));
    attach(&scratch, &process, "--lines", 0.5).assert_share(5, |stack| stack.contains(&line));
}

fn check_calls(java: &Path, options: &str) {
    let scratch = Scratch::default();
    scratch.sh(
        "javac --release 11 -d . $W/Calls.java; include=$(dirname $(readlink -f $(which javac)))/../include
         gcc -O2 -shared -fPIC -DJNI -I$include -I$include/linux $W/addon.c -o addon.so",
    );
    let process = start(&scratch, &format!("'{}' {options} Calls", java.display()));
    let outcome = attach(&scratch, &process, "--wall", 0.5);
    assert_whole_and_named(&outcome);
    let paths = [
        ("in_library", ";Calls.main;Calls.enter;Java_Calls_enter;in_library"),
        ("Calls.back", ";Calls.main;Calls.enter;Java_Calls_enter;jni_CallStaticVoidMethod"),
        ("Calls.down", ";Calls.main;Calls.small;Calls.down"),
        ("Calls.copy", ";Calls.main;Calls.copy"),
        ("Calls.stuck", ";java.lang.Thread.run;"),
    ];
    for (frame, path) in paths {
        let has = |stack: &str| plain(stack).split(';').any(|it| it == frame);
        assert!(outcome.count(has) > 0, "{frame}\n{outcome}");
        outcome.assert_none(|it| {
            has(it) && !plain(it).contains(path) && !it.contains(";[unverified]")
        });
    }
    let in_leaf = |leaf| outcome.count(|stack| stack.ends_with(leaf));
    assert!(in_leaf(";Calls.count_[i]") <= in_leaf(";Calls.hash"), "{outcome}");
    // A frame that was skipped or repeated would change the depth.
    outcome.assert_none(|it| {
        it.contains("Calls.lambda$small")
            && !it.contains(";[unverified]")
            && it.matches("Calls.down").count() != 5
    });
    let waits = outcome.summary["waits"].as_array().unwrap();
    assert!(
        waits.iter().any(|it| it["function"] == "Calls.stuck" && it["never_ran"] == true),
        "{outcome}"
    );
}

#[test]
fn methods_keep_their_shares_and_names_while_classes_are_unloaded() {
    needs!(root, "javac");
    check_shares(Path::new("java"), "");
}

#[test]
fn a_note_says_when_code_is_gone_before_its_inlined_calls_are_read() {
    needs!(root, "javac");
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Shares.java");
    assert_gone_code_is_noted(&scratch, "java com.example.Shares");
}

#[test]
fn jni_small_calls_and_waits_have_their_callers() {
    needs!(root, "javac", "gcc");
    check_calls(Path::new("java"), "");
}

#[test]
fn a_corrupt_jvm_only_loses_its_own_names() {
    needs!(root, "javac", "gdb");
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Shares.java");
    let [corrupt, sound] = [(); 2].map(|()| start(&scratch, "java com.example.Shares"));
    // The JVM itself never reads this.
    scratch.sh(&format!(
        "gdb -q -batch -nx -p {} -ex 'set *(long *)&gHotSpotVMStructEntryArrayStride = 0'",
        corrupt.pid()
    ));
    let outcome = attach(&scratch, &corrupt, &format!("-p {} --processes", sound.pid()), 0.3);
    let named_in = |pid: String| {
        outcome.count(|it| {
            it.contains(&format!("(pid {pid})")) && it.contains(";com.example.Shares.work")
        })
    };
    assert!(named_in(corrupt.pid()) == 0 && named_in(sound.pid()) > 0, "{outcome}");
    assert_eq!(outcome.stderr.matches("whose frames cannot be read").count(), 1, "{outcome}");
}

#[test]
#[ignore = "a full run has the other versions"]
fn the_oldest_and_the_newest_version_work_in_each_tier() {
    needs!(root, "javac", "gcc");
    for java in other_versions("java") {
        for options in ["", "-XX:+UseParallelGC", "-XX:ReservedCodeCacheSize=4m"] {
            check_shares(&java, options);
        }
        for options in
            ["", "-Xint", "-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer", "-XX:-Inline"]
        {
            check_calls(&java, options);
        }
    }
}
