//! Java frames, from HotSpot's code cache.

use std::path::{Path, PathBuf};
use std::process::Command;

use fp_profile_tests::{Outcome, Scratch, needs, other_versions};

use super::{
    assert_is_found, assert_known_shares, assert_no_stale_name, assert_whole_and_named, attach,
    line_of, plain, start,
};

fn is_whole(stack: &str) -> bool {
    !stack.contains(";[unverified]") && !stack.contains(" missing]")
}

/// Records one case of `Unusual.java`.
fn unusual(java: &Path, options: &str, case: &str) -> Outcome {
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Unusual.java");
    let process = start(&scratch, &format!("'{}' {options} Unusual {case}", java.display()));
    attach(&scratch, &process, "", 0.5)
}

fn check_stubs(java: &Path) {
    let outcome = unusual(java, "", "stubs");
    let is_copy = |stack: &str| stack.contains("_disjoint_arraycopy");
    outcome.assert_share(5, is_copy);
    outcome.assert_none(|stack| stack.contains("StubRoutines"));
    // No scope says which method calls the stub.
    outcome.assert_none(|it| is_copy(it) && is_whole(it) && !it.contains("Unusual.save"));
    assert!(outcome.summary["verdicts"]["skipped"].as_u64() > Some(0), "{outcome}");
}

/// In `case`, `method` often has more on the stack than its frame. Only `path` leads to it.
fn check_pushes(java: &Path, options: &str, case: &str, path: &str) {
    let outcome = unusual(java, options, case);
    let method = path.rsplit(';').next().unwrap();
    let in_method = outcome.count(|it| it.contains(method));
    // The samples before the agent has told the kernel the size are unverified.
    let is_unverified = |stack: &str| stack.contains(";[unverified]");
    let unverified = outcome.count(|it| it.contains(method) && is_unverified(it));
    assert!(
        in_method > 100 && 20 * unverified < in_method,
        "{unverified} of {in_method}\n{outcome}"
    );
    outcome.assert_none(|it| it.contains(method) && is_whole(it) && !plain(it).contains(path));
    outcome.assert_none(|it| it.contains(method) && it.contains("Unusual.earlier"));
}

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
        let has = |stack: &str| {
            !stack.contains(";[unverified]") && plain(stack).split(';').any(|it| it == frame)
        };
        assert!(outcome.count(has) > 0, "{frame}\n{outcome}");
        outcome.assert_none(|it| has(it) && !plain(it).contains(path));
    }
    // The interpreter really calls `count`, so only an inlined one is held against `hash`.
    let in_hash = outcome.count(|stack| plain(stack).contains(";Calls.hash"));
    let in_count = outcome.count(|stack| stack.ends_with(";Calls.count_[i]"));
    assert!(in_hash > 0 && 2 * in_count <= in_hash, "{outcome}");
    // A frame that was skipped or repeated would change the depth.
    let is_in_lambda = |it: &str| is_whole(it) && it.contains("Calls.lambda$small");
    let is_innermost = |it: &str| is_whole(it) && it.matches("Calls.down").count() == 5;
    assert!(outcome.count(is_innermost) > 0, "{outcome}");
    outcome.assert_none(|it| is_in_lambda(it) && !is_innermost(it));
    outcome.assert_none(|it| it.matches("Calls.down").count() > 5);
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
fn a_stub_has_its_own_name_and_no_false_caller() {
    needs!(root, "javac");
    check_stubs(Path::new("java"));
}

#[test]
fn a_type_check_that_pushes_registers_keeps_its_callers() {
    needs!(root, "javac");
    let path = "Unusual.main;Unusual.sorted;java.util.TreeSet.<init>;java.util.TreeSet.addAll";
    let path = format!(
        "{path};java.util.AbstractCollection.addAll;java.util.TreeSet.add;java.util.TreeMap.put"
    );
    check_pushes(Path::new("java"), "", "sorted", &path);
}

#[test]
fn names_outside_the_basic_plane_stay_apart() {
    needs!(root, "javac");
    let outcome = unusual(Path::new("java"), "-Xint", "names");
    for name in ["𠮷", "𡈽"] {
        outcome.assert_share(25, |stack| stack.contains(&format!(";Unusual.{name};Unusual.spin")));
    }
}

#[test]
fn a_line_that_kotlin_has_inlined_is_its_own_or_none() {
    needs!(root, "javac");
    // A constant with only the attribute's name is what is left of a map that the JVM has dropped.
    let dropped = r#"s/"SMAP.*"/"SourceDebugExtension"/"#;
    for (edit, frame) in [("", "Inliner.handle (Util.kt:21)"), (dropped, "Inliner.handle")] {
        let scratch = Scratch::default();
        scratch.sh(&format!(
            "sed '{edit}' $W/Inliner.java > Inliner.java; javac --release 11 Inliner.java
             LC_ALL=C sed -i s/Inliner.java/MainClass.kt/ Inliner.class"
        ));
        let process = start(&scratch, "java -Xint Inliner");
        attach(&scratch, &process, "--lines", 0.2).assert_share(80, |stack| stack.ends_with(frame));
    }
}

#[test]
fn jni_small_calls_and_waits_have_their_callers() {
    needs!(root, "javac", "gcc");
    check_calls(Path::new("java"), "");
}

#[test]
fn a_jvm_with_other_tables_is_refused_and_only_loses_its_own_names() {
    needs!(root, "javac", "gdb");
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Shares.java");
    let [odd, sound] = [(); 2].map(|()| start(&scratch, "java com.example.Shares"));
    // The JVM itself reads none of these. The first gives each member its name for a type.
    let changes = [
        ("gHotSpotVMStructEntryTypeStringOffset", 8, "that needs OpenJDK's own structures"),
        ("gHotSpotVMStructEntryArrayStride", 0, "that needs JDK 11 to 25"),
    ];
    for (variable, value, note) in changes {
        let change = format!("set *(long *)&{variable} = {value}");
        scratch.sh(&format!("gdb -q -batch -nx -readnever -p {} -ex '{change}'", odd.pid()));
        let outcome = attach(&scratch, &odd, &format!("-p {} --processes", sound.pid()), 0.3);
        let named_in = |pid: String| {
            outcome.count(|it| {
                it.contains(&format!("(pid {pid})")) && it.contains(";com.example.Shares.work")
            })
        };
        assert!(named_in(odd.pid()) == 0 && named_in(sound.pid()) > 0, "{outcome}");
        assert_eq!(outcome.stderr.matches("whose frames cannot be read").count(), 1, "{outcome}");
        assert!(outcome.summary["notes"].to_string().contains(note), "{outcome}");
    }
}

#[test]
#[ignore = "a full run has the other versions"]
fn a_virtual_thread_that_has_yielded_leads_to_its_carrier() {
    needs!(root, "javac");
    let has_virtual_threads = |java: &PathBuf| {
        let mut javap = Command::new(java.with_file_name("javap"));
        javap.arg("java.lang.VirtualThread").output().unwrap().status.success()
    };
    let versions = Vec::from_iter(other_versions("java").into_iter().filter(has_virtual_threads));
    assert!(!versions.is_empty(), "no version has virtual threads");
    // With an interpreted frame among them, the JVM gives back only two frames at a time.
    let mixed = "-XX:CompileCommand=exclude,Unusual::yielding";
    for java in versions {
        for options in [mixed, "-Xint", &format!("{mixed} -XX:-UseCompressedOops")] {
            let outcome = unusual(&java, options, "virtual");
            let path =
                [";java.lang.VirtualThread.runContinuation;", ";Unusual.yielding;Unusual.descend"];
            let is_inside = |stack: &str| is_whole(stack) && stack.contains(";Unusual.descend");
            outcome.assert_share(80, is_inside);
            outcome.assert_none(|it| {
                is_inside(it) && !path.iter().all(|part| plain(it).contains(part))
            });
            outcome.assert_none(|it| it.matches("Unusual.descend").count() > 13);
        }
    }
}

#[test]
#[ignore = "a full run has the other versions"]
fn barriers_and_stubs_have_their_callers_in_each_version() {
    needs!(root, "javac");
    for java in other_versions("java") {
        check_stubs(&java);
        for collector in ["-XX:+UseG1GC", "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC"] {
            let options = format!("-Xmx256m {collector}");
            check_pushes(&java, &options, "stores", ";call_stub_[j];Unusual.main;Unusual.stores");
        }
    }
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
