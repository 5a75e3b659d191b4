//! Keeps the pipeline going until something ends the recording.

use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::style::live_line;
use crate::pipeline::{Pipeline, Progress};
use crate::target::{CpuWaitWatch, Launched, Target};
use crate::text::{bytes, counted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    TimeIsUp,
    Interrupted,
    Terminated,
    TargetExited,
    /// The probes of `--memory` have slowed the target by more than is allowed.
    TooSlow,
}

/// What ends a recording, besides a signal and the target's exit.
#[derive(Clone, Copy)]
pub struct Limits {
    pub duration: Option<Duration>,
    /// In percent.
    pub slowdown: u32,
}

impl Limits {
    pub fn deadline(self, pipeline: &Pipeline) -> Option<Instant> {
        self.duration.map(|duration| pipeline.started() + duration)
    }
}

/// The signals that end a recording. Once they are caught, none of them kills the agent.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) -> Ending {
        tokio::select! {
            _ = self.interrupt.recv() => Ending::Interrupted,
            _ = self.terminate.recv() => Ending::Terminated,
            _ = self.hang_up.recv() => Ending::Terminated,
        }
    }

    /// Takes a signal that has come already.
    pub async fn has_come(&mut self) -> bool {
        // The runtime only looks for signals while we yield.
        tokio::task::yield_now().await;
        tokio::select! {
            biased;
            _ = self.next() => true,
            () = ready(()) => false,
        }
    }
}

pub async fn run(
    pipeline: &mut Pipeline,
    mut command: Option<&mut Launched>,
    limits: Limits,
    signals: &mut StopSignals,
    mut cpu_waits: Option<&mut CpuWaitWatch>,
) -> Result<Ending> {
    let deadline = limits.deadline(pipeline);
    let line = live_line("{wide_msg}");
    loop {
        cpu_waits.iter_mut().for_each(|watch| watch.read_if_due(pipeline.living_pids()));
        line.set_message(status(pipeline, limits.duration));
        tokio::select! {
            advanced = pipeline.advance(|_| false) => advanced?,
            () = if_some(deadline.map(sleep_until)) => return Ok(Ending::TimeIsUp),
            ending = signals.next() => return Ok(ending),
            _ = if_some(command.as_mut().map(|command| command.wait())) => return Ok(Ending::TargetExited),
        }
        if matches!(pipeline.target(), Target::Selected(selection) if selection.is_gone()) {
            return Ok(Ending::TargetExited);
        }
        if pipeline.memory().is_some_and(|it| it.slowdown() > limits.slowdown.into()) {
            return Ok(Ending::TooSlow);
        }
    }
}

/// Lets a command whose recording has ended early run for as long as it would have.
pub async fn outlast(
    command: &mut Launched,
    deadline: Option<Instant>,
    signals: &mut StopSignals,
) -> Ending {
    let line = live_line("{wide_msg}");
    line.set_message(
        "The probes were too slow, so the command runs on without them. Ctrl-C ends it.",
    );
    tokio::select! {
        () = if_some(deadline.map(sleep_until)) => Ending::TimeIsUp,
        ending = signals.next() => ending,
        _ = command.wait() => Ending::TargetExited,
    }
}

pub async fn if_some<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

fn status(pipeline: &Pipeline, duration: Option<Duration>) -> String {
    let elapsed = pipeline.started().elapsed().as_secs_f64();
    let of =
        duration.map(|duration| format!(" of {:.1}", duration.as_secs_f64())).unwrap_or_default();
    let (amount, remark) = match pipeline.memory() {
        Some(memory) => (
            format!("{} live", bytes(memory.live_bytes())),
            Some(format!(", {:.0}% slower", memory.slowdown())),
        ),
        None => {
            let Progress { samples, percent_whole, .. } = pipeline.progress();
            (counted(samples, "sample"), percent_whole.map(|share| format!(", {share:.0}% whole")))
        }
    };
    format!("Sampling: {elapsed:.1}{of} s, {amount}{}. Ctrl-C ends it.", remark.unwrap_or_default())
}
