//! One run of `fp-profile`, and what it wrote.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::process::comes_true;
use crate::steal::Stolen;
use crate::{Running, Scratch, Steal, wait_until};

/// `$FP_PROFILE_BIN`, or else a release build.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::var_os("FP_PROFILE_BIN").map(PathBuf::from).unwrap_or_else(|| {
            let arguments =
                "build --release --package fp-profile --message-format json-render-diagnostics";
            let output = Command::new(env!("CARGO")).args(arguments.split(' ')).output().unwrap();
            let mut messages =
                serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
            let built =
                messages.find_map(|message| Some(message.unwrap()["executable"].as_str()?.into()));
            built.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)))
        })
    });
    &BINARY
}

pub struct Profiler<'a> {
    scratch: &'a Scratch,
    pub process: Running,
    steal: Steal,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub summary: Value,
    pub stacks: Vec<Stack>,
    stolen: Stolen,
}

pub struct Stack {
    /// The frames from the process's name to the leaf.
    pub frames: Vec<String>,
    pub samples: u64,
}

impl Scratch {
    /// Runs a script in which `profile` records to this test's files, and `$BIN` is the binary.
    pub fn spawn(&self, script: &str) -> Profiler<'_> {
        self.spawn_with(script, [""; 0])
    }

    pub fn spawn_with(
        &self,
        script: &str,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Profiler<'_> {
        for stale in ["summary.json", "out.folded"] {
            let _ = fs::remove_file(self.path(stale));
        }
        let profile =
            r#"profile() { exec ${UNDER-} "$BIN" --summary summary.json -o out.folded "$@"; }"#;
        let mut command = self.command("bash");
        command.args(["-euc", &format!("{profile}; {script}"), "bash"]).args(arguments);
        command.stdout(File::create(self.path("stdout")).unwrap());
        command.stderr(File::create(self.path("stderr")).unwrap());
        Profiler { scratch: self, steal: Steal::from_now(), process: Running::start(&mut command) }
    }

    pub fn run(&self, script: &str) -> Outcome {
        self.spawn(script).finish()
    }

    /// A recording that must succeed.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Outcome {
        self.run(&format!("profile {arguments}")).succeeded()
    }

    /// Returns once sampling is on.
    pub fn start_recording(&self, arguments: &str) -> Profiler<'_> {
        self.spawn(&format!("profile -v {arguments}")).once_sampling()
    }
}

impl Profiler<'_> {
    /// Waits until sampling is on, which only `-v` shows.
    pub fn once_sampling(mut self) -> Self {
        wait_until("sampling has started", || {
            let has_exited = self.process.0.try_wait().unwrap().is_some();
            let stderr = self.scratch.read("stderr");
            assert!(stderr.contains("sampling started") || !has_exited, "{stderr}");
            stderr.contains("sampling started")
        });
        self
    }

    #[track_caller]
    pub fn interrupt(self) -> Outcome {
        self.process.signal(rustix::process::Signal::INT);
        self.finish().succeeded()
    }

    pub fn finish(mut self) -> Outcome {
        if !comes_true(|| self.process.0.try_wait().unwrap().is_some()) {
            let threads = self
                .scratch
                .sh(&format!("cd /proc/{}/task; cat */comm */stack || true", self.process.pid()));
            panic!("fp-profile has not ended\n{}{threads}", self.scratch.read("stderr"));
        }
        let read = |name| fs::read_to_string(self.scratch.path(name)).unwrap_or_default();
        Outcome {
            code: self.process.0.wait().unwrap().code(),
            stdout: read("stdout"),
            stderr: read("stderr"),
            summary: serde_json::from_str(&read("summary.json")).unwrap_or_default(),
            stacks: read("out.folded").lines().map(Stack::parse).collect(),
            stolen: self.steal.so_far(),
        }
    }
}

impl Stack {
    pub fn parse(line: &str) -> Self {
        let (frames, samples) = line.rsplit_once(' ').unwrap();
        Self {
            frames: frames.split(';').map(String::from).collect(),
            samples: samples.parse().unwrap(),
        }
    }

    /// The stack without the kernel's frames, which an interrupt can add to any stack.
    pub fn user(&self) -> String {
        let frames = self.frames.iter().filter(|frame| !frame.ends_with("_[k]"));
        frames.cloned().collect::<Vec<_>>().join(";")
    }
}

impl Outcome {
    /// Also checks that every sample is counted once in each output.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        let verdicts = self.summary["verdicts"].as_object().unwrap().values();
        assert_eq!(verdicts.map(|count| count.as_u64().unwrap()).sum::<u64>(), self.samples());
        assert_eq!(self.count(|_| true), self.samples());
        // A released version's summary has no states.
        if let Some(waiting) = self.summary["waiting"].as_object() {
            let states = waiting.values().chain([&self.summary["running"]]);
            assert_eq!(states.map(|count| count.as_u64().unwrap()).sum::<u64>(), self.samples());
        }
        self
    }

    /// One line on stderr has all of `words`.
    #[track_caller]
    pub fn failed(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        let errors: Vec<_> =
            self.stderr.lines().filter(|line| line.starts_with("error:")).collect();
        assert!(
            errors.len() == 1 && words.iter().all(|word| errors[0].contains(word)),
            "{}",
            self.stderr
        );
        self
    }

    pub fn samples(&self) -> u64 {
        self.summary["samples"].as_u64().unwrap()
    }

    /// `miss` is by how many samples a count is outside its bounds. The test is repeated if steal
    /// time can explain that.
    #[track_caller]
    pub fn assert_no_miss(&self, miss: f64, failure: &str) {
        let frequency = self.summary["frequency_hz"].as_f64().unwrap_or(1.0);
        self.stolen.assert_no_miss(miss / frequency, format_args!("{failure}\n{self}"));
    }

    /// `samples` are at least this share of all, and there are some.
    #[track_caller]
    pub fn assert_percent(&self, percent: u64, samples: u64, what: &str) {
        assert!(self.samples() > 0, "no samples\n{self}");
        let miss = (percent * self.samples()) as f64 / 100.0 - samples as f64;
        self.assert_no_miss(miss, &format!("under {percent}% {what}"));
    }

    /// Samples whose user stack is wanted.
    pub fn count(&self, is_wanted: impl Fn(&str) -> bool) -> u64 {
        self.stacks.iter().filter(|stack| is_wanted(&stack.user())).map(|stack| stack.samples).sum()
    }

    /// Samples that have this frame, and wait for this reason.
    pub fn waiting_in(&self, frame: &str, reason: &str) -> u64 {
        let (frame, leaf) = (format!(";{frame};"), format!(";[waiting: {reason}]"));
        self.count(|stack| stack.contains(&frame) && stack.ends_with(&leaf))
    }

    /// How many samples a thread gives if it is sampled in every period.
    pub fn periods(&self) -> f64 {
        self.summary["duration_s"].as_f64().unwrap()
            * self.summary["frequency_hz"].as_f64().unwrap()
    }

    pub fn culprits(&self) -> &[Value] {
        self.summary["culprits"].as_array().unwrap()
    }

    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str, percent: u64) {
        let samples = self.summary["verdicts"][verdict].as_u64().unwrap();
        self.assert_percent(percent, samples, verdict);
    }

    #[track_caller]
    pub fn assert_whole(&self, what: &str) {
        let with = |verdict| self.summary["verdicts"][verdict].as_u64().unwrap();
        let whole = with("complete") + with("repaired");
        println!("{what}: {whole} of {} stacks are whole", self.samples());
        self.assert_percent(99, whole, &format!("whole: {what}"));
    }

    #[track_caller]
    pub fn assert_share(&self, percent: u64, is_wanted: impl Fn(&str) -> bool) {
        self.assert_percent(percent, self.count(is_wanted), "as expected");
    }

    #[track_caller]
    pub fn assert_none(&self, is_wrong: impl Fn(&str) -> bool) {
        let wrong: Vec<_> =
            self.stacks.iter().map(Stack::user).filter(|stack| is_wrong(stack)).collect();
        assert!(wrong.is_empty(), "wrong stacks: {wrong:#?}");
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut stacks: Vec<_> = self.stacks.iter().collect();
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.samples));
        stacks
            .iter()
            .take(25)
            .try_for_each(|stack| writeln!(out, "{} {}", stack.user(), stack.samples))?;
        write!(out, "{}{:.2} s of steal time", self.stderr, self.stolen.seconds)
    }
}
