//! Processes that a test starts.

use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Under emulation, looking often would take a whole CPU.
const POLL_INTERVAL: Duration = Duration::from_millis(if cfg!(feature = "guest") { 40 } else { 2 });

/// A child process that is killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Stops the process, and waits until it has stopped.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        wait_until("the process has stopped", || self.stat()[0] == "T");
    }

    /// Whether the process has ended, and nobody has waited for it yet.
    pub fn has_exited(&self) -> bool {
        self.stat()[0] == "Z"
    }

    pub fn cpu_seconds(&self) -> f64 {
        let ticks: f64 =
            self.stat()[11..13].iter().map(|field| field.parse::<f64>().unwrap()).sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }

    /// Waits until the process has used this much more CPU time.
    pub fn let_run(&self, cpu_seconds: f64) {
        let goal = self.cpu_seconds() + cpu_seconds;
        wait_until("the process has run", || self.cpu_seconds() >= goal);
    }

    fn stat(&self) -> Vec<String> {
        let stat = fs::read(format!("/proc/{}/stat", self.0.id())).unwrap();
        let stat = String::from_utf8_lossy(&stat);
        stat.rsplit_once(") ").unwrap().1.split(' ').map(String::from).collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have been reaped already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[track_caller]
pub fn wait_until(what: &str, holds: impl FnMut() -> bool) {
    assert!(comes_true(holds), "gave up waiting until {what}");
}

pub fn comes_true(mut holds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > Duration::from_secs(120) {
            return false;
        }
        // A long wait looks less often, as a look can be costly.
        std::thread::sleep(POLL_INTERVAL.max(began.elapsed() / 200));
    }
    true
}
