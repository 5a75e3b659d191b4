//! The sums of 256 windows, which a long report reads in their place.

use fp_profile_tests::{Running, Scratch, needs};

use super::{Daemon, QUICK, configure, report, spin};

/// Leaves 800 windows of a second, up to now. The windows of the second block have two frequencies.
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

/// The number of the first window of each roll-up.
fn rollups(scratch: &Scratch) -> String {
    scratch.sh("echo $(ls store/rollups | cut -d- -f1 | sed 's/^0*//')").trim().into()
}

fn run_daemon(scratch: &Scratch) {
    let daemon = Daemon::start(scratch);
    daemon.wait_for_windows(5);
    daemon.stop();
}

#[test]
fn a_report_is_the_same_with_and_without_them() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let (alpha, beta) = (spin(&scratch, "alpha"), spin(&scratch, "beta"));
    make_long_store(&scratch, &[&alpha, &beta]);
    run_daemon(&scratch);
    assert_eq!(rollups(&scratch), "1 513");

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

    run_daemon(&scratch);
    assert_eq!(rollups(&scratch), "1");
    configure(&scratch, &[&alpha], &format!("{QUICK}\nretention = '700s'"));
    run_daemon(&scratch);
    assert_eq!(rollups(&scratch), "");
}
