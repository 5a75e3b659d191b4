//! Checks that the guest is the machine that other tests take it for.

use crate::checks::Checks;
use crate::machine::Machine;

#[test]
fn the_guest_has_what_tests_rely_on() {
    let machine = Machine::enter();
    assert_eq!(machine.sh("cat /sys/devices/system/cpu/online"), "0-1\n");
    #[cfg(target_arch = "aarch64")]
    machine.sh("grep -w paca /proc/cpuinfo");
}

#[test]
fn sampling_needs_neither_tracefs_nor_hardware_counters() {
    let machine = Machine::enter();
    let mounts = machine.sh("cat /proc/mounts");
    assert!(!mounts.contains("tracefs") && !mounts.contains("debugfs"), "{mounts}");
    let sources = machine.sh("ls /sys/bus/event_source/devices");
    assert!(!sources.lines().any(|name| name == "cpu" || name.starts_with("armv")), "{sources}");
    machine.record_under("").succeeded().assert_shows("alpha");
}
