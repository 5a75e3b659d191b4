//! A workload that prints a line and then waits for one, between its steps.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use crate::{Outcome, Running, Scratch};

pub struct Stepped {
    pub process: Running,
    lines: BufReader<ChildStdout>,
}

impl Stepped {
    /// Returns once the workload waits for its first step.
    pub fn start(scratch: &Scratch, command: &str) -> Self {
        let mut shell = scratch.command("sh");
        shell.args(["-ec", &format!("exec env {command}")]);
        let mut process = Running::start(shell.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let lines = BufReader::new(process.0.stdout.take().unwrap());
        let mut started = Self { process, lines };
        started.wait();
        started
    }

    pub fn begin_step(&mut self) {
        self.process.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn step(&mut self) {
        self.begin_step();
        self.wait();
    }

    /// Records the memory of the next step, however much the probes slow it.
    pub fn record_step(&mut self, scratch: &Scratch, options: &str) -> Outcome {
        let pid = self.process.pid();
        let profiler =
            scratch.start_recording(&format!("--memory --max-slowdown 100000 {options} -p {pid}"));
        self.step();
        profiler.interrupt()
    }

    fn wait(&mut self) {
        assert!(self.lines.read_line(&mut String::new()).unwrap() > 0, "the workload has ended");
    }
}

impl Outcome {
    /// The bytes of a memory profile's stacks that have this function.
    pub fn bytes_in(&self, function: &str) -> u64 {
        self.count(|stack| stack.split(';').any(|frame| frame == function))
    }

    /// For the case `calls` of `leak.c`, whose blocks are all large enough to be exact.
    #[track_caller]
    pub fn assert_each_call_is_exact(&self) {
        let expected = [
            ("regrown", 64),
            ("from_null", 24),
            ("from_older", 40),
            ("zeroed", 48),
            ("aligned", 16),
            ("posix_aligned", 12),
            ("large", 32 << 10),
            ("not_regrown", 20),
            ("mapped", 3 << 10),
        ];
        for (function, kibibytes) in expected {
            let is_its =
                |stack: &str| stack.ends_with(&format!(";{function}")) && stack.contains(";main;");
            assert_eq!(self.count(is_its), kibibytes << 10, "{function}\n{self}");
        }
        assert_eq!(self.samples(), expected.iter().map(|it| it.1 << 10).sum::<u64>(), "{self}");
    }
}
