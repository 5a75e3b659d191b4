//! Kernel lockdown. It only ever tightens, so this is one test, and the last.

use crate::checks::Checks;
use crate::machine::Machine;

const SECURITY: &str = "/sys/kernel/security";

#[test]
fn integrity_mode_is_harmless_and_confidentiality_mode_is_diagnosed() {
    let machine = Machine::enter_last();
    machine.sh(&format!("mountpoint -q {SECURITY} || mount -t securityfs none {SECURITY}"));
    machine.sh(&format!("echo integrity >{SECURITY}/lockdown"));
    assert!(machine.doctor_under("").stdout.contains("ok    lockdown: integrity"));
    machine.record_under("").succeeded().assert_shows("alpha");

    machine.sh(&format!("echo confidentiality >{SECURITY}/lockdown"));
    let problem = machine.doctor_under("").problem("FAIL", "lockdown");
    assert!(problem.fix.contains("lockdown=integrity"), "{problem:?}");
    problem.assert_stopped(machine.record_under(""));

    // As in a container, where the mode cannot be read.
    machine.sh(&format!("umount {SECURITY}"));
    let inferred = machine.doctor_under("").problem("FAIL", "eBPF program");
    assert_eq!(inferred.fix, problem.fix);
    inferred.assert_stopped(machine.record_under(""));
}
