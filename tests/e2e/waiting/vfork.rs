//! A parent that waits for its child's exec.

use fp_profile_tests::{Scratch, needs, wait_until};

use super::{WALKS, assert_threads, start};

#[test]
fn a_parent_in_vfork_clone_or_clone3_waits_for_its_child() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O1 $FP $W/vfork.c -o vfork -pthread");
    let mut process = start(&scratch, "./vfork");
    let children = format!("cat /proc/{}/task/*/children | wc -w", process.pid());
    wait_until("each thread has a child", || scratch.sh(&children).trim() == "3");
    let outcomes = WALKS.map(|walk| {
        scratch.record(&format!("--wall --threads {walk} -d 0.4 -p {}", process.pid()))
    });
    // The children only end if their parent lets them.
    process.0.stdin.take();
    process.0.wait().unwrap();
    for outcome in &outcomes {
        for thread in ["by_vfork", "by_clone", "by_spawn"] {
            assert_threads(outcome, outcome.waiting_in(thread, "child"), 1.0, 0.1);
        }
    }
}
