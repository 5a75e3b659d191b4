//! The main job, on this guest's kernel and architecture.

use crate::checks::Checks;
use crate::machine::{Machine, QUICK};

const WHOLE: &str = ";main;caller;bridge;callee";

#[test]
fn each_build_of_the_bridge_gets_its_verdict() {
    let machine = Machine::enter();
    let builds = [
        ("keeps", "complete", WHOLE, None),
        ("skips", "skipped", ";main;[caller missing];bridge;callee", Some("skips")),
        ("truncates", "truncated", "chain;[truncated];bridge;callee", Some("truncates")),
        // Its return addresses carry pointer-authentication bits.
        #[cfg(target_arch = "aarch64")]
        ("signed", "complete", WHOLE, None),
    ];
    for (build, verdict, stack, effect) in builds {
        let outcome = machine.record(&format!("{QUICK} -- /workloads/{build}/chain 1"));
        outcome.assert_stack(stack, verdict);
        outcome.assert_verdict(verdict, 80);
        let blamed = outcome.culprits().iter().find(|culprit| culprit["function"] == "bridge");
        assert_eq!(blamed.and_then(|culprit| culprit["effect"].as_str()), effect, "{outcome}");
    }
}

#[test]
fn every_program_loads_in_under_five_seconds() {
    let machine = Machine::enter();
    // A command needs all of the programs, and a PID namespace makes the verifier's work the longest.
    let startup = || {
        let outcome = machine.run(
            "UNDER='unshare --pid --fork --mount-proc'; profile -F 299 --repair -- /workloads/alpha 0.3",
        );
        let seconds = outcome.succeeded().summary["overhead"]["startup_s"].as_f64().unwrap();
        print!("sampling after {seconds:.2} s, ");
        seconds
    };
    // A stall of the host is not the verifier's doing, so it gets three tries.
    assert!((0..3).any(|_| startup() < 5.0));
}
