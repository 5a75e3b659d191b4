//! Reads a guest's console, and decides whether it passed.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::host::Running;

/// Printed by `xtask/guest/run-tests`.
const MARKER: &str = "GUEST VERDICT: ";

/// Runs the emulator to its end, showing the console and saving it in `log`.
pub fn watch(mut qemu: Command, timeout: Duration, log: &Path) -> Result<()> {
    let mut qemu = Running(qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?);
    let output = BufReader::new(qemu.0.stdout.take().context("no console")?);
    let (open, closed) = mpsc::channel::<()>();
    let reader = thread::spawn(move || {
        let _open = open;
        let mut console = String::new();
        for line in output.split(b'\n').map_while(Result::ok) {
            let line = format!("{}\n", String::from_utf8_lossy(&line).trim_end());
            eprint!("  | {line}");
            console += &line;
        }
        console
    });
    let timed_out = closed.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
    drop(qemu);
    let console = reader.join().ok().context("cannot read the console")?;
    fs::write(log, &console)?;
    ensure!(!timed_out, "timed out");
    judge(&console)
}

fn judge(console: &str) -> Result<()> {
    ensure!(!console.contains("Kernel panic"), "the kernel panicked");
    let verdicts: Vec<_> =
        console.lines().filter_map(|line| Some(line.split_once(MARKER)?.1)).collect();
    match verdicts[..] {
        [] => bail!("no verdict"),
        ["pass"] if console.contains("ok. 0 passed") => bail!("no test ran"),
        ["pass"] => Ok(()),
        [_] => bail!("the tests failed"),
        _ => bail!("more than one verdict"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASS: &str = "test result: ok. 10 passed\nGUEST VERDICT: pass\n";

    #[test]
    fn only_one_clean_pass_counts() {
        judge(PASS).unwrap();
        for (console, reason) in [
            ("", "no verdict"),
            ("GUEST VERDICT: fail\n", "the tests failed"),
            (&PASS.repeat(2), "more than one verdict"),
            (&PASS.replace("10", "0"), "no test ran"),
            (&format!("{PASS}Kernel panic - not syncing\n"), "the kernel panicked"),
        ] {
            assert_eq!(judge(console).unwrap_err().to_string(), reason);
        }
    }

    #[test]
    fn a_guest_that_hangs_after_passing_times_out() {
        let mut guest = Command::new("sh");
        guest.args(["-c", "echo 'GUEST VERDICT: pass'; exec sleep 60"]);
        let verdict = watch(guest, Duration::from_millis(200), Path::new("/dev/null"));
        assert_eq!(verdict.unwrap_err().to_string(), "timed out");
    }
}
