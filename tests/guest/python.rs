//! Python frames of Debian's stripped 3.11, on this guest's kernel and architecture.

use std::fs;

use fp_profile_tests::wait_until;

use crate::checks::Checks;
use crate::machine::{Machine, QUICK, WHILE, is_linux_5_10};

const SCRIPT: &str = "
def spin(_):
    open('ready', 'w')
    while True: pass
def outer():
    sorted([0], key=spin)
outer()
";

#[test]
fn python_frames_are_there_or_else_one_note_says_why_not() {
    let machine = Machine::enter();
    fs::write(machine.path("a.py"), SCRIPT).unwrap();
    let python = machine.start("exec python3.11 -S a.py");
    wait_until("Python spins", || machine.path("ready").exists());
    python.let_run(0.1);
    for repair in ["", "--repair"] {
        let profiler = machine.start_recording(&format!("{QUICK} {repair} -p {}", python.pid()));
        python.let_run(WHILE);
        let outcome = profiler.interrupt();
        if is_linux_5_10() {
            outcome.assert_notes_once("cannot run the Python walker");
            outcome.assert_none(|stack| stack.contains("a.py"));
            continue;
        }
        let expected = ["<module> (a.py)", "outer (a.py)", "spin (a.py)"];
        outcome.assert_share(100, |stack| {
            stack.split(';').filter(|frame| frame.ends_with(".py)")).eq(expected)
        });
        if !repair.is_empty() {
            outcome.assert_none(|stack| stack.contains(";["));
        }
    }
}
