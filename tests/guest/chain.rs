//! The main job, on this guest's kernel and architecture.

use crate::machine::Machine;

#[test]
fn each_build_of_the_bridge_gets_its_verdict() {
    let machine = Machine::enter();
    let builds = [
        ("keeps", "complete"),
        ("skips", "skipped"),
        ("truncates", "truncated"),
        // Its return addresses carry pointer-authentication bits.
        #[cfg(target_arch = "aarch64")]
        ("signed", "complete"),
    ];
    for (build, verdict) in builds {
        println!("profiling the build `{build}`");
        machine.record(&format!("-- /workloads/{build}/chain 2")).assert_mostly(verdict);
    }
}
