//! The way in to the guest. Every test starts with [`Machine::enter`].

use std::cell::RefCell;
use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::time::Instant;

use fp_profile_tests::{Outcome, Running, Scratch, wait_until};

/// Enough samples in little time. Reading kernel symbols takes seconds under emulation.
pub const QUICK: &str = "-F 299 --no-kernel";
/// How much CPU time, in seconds, a workload gets to show up in.
pub const WHILE: f64 = 0.4;
/// Exists once a test has changed the guest for good.
const SPENT: &str = "/run/guest-is-spent";

/// Proof that this is a guest, with a scratch folder for one test.
pub struct Machine {
    scratch: Scratch,
    undo: RefCell<Vec<String>>,
    entered: Instant,
}

impl Machine {
    /// Panics outside a guest, before the test can change anything.
    pub fn enter() -> Self {
        let options = fs::read_to_string("/proc/cmdline").unwrap_or_default();
        assert!(
            options.split(' ').any(|option| option.starts_with("fp_profile_guest=")),
            "these tests change the machine they run on: use `cargo xtask vm`"
        );
        assert!(!Path::new(SPENT).exists(), "this ran after a test that must be the last");
        Self { scratch: Scratch::default(), undo: RefCell::default(), entered: Instant::now() }
    }

    /// Enters for the one test whose changes cannot be undone. Any test after it fails.
    pub fn enter_last() -> Self {
        let machine = Self::enter();
        fs::write(SPENT, "").unwrap();
        machine
    }

    /// Runs `script` now, and `undo` when the test ends, however it ends.
    #[track_caller]
    pub fn change(&self, script: &str, undo: &str) {
        self.sh(script);
        self.afterwards(undo);
    }

    pub fn afterwards(&self, undo: &str) {
        self.undo.borrow_mut().push(undo.into());
    }

    /// Sets a `kernel.*` sysctl until the test ends.
    pub fn set(&self, name: &str, value: u32) {
        let path = format!("/proc/sys/kernel/{name}");
        let old = fs::read_to_string(&path).unwrap();
        let write = |value: &str| until_accepted(&format!("echo {value} >{path}"));
        self.change(&write(&value.to_string()), &write(old.trim()));
    }

    /// Runs a script in the background, until the result is dropped.
    pub fn start(&self, script: &str) -> Running {
        Running::start(self.command("sh").args(["-ec", script]))
    }

    /// Starts the workload `alpha` or `beta`, and returns once it is spinning.
    pub fn spin(&self, name: &str) -> Running {
        self.spin_after(":", name)
    }

    /// `prepare` runs first, in the same process.
    pub fn spin_after(&self, prepare: &str, name: &str) -> Running {
        let process = self.start(&format!("{prepare}; exec /workloads/{name} 600"));
        let comm = format!("/proc/{}/comm", process.pid());
        wait_until("it has started", || fs::read_to_string(&comm).unwrap().trim() == name);
        process.let_run(0.05);
        process
    }

    /// Records a short run of `alpha`, through the command `wrapper`.
    pub fn record_under(&self, wrapper: &str) -> Outcome {
        self.run(&format!("UNDER='{wrapper}'; profile {QUICK} -- /workloads/alpha {WHILE}"))
    }

    pub fn doctor_under(&self, wrapper: &str) -> Outcome {
        self.run(&format!("{wrapper} $BIN doctor"))
    }
}

/// The stack depth cannot change until the kernel has freed the last run's programs, which it does
/// in the background.
pub fn until_accepted(command: &str) -> String {
    format!("for _ in $(seq 300); do {command} && exit; sleep 0.1; done; exit 1")
}

/// The oldest kernel, which lacks `bpf_task_pt_regs` and counts maps as locked memory.
pub fn is_linux_5_10() -> bool {
    fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().starts_with("5.10.")
}

impl Deref for Machine {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for script in self.undo.take().iter().rev() {
            let status = self.command("sh").args(["-ec", script]).status().unwrap();
            assert!(status.success() || std::thread::panicking(), "cannot undo: {script}");
        }
        print!("{} s, ", self.entered.elapsed().as_secs());
    }
}
