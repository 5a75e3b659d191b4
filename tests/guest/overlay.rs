//! Programs on overlayfs, as in most containers.

use crate::checks::Checks;
use crate::machine::{Machine, QUICK, WHILE};

#[test]
fn a_file_that_was_copied_up_has_its_names() {
    let machine = Machine::enter();
    machine.change("insmod /overlay.ko", "rmmod overlay");
    machine.change("insmod /brd.ko rd_nr=1 rd_size=16384", "rmmod brd");
    // Only on a disk can a file be told from one on FUSE, which it would not be safe to map.
    machine.change(
        "busybox mke2fs /dev/ram0; mkdir disk; mount -t ext4 /dev/ram0 disk",
        "umount disk",
    );
    machine.change(
        "mkdir lower disk/upper disk/work merged; cp /workloads/keeps/* lower
        mount -t overlay -o lowerdir=lower,upperdir=disk/upper,workdir=disk/work none merged
        chmod u+w merged/*",
        "umount merged",
    );
    // Without these capabilities, files are found by their path.
    let by_path = "setpriv --bounding-set=-sys_admin,-checkpoint_restore";
    machine.set("perf_event_paranoid", 2);
    for wrapper in ["", by_path] {
        let outcome =
            machine.run(&format!("UNDER='{wrapper}'; profile {QUICK} -- merged/chain {WHILE}"));
        outcome.succeeded().assert_stack(";main;caller;bridge;callee", "complete");
    }
    let alpha =
        machine.start("cp /workloads/alpha lower; touch merged/alpha; exec merged/alpha 600");
    alpha.let_run(WHILE);
    let profiler = machine.start_recording(&format!("{QUICK} --pid {}", alpha.pid()));
    alpha.let_run(WHILE);
    profiler.interrupt().assert_shows("alpha");
}
