//! Checks that the guest is the machine that other tests take it for.

use crate::machine::Machine;

#[test]
fn the_guest_has_what_tests_rely_on() {
    let machine = Machine::enter();
    assert_eq!(machine.sh("cat /sys/devices/system/cpu/online"), "0-1");
    machine.sh("test -e /sys/devices/system/cpu/cpu1/online");
    machine.sh("test -e /sys/fs/cgroup/cgroup.controllers");
    machine.sh("! grep tracefs /proc/mounts");
    assert_eq!(machine.sh("unshare --pid --fork --mount-proc readlink /proc/self"), "1");
    machine.sh("setpriv --reuid=tester --regid=tester --clear-groups /workloads/keeps/chain 0");
    machine.sh("insmod /brd.ko; dd if=/dev/zero of=/dev/ram0 count=8; rmmod brd");
    #[cfg(target_arch = "aarch64")]
    machine.sh("grep -w paca /proc/cpuinfo");
}

mod systemd {
    use super::*;

    #[test]
    fn units_can_be_started() {
        let cgroup = Machine::enter().sh("systemd-run --pipe --unit=probe cat /proc/self/cgroup");
        assert_eq!(cgroup, "0::/system.slice/probe.service");
    }
}
