//! The note on the waits that a runtime cannot show.

use std::path::Path;
use std::process::Command;

use fp_profile_tests::{Scratch, needs, other_versions};

use super::start;

const NOT_SHOWN: &str = "so their waits are not shown";

/// The summary's lines before its first table.
fn first_lines(summary: &str) -> &str {
    summary.split_once("\n\n").map_or(summary, |(first, _)| first)
}

#[test]
fn the_first_lines_say_that_nodes_awaits_are_missing() {
    needs!(root, "node");
    let scratch = Scratch::default();
    let script = "require('fs').writeFileSync('ready', ''); setInterval(() => {}, 1e6)";
    let node = start(&scratch, &format!("node -e \"{script}\""));
    let recorded = scratch.record(&format!("--wall -p {} -d 0.3 -o wall.pb.gz", node.pid()));
    assert!(recorded.summary["notes"].to_string().contains(NOT_SHOWN), "{recorded}");
    for outcome in [
        recorded,
        scratch.run("$BIN report wall.pb.gz -o out.folded --summary summary.json").succeeded(),
    ] {
        let summary = &outcome.stderr;
        assert!(first_lines(summary).contains("awaits and callbacks of Node"), "{outcome}");
        assert_eq!(summary.matches(NOT_SHOWN).count(), 1, "{outcome}");
    }
}

fn summary_of_parked(java: &Path, argument: &str) -> String {
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Parked.java");
    let process = start(&scratch, &format!("'{}' Parked {argument}", java.display()));
    scratch.record(&format!("--wall -p {} -d 0.3", process.pid())).stderr
}

#[test]
#[ignore = "needs other versions of Java"]
fn only_a_jvm_that_uses_virtual_threads_has_the_note() {
    needs!(root, "javac");
    let mut noted = 0;
    for java in other_versions("java") {
        let without = summary_of_parked(&java, "");
        assert!(without.contains("HotSpot") && !without.contains(NOT_SHOWN), "{without}");
        let mut javap = Command::new(java.with_file_name("javap"));
        if javap.arg("java.lang.VirtualThread").output().unwrap().status.success() {
            let with = summary_of_parked(&java, "virtual");
            assert!(first_lines(&with).contains("parked virtual threads of HotSpot"), "{with}");
            noted += 1;
        }
    }
    assert!(noted > 0, "no version has virtual threads");
}
