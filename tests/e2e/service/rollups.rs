//! The sums of windows: roll-ups, which a long report reads in their place, and merged windows, which
//! replace them in a full store.

use std::time::Duration;

use fp_profile_tests::{Running, Scratch, is_full_run, needs};

use super::{Daemon, QUICK, configure, report, spin};

/// Leaves 800 windows of a second, up to now. The 300th has another frequency than the rest.
/// Each has a note, as its kernel could not run repair.
fn make_long_store(scratch: &Scratch, targets: &[&Running]) {
    for (settings, kept) in [("frequency = 99\nwindow = '200ms'", "slow"), (QUICK, "usual")] {
        configure(scratch, targets, &format!("{settings}\nrepair = true"));
        let daemon = Daemon::spawn(scratch, scratch.fault("-DNO_BPF_LOOP"));
        daemon.wait_for_windows(3);
        daemon.stop();
        scratch.sh(&format!("mv store/windows {kept}; mkdir store/windows"));
    }
    let script = r#"usual=(usual/*) slow=(slow/*)
        for n in $(seq 800); do
            TZ=UTC printf -v name '%010d-%(%Y%m%dT%H%M%S)T.000Z-1000ms.pb.gz' $n $((EPOCHSECONDS - 801 + n))
            if ((n == 300)); then from=${slow[1]}; else from=${usual[n % 3]}; fi
            ln "$from" store/windows/$name
        done"#;
    std::fs::write(scratch.path("lengthen.sh"), script).unwrap();
    scratch.sh("bash lengthen.sh");
}

/// Returns once the daemon has made all roll-ups and the room that it needs.
fn run_daemon(scratch: &Scratch) {
    let daemon = Daemon::start(scratch);
    daemon.wait_for("upkeep is done");
    daemon.stop();
}

#[test]
fn a_report_is_the_same_with_and_without_roll_ups() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let (alpha, beta) = (spin(&scratch, "alpha"), spin(&scratch, "beta"));
    make_long_store(&scratch, &[&alpha, &beta]);
    run_daemon(&scratch);
    scratch.sh("cd store/rollups; ls *0001..0000000128-* *0257..0000000299-* *0301..0000000384-*");

    let since = scratch.sh("date -Is -d '700 seconds ago'");
    let filters =
        [String::new(), format!("--pid {}", beta.pid()), format!("--since {}", since.trim())];
    let answers = || {
        filters.each_ref().map(|filter| {
            let mut summary = report(&scratch, filter).succeeded().summary;
            // That of the report itself.
            summary["overhead"].take();
            (summary, scratch.sh("sort out.folded"))
        })
    };
    let with = answers();
    assert!(with[0].0["notes"].to_string().contains("cannot run `repair`"), "{}", with[0].0);
    scratch.sh("mv store/rollups .");
    assert_eq!(answers(), with);
    scratch.sh("cp -r rollups store; truncate -s 40 store/rollups/*");
    assert_eq!(answers(), with);

    // They are read in place of their windows, as long as all of those are there.
    scratch.sh(
        "cp rollups/* store/rollups; cd store/windows; w=$(echo 0000000600-*); rm $w; echo >$w",
    );
    assert_eq!(answers(), with);
    scratch.sh("rm store/windows/0000000601-*");
    let notes = report(&scratch, "").succeeded().summary["notes"].to_string();
    assert!(notes.contains("1 unreadable window"), "{notes}");

    configure(&scratch, &[&alpha], &format!("{QUICK}\nretention = '700s'"));
    run_daemon(&scratch);
    scratch.sh("cd store/rollups; ls *0602..*; ! ls *0513..0000000640-* && ! ls *00001..*");
}

#[test]
fn a_full_store_is_merged_through_kills_and_says_so() {
    needs!(root, "gcc", "curl");
    let scratch = Scratch::default();
    let (alpha, beta) = (spin(&scratch, "alpha"), spin(&scratch, "beta"));
    make_long_store(&scratch, &[&alpha, &beta]);
    drop(alpha);
    let alpha_alone = || {
        let outcome = report(&scratch, "--comm alpha").succeeded();
        (outcome.summary["verdicts"].clone(), outcome.summary["notes"].to_string())
    };
    let until = scratch.sh("date -Is -d '100 seconds ago'");
    let timeline = || scratch.sh(&format!("$BIN report --store store --timeline --until {until}"));
    let ((verdicts, _), steps) = (alpha_alone(), timeline());

    let monitored = format!("{QUICK}\nlisten = '127.0.0.1:0'");
    configure(&scratch, &[&beta], &format!("{monitored}\nmax_store_size = '200KiB'"));
    let mut moments = fastrand::Rng::with_seed(6);
    for _ in 0..if is_full_run() { 40 } else { 4 } {
        let daemon = Daemon::spawn(&scratch, ":");
        daemon.wait_for("listening on");
        // The moment is the input: while a sum is made or written, or its windows are removed.
        std::thread::sleep(Duration::from_millis(moments.u64(..150)));
        drop(daemon);
        assert_eq!(alpha_alone().0, verdicts);
    }
    run_daemon(&scratch);
    let (after, notes) = alpha_alone();
    assert_eq!((after, timeline()), (verdicts, steps));
    assert!(notes.contains("the resolution is "), "{notes}");
    scratch.sh("[ $(du -ck store/*/* | tail -1 | cut -f1) -le 200 ]");

    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(1);
    assert!(daemon.metric("store_history_seconds") >= 800.0);
    assert!(
        daemon.metric("store_full_resolution_seconds")
            < daemon.metric("store_history_seconds") - 700.0
    );
    assert_eq!(daemon.metric("store_deleted_windows_total"), 0.0);
    configure(&scratch, &[&beta], &format!("{monitored}\nmax_store_size = '16KiB'"));
    daemon.reload();
    daemon.wait_for("old windows are merged");
    daemon.wait_for("is deleted before `retention`");
    daemon.wait_for_windows(1);
    assert!(daemon.metric("store_merged_windows_total") > 0.0);
    assert!(daemon.metric("store_deleted_windows_total") > 0.0);
}
