//! What the daemon loses is in its log, its metrics and its store.

use std::fs;

use fp_profile_tests::{Running, Scratch, needs, wait_until};

use super::{Daemon, MONITORED, configure, report};
use crate::viewer::Viewer;

#[test]
fn threads_that_are_not_followed_are_noted_everywhere() {
    const NOTE: &str = "new threads or processes may be missing";
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    scratch.build("crowd");
    let crowd = Running::start(scratch.command("./crowd").arg("16500"));
    configure(&scratch, &[&crowd], MONITORED);
    let daemon = Daemon::start(&scratch);
    let windows_with_note = || daemon.metric("notes_total{code=\"threads_unfollowed\"}");
    daemon.wait_for_windows(2);
    assert_eq!(windows_with_note(), 0.0);
    scratch.sh("touch go");
    daemon.wait_for(NOTE);
    let threads = || fs::read_dir(format!("/proc/{}/task", crowd.pid())).unwrap().count();
    wait_until("all threads have started", || threads() > 16_500);
    daemon.wait_for_windows(2);
    assert!(windows_with_note() >= 1.0);
    daemon.stop();

    let of_store = report(&scratch, "-o all.pb.gz").succeeded();
    let notes = of_store.summary["notes"].as_array().unwrap().iter();
    let note = notes.map(|it| it.as_str().unwrap()).find(|it| it.contains(NOTE)).unwrap();
    assert!(note.starts_with("for ") && note.ends_with("use `cgroups` or `units`"), "{note}");
    assert!(note.contains(&format!(": {} {NOTE}", 16_500 - 16_384)), "{note}");
    assert!(of_store.stderr.contains(note), "{of_store}");
    assert!(scratch.run("$BIN report all.pb.gz -o out.folded").stderr.contains(NOTE));
    for source in ["--store store", "all.pb.gz"] {
        let viewer = Viewer::start(&scratch, "", source);
        let url = viewer.url.replace("/?", "/api/profile?");
        assert!(scratch.sh(&format!("curl -sf --noproxy '*' '{url}'")).contains(NOTE), "{source}");
    }
}

#[test]
fn a_kernel_without_repair_gets_one_note_and_no_advice_to_use_it() {
    const NOTE: &str = "this kernel cannot run";
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    let old_kernel = scratch.fault("-DNO_BPF_LOOP");
    let chain = Running::start(scratch.command("./chain").arg("600"));
    configure(&scratch, &[&chain], MONITORED);
    let daemon = Daemon::spawn(&scratch, old_kernel);
    daemon.wait_for(NOTE);
    daemon.wait_for_windows(3);
    assert_eq!(daemon.log().matches(NOTE).count(), 1, "{}", daemon.log());
    daemon.stop();

    let pid = chain.pid();
    for command in [
        format!("{old_kernel}; $BIN -p {pid} -d 0.3 -o one.pb.gz"),
        format!("{old_kernel}; $BIN top -p {pid} -d 0.3"),
        "$BIN report one.pb.gz".into(),
        "$BIN report --store store".into(),
    ] {
        let outcome = scratch.run(&command);
        let said = outcome.stdout + &outcome.stderr;
        assert!(said.contains(NOTE) && said.matches("repair").count() == 1, "{command}: {said}");
    }
    let viewer = Viewer::start(&scratch, "", "one.pb.gz");
    let url = viewer.url.replace("/?", "/api/profile?");
    let sums = scratch.sh(&format!("curl -sf --noproxy '*' '{url}'"));
    assert!(sums.contains(r#""repairable":false"#), "{sums}");
}
