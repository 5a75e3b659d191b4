//! Twenty minutes of processes, binaries and code that come and go, in every runtime, with and without wall time.

use fp_profile_tests::{Running, Scratch, needs};

use super::{Daemon, configure, report};
use crate::runtimes::node::node;

/// `$0` is Node. The arguments are the pids of a Node and a JVM that stay, and run now and then.
const CHURN: &str = "while :; do for program in ./shares \"$0 $W/shares.js\" 'java com.example.Shares'; do
    for n in 1 2 3 4 5 6 7 8; do cp shapes p$n; ./p$n inlined 0.02; rm p$n; sleep 0.1; done
    python3.11 -S -c 'import os; exec(f\"def f{os.getpid()}(): sum(range(2000000))\\nf{os.getpid()}()\")'
    timeout 0.3 $program
    kill -CONT $@; sleep 0.1; kill -STOP $@; sleep 1
done; done >/dev/null";
/// The peaks that are compared are 15 minutes apart, so a leak of 1 MB a minute is twice this.
const MAX_GROWTH_KIB: u64 = 7 << 10;

/// The heap in KiB, the descriptors and the bytes of maps.
fn usage(daemon: &Daemon<'_>) -> Vec<u64> {
    let agent = daemon.process.pid();
    let script = format!(
        "pids=\"{agent} $(pgrep -P {agent}) $(pgrep -P $(pgrep -P {agent}))\"
         for pid in $pids; do cat /proc/$pid/status; done | awk '/^RssAnon/ {{ n += $2 }} END {{ print n }}'
         for pid in $pids; do ls /proc/$pid/fd; done | wc -l
         cat /proc/{agent}/fdinfo/* | awk '/^memlock/ {{ n += $2 }} END {{ print n }}'"
    );
    daemon.scratch.sh(&script).lines().map(|line| line.parse().unwrap()).collect()
}

/// The peaks of each daemon's usage, over that many windows of a second.
fn peaks(daemons: &[Daemon<'_>; 2], windows: usize) -> [[u64; 3]; 2] {
    let mut peaks = [[0; 3]; 2];
    for _ in 0..windows / 10 {
        daemons[0].wait_for_windows(10);
        for (peak, now) in peaks.as_flattened_mut().iter_mut().zip(daemons.iter().flat_map(usage)) {
            *peak = now.max(*peak);
        }
    }
    peaks
}

#[test]
#[ignore = "takes twenty minutes"]
fn memory_descriptors_and_maps_stay_flat() {
    needs!(root, "gcc", "python3.11", "go", "javac");
    let Some(node) = node() else { return };
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -pthread $W/shapes.c -o shapes; javac --release 11 -d . $W/Shares.java
        GOCACHE=$PWD/cache CGO_ENABLED=0 go build $W/shares.go");
    let start =
        |script: &str| Running::start(scratch.command("sh").args(["-c", script]).arg(&node));
    let staying = ["$0 $W/shares.js", "java com.example.Shares"]
        .map(|it| start(&format!("exec {it} >/dev/null")));
    let churn = start(&format!("set {} {}; {CHURN}", staying[0].pid(), staying[1].pid()));
    let other = scratch.sibling();
    let daemons = [(&scratch, true), (&other, false)].map(|(scratch, wall)| {
        let settings = format!("frequency = 199\nwindow = '1s'\nrepair = true\nwall = {wall}");
        configure(scratch, &[&churn, &staying[0], &staying[1]], &settings);
        Daemon::start(scratch)
    });
    let minutes = std::env::var("FP_PROFILE_SOAK_MINUTES").map_or(20, |it| it.parse().unwrap());
    let quarters = [(); 4].map(|()| peaks(&daemons, 15 * minutes));
    println!(
        "heap in KiB, descriptors and bytes of maps in each quarter, with and without wall time: {quarters:?}"
    );
    let [stored, _] = daemons.map(Daemon::stop);
    for (early, late) in quarters[0].into_iter().zip(quarters[3]) {
        // A heap whose caches never expire grows by nearly a quarter.
        assert!(
            early.iter().zip(late).all(|(early, late)| late <= early + early / 6),
            "{quarters:?}"
        );
        assert!(late[0] <= early[0] + MAX_GROWTH_KIB, "{quarters:?}");
    }
    let outcome = report(&scratch, "--wall").succeeded();
    assert_eq!((outcome.samples(), &outcome.summary["lost"]), (stored, &0.into()));
    let running = report(&scratch, "").succeeded();
    for frame in
        [";inlined", "<module>", "main.leaf", "work (shares.js)", "com.example.Shares.work"]
    {
        running.assert_share(1, |stack| stack.contains(frame));
    }
}
