//! Unwind tables that are loaded on demand, and the copies of stacks that make up for a missing rule.

use std::fs;

use fp_profile_tests::{Outcome, Running, Scratch, needs, wait_until};
use rustix::process::Signal;

const WHOLE: &str = ";main;caller;bridge;callee";
const CLOBBER: &str = "-fomit-frame-pointer -DCLOBBER";

fn table_bytes(outcome: &Outcome) -> u64 {
    outcome.summary["overhead"]["repair_table_bytes"].as_u64().unwrap()
}

#[test]
fn the_first_stacks_of_a_process_are_whole_with_or_without_room_for_tables() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain(CLOBBER);
    for room in ["", "--table-bytes 1"] {
        let script = "sh -c 'for _ in $(seq 40); do ./chain 0.005; done'";
        let outcome = scratch.record(&format!("--repair -F 999 --no-inline {room} -- {script}"));
        assert!(outcome.count(|stack| stack.ends_with(WHOLE)) > 100, "{outcome}");
        outcome.assert_none(|stack| stack.ends_with(";callee") && !stack.ends_with(WHOLE));
        assert_eq!(table_bytes(&outcome) > 0, room.is_empty());
    }
}

#[test]
fn a_copy_crosses_untouched_pages_and_a_deeper_stack_gets_whole_tables() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let is_whole = |stack: &str| stack.ends_with(";main;wide;leaf");
    let record = |kibibytes: u32, room: &str| {
        scratch.sh(&format!(
            "gcc -O2 -fomit-frame-pointer -fno-stack-clash-protection -DFRAME_KIB={kibibytes} $W/wide_frames.c -o wide"
        ));
        let outcome = scratch.record(&format!("-v --repair -F 999 {room} -- ./wide 1"));
        outcome.assert_none(|it| {
            it.ends_with(";leaf") && !is_whole(it) && !it.starts_with("wide;[unverified];")
        });
        outcome
    };
    // Without room, every stack is the agent's.
    record(100, "--table-bytes 1").assert_share(97, is_whole);
    let deep = record(1000, "");
    deep.assert_share(80, is_whole);
    assert!(deep.stderr.contains("KiB of unwind table"), "{deep}");
    // The C library's table is too large for this, and the three others fit.
    let cramped = record(1000, "--table-bytes 150000");
    assert!(cramped.stderr.contains("libc.so.6 may not be repaired in full"), "{cramped}");
    assert_eq!(cramped.stderr.matches("evicting all rules").count(), 1, "{cramped}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_with_more_rules_than_a_chunk_holds_is_repaired() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    // Each instruction is a byte long, and has a rule of its own.
    let pushes =
        "push %rbp; .cfi_adjust_cfa_offset 8; pop %rbp; .cfi_adjust_cfa_offset -8\n".repeat(5000);
    let dense = format!(
        ".globl dense; .type dense,@function; dense: .cfi_startproc\n{pushes}ret; .cfi_endproc; .size dense,.-dense\n"
    );
    let main = "#include \"spin.h\"\nvoid dense(void); int main(void) { FOR_CPU_SECONDS(0.5) for (int i = 0; i < 99; i++) dense(); }";
    fs::write(scratch.path("dense.s"), dense).unwrap();
    fs::write(scratch.path("main.c"), main).unwrap();
    scratch.sh("gcc -O2 -I $W -z noexecstack main.c dense.s -o dense");
    let outcome = scratch.record("-v --repair -F 999 -- ./dense");
    assert!(outcome.stderr.contains("/dense: "), "no whole table was built\n{outcome}");
    outcome.assert_share(90, |stack| stack.ends_with(";main;dense"));
    outcome.assert_none(|stack| stack.ends_with(";dense") && !stack.ends_with(";main;dense"));
}

#[test]
fn a_handler_on_a_stack_of_its_own_is_whole_after_a_few_samples() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -fomit-frame-pointer $W/other_stack.c -o other_stack");
    let process = Running::start(scratch.command("./other_stack").arg("0.6"));
    wait_until("it waits for its signal", || scratch.path("ready").exists());
    let profiler = scratch.start_recording(&format!("--repair -p {}", process.pid()));
    process.signal(Signal::USR1);
    profiler
        .finish()
        .succeeded()
        .assert_share(75, |stack| stack.contains(";main;") && stack.contains(";handler"));
}

#[test]
fn copies_that_come_faster_than_they_are_read_end_soon() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -fomit-frame-pointer -fstack-clash-protection -DFRAME_KIB=100 $W/wide_frames.c -o wide");
    let outcome = scratch.record("--repair --no-inline -F 20000 -- ./wide 1");
    outcome.assert_share(80, |stack| stack.ends_with(";main;wide;leaf"));
    assert!(
        outcome.summary["overhead"]["peak_rss_bytes"].as_u64().unwrap() < 500_000_000,
        "{outcome}"
    );
}
