//! Repeats a test whose counts were disturbed by a hypervisor that took the CPUs away.
//!
//! Stolen time is left out of a thread's CPU time, while the clock event runs on and misses the
//! ticks of a long gap. So a count can be that much over CPU time, or under elapsed time. The extra
//! samples fall where a program calls on the hypervisor, as in exec, clone and exit.

use std::cell::Cell;
use std::fmt::Display;
use std::process::Command;

const MAX_REPEATS: u32 = 4;
/// Tells a repeated test how many runs came before it.
const REPEATS_VARIABLE: &str = "FP_PROFILE_REPEATS";

thread_local! {
    static HAS_PASSED_REPEAT: Cell<bool> = const { Cell::new(false) };
}

/// A reading of the kernel's counter of steal time.
pub struct Steal(f64);

/// The steal time during one run.
#[derive(Clone, Copy)]
pub struct Stolen {
    pub seconds: f64,
}

impl Steal {
    pub fn from_now() -> Self {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks: f64 = stat.split_whitespace().nth(8).unwrap().parse().unwrap();
        Self(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    pub fn so_far(&self) -> Stolen {
        Stolen { seconds: Self::from_now().0 - self.0 }
    }

    /// `tolerance` is a fraction of `cpu_seconds`.
    #[track_caller]
    pub fn assert_cpu_time(&self, sampled_seconds: f64, cpu_seconds: f64, tolerance: f64) {
        let miss = (sampled_seconds - cpu_seconds).abs() - tolerance * cpu_seconds;
        self.so_far().assert_no_miss(miss, format_args!("{sampled_seconds} s, not {cpu_seconds}"));
    }
}

impl Stolen {
    /// `miss_seconds` is how far a count is outside its bounds. If that much time was stolen, the run
    /// proves nothing, and the whole test must pass in a new one. A greater miss fails at once.
    #[track_caller]
    pub fn assert_no_miss(self, miss_seconds: f64, failure: impl Display) {
        assert!(
            miss_seconds <= 0.0 || (miss_seconds <= self.seconds && passes_repeat()),
            "{failure}"
        );
    }
}

fn passes_repeat() -> bool {
    let repeats = std::env::var(REPEATS_VARIABLE).map_or(0, |count| count.parse().unwrap());
    // The harness names each test's thread after the test.
    let thread = std::thread::current();
    if let Some(test) = thread.name().filter(|_| repeats < MAX_REPEATS && !HAS_PASSED_REPEAT.get())
    {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", test, "--include-ignored"])
            .env(REPEATS_VARIABLE, (repeats + 1).to_string())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        println!("steal time disturbed this run, so the test was repeated:{report}");
        HAS_PASSED_REPEAT.set(output.status.success() && report.contains(" 1 passed;"));
    }
    HAS_PASSED_REPEAT.get()
}
