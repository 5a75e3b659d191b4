//! Twenty minutes of processes, binaries and Python code that come and go.

use fp_profile_tests::{Running, Scratch, needs};

use super::{Daemon, configure, report};

const CHURN: &str = "while :; do
    for n in 1 2 3 4 5 6 7 8; do cp shapes p$n; ./p$n inlined 0.02; rm p$n; sleep 0.05; done
    python3.11 -S -c 'import os; exec(f\"def f{os.getpid()}(): sum(range(2000000))\\nf{os.getpid()}()\")'
done";

/// The most heap in KiB, descriptors and bytes of maps, over that many windows of a second.
fn peaks(daemon: &Daemon<'_>, windows: usize) -> [u64; 3] {
    let agent = daemon.process.pid();
    let script = format!(
        "pids=\"{agent} $(pgrep -P {agent})\"
         for pid in $pids; do cat /proc/$pid/status; done | awk '/^RssAnon/ {{ n += $2 }} END {{ print n }}'
         for pid in $pids; do ls /proc/$pid/fd; done | wc -l
         cat /proc/{agent}/fdinfo/* | awk '/^memlock/ {{ n += $2 }} END {{ print n }}'"
    );
    let mut peaks = [0; 3];
    for _ in 0..windows / 10 {
        daemon.wait_for_windows(10);
        for (peak, now) in peaks.iter_mut().zip(daemon.scratch.sh(&script).lines()) {
            *peak = now.parse::<u64>().unwrap().max(*peak);
        }
    }
    peaks
}

#[test]
#[ignore = "takes twenty minutes"]
fn memory_descriptors_and_maps_stay_flat() {
    needs!(root, "gcc", "python3.11");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -pthread $W/shapes.c -o shapes");
    let churn = Running::start(scratch.command("sh").args(["-c", CHURN]));
    configure(&scratch, &[&churn], "frequency = 199\nwindow = '1s'\nrepair = true");
    let daemon = Daemon::start(&scratch);
    let quarters = [(); 4].map(|()| peaks(&daemon, 300));
    println!("heap in KiB, descriptors and bytes of maps in each quarter: {quarters:?}");
    let stored = daemon.stop();
    for (early, late) in quarters[0].into_iter().zip(quarters[3]) {
        // A heap whose caches never expire grows by nearly a quarter.
        assert!(late <= early + early / 6, "{quarters:?}");
    }
    let outcome = report(&scratch, "").succeeded();
    assert_eq!((outcome.samples(), &outcome.summary["lost"]), (stored, &0.into()));
    outcome.assert_share(30, |stack| stack.ends_with(";inlined"));
}
