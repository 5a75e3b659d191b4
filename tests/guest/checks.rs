//! Assertions that hold however slow the emulator is.
//!
//! Under emulation a program's start-up can take a large and varying share of its samples, so
//! these look at the samples of one function, and require every one of those to be right.

use fp_profile_tests::Outcome;

/// Far fewer than a workload gets, as a descheduled emulator misses timer ticks.
pub const FEWEST_SAMPLES: u64 = 10;

pub trait Checks {
    /// The function that `ending` ends in was sampled, always with these callers and this verdict.
    fn assert_stack(&self, ending: &str, verdict: &str);
    /// The workload `alpha` or `beta` is there, with its own names and whole stacks.
    fn assert_shows(&self, name: &str);
    /// No process but these is there.
    fn assert_only(&self, names: &[&str]);
    /// Samples that have a kernel frame whose name is wanted.
    fn in_kernel(&self, is_wanted: impl Fn(&str) -> bool) -> u64;
    /// One note has `words`, in the summary and on the terminal.
    fn assert_notes_once(&self, words: &str);
    /// The cause and the fix in the row of `doctor` that starts with `mark` and `subject`.
    fn problem(&self, mark: &str, subject: &str) -> Problem;
}

impl Checks for Outcome {
    #[track_caller]
    fn assert_stack(&self, ending: &str, verdict: &str) {
        let leaf = &ending[ending.rfind(';').unwrap()..];
        self.assert_none(|stack| stack.ends_with(leaf) && !stack.ends_with(ending));
        if verdict == "complete" {
            self.assert_none(|stack| stack.ends_with(leaf) && stack.contains(";["));
        }
        let samples = self.count(|stack| stack.ends_with(ending));
        assert!(samples >= FEWEST_SAMPLES, "{samples} samples of {ending}\n{self}");
        assert!(self.summary["verdicts"][verdict].as_u64().unwrap() >= samples, "{self}");
    }

    #[track_caller]
    fn assert_shows(&self, name: &str) {
        let (process, leaf) = (format!("{name};"), format!(";in_{name}"));
        self.assert_stack(&format!(";main{leaf}"), "complete");
        self.assert_none(|stack| stack.contains(&leaf) && !stack.starts_with(&process));
    }

    #[track_caller]
    fn assert_only(&self, names: &[&str]) {
        self.assert_none(|stack| !names.contains(&stack.split(';').next().unwrap()));
    }

    fn in_kernel(&self, is_wanted: impl Fn(&str) -> bool) -> u64 {
        let is_wanted = |frame: &String| frame.strip_suffix("_[k]").is_some_and(&is_wanted);
        let stacks = self.stacks.iter().filter(|stack| stack.frames.iter().any(is_wanted));
        stacks.map(|stack| stack.samples).sum()
    }

    #[track_caller]
    fn assert_notes_once(&self, words: &str) {
        assert_eq!(self.summary["notes"].to_string().matches(words).count(), 1, "{self}");
        assert_eq!(self.stderr.matches(words).count(), 1, "{self}");
    }

    #[track_caller]
    fn problem(&self, mark: &str, subject: &str) -> Problem {
        let row = self.stdout.split_once(&format!("{mark}  {subject}: "));
        let mut lines = row.unwrap_or_else(|| panic!("{}{self}", self.stdout)).1.lines();
        assert_eq!(self.code, Some(self.stdout.contains("FAIL").into()), "{}", self.stdout);
        Problem {
            cause: lines.next().unwrap().into(),
            fix: lines.next().unwrap().trim().strip_prefix("fix: ").unwrap().into(),
        }
    }
}

#[derive(Debug)]
pub struct Problem {
    pub cause: String,
    pub fix: String,
}

impl Problem {
    /// The command that the fix prints. Tests are root, so it needs no sudo.
    #[track_caller]
    pub fn command(&self) -> String {
        let command = self.fix.split('`').find_map(|part| part.strip_prefix("sudo "));
        command.unwrap_or_else(|| panic!("no command in {self:?}")).replace(" sudo ", " ")
    }

    /// A recording failed with this very diagnosis.
    #[track_caller]
    pub fn assert_stopped(&self, recording: Outcome) {
        let failed = recording.failed(1, &[&self.cause, &self.fix]);
        assert!(!failed.stderr.contains("os error"), "{failed}");
    }
}
