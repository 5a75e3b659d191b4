//! `view` on a store that is still being written.

use fp_profile_tests::{Running, Scratch, is_full_run, needs, web_test};
use rustix::process::Signal;

use super::{Daemon, configure, spin};
use crate::viewer::Viewer;

#[test]
#[ignore = "takes a quarter of a minute"]
fn a_spike_is_found_by_dragging_and_compared_with_the_minute_before() {
    needs!(root, "gcc", "chromium");
    let Some(test) = web_test("store.ts") else { return };
    let scratch = Scratch::default();
    drop(spin(&scratch, "alpha"));
    let beta = spin(&scratch, "beta");
    beta.pause();
    let light = Running::start(
        scratch.command("sh").args(["-c", "while ./alpha 0.02; do sleep 0.2; done"]),
    );
    configure(&scratch, &[&light, &beta], "frequency = 199\nwindow = '500ms'");
    let daemon = Daemon::start(&scratch);
    daemon.wait_for_windows(if is_full_run() { 122 } else { 5 });
    beta.signal(Signal::CONT);
    beta.let_run(3.0);
    beta.pause();
    daemon.wait_for_windows(3);
    let viewer = Viewer::start(&scratch, "", "--store store");
    scratch.sh(&format!("{test} '{}'", viewer.url));
}
