//! The way in to the guest. Every test starts with [`Machine::enter`].

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// Proof that this is a guest, with a scratch folder for one test.
pub struct Machine {
    scratch: TempDir,
}

impl Machine {
    /// Panics outside a guest, before the test can change anything.
    pub fn enter() -> Self {
        let options = fs::read_to_string("/proc/cmdline").unwrap_or_default();
        assert!(
            options.split(' ').any(|option| option.starts_with("fp_profile_guest=")),
            "these tests change the machine they run on: use `cargo xtask vm`"
        );
        Self { scratch: TempDir::new().expect("a scratch folder") }
    }

    /// Runs a shell script in the scratch folder, and returns its output. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(&self.scratch).output().expect("sh");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "`{script}`: {}\n{stderr}", output.status);
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    /// Runs `fp-profile` with `arguments`, which the shell splits.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Recording {
        self.sh(&format!("fp-profile --summary s.json -o x.folded {arguments}"));
        let summary = serde_json::from_str(&self.sh("cat s.json")).expect("a JSON summary");
        Recording { summary, folded: self.sh("cat x.folded") }
    }
}

/// The outputs of one run.
pub struct Recording {
    pub summary: Value,
    pub folded: String,
}

impl Recording {
    /// Checks that at least 95% of a fair number of samples have `verdict`.
    #[track_caller]
    pub fn assert_mostly(&self, verdict: &str) {
        let Self { summary, folded } = self;
        let samples = summary["samples"].as_u64().expect("a sample count");
        let matching = summary["verdicts"][verdict].as_u64().expect("a verdict count");
        assert!(samples >= 50, "too few samples\n{summary:#}");
        assert!(matching * 100 >= samples * 95, "under 95% {verdict}\n{summary:#}\n{folded}");
    }
}
