//! Keeps the pipeline going until something ends the recording.

use std::future::pending;
use std::io;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep_until;

use super::style::live_line;
use crate::pipeline::{Pipeline, Progress};
use crate::target::{CpuWaitWatch, Launched, Target};
use crate::text::counted;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    TimeIsUp,
    Interrupted,
    Terminated,
    TargetExited,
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
}

pub async fn run(
    pipeline: &mut Pipeline,
    mut command: Option<&mut Launched>,
    duration: Option<Duration>,
    signals: &mut StopSignals,
    mut cpu_waits: Option<&mut CpuWaitWatch>,
) -> Result<Ending> {
    let deadline = duration.map(|duration| pipeline.started() + duration);
    let line = live_line("{wide_msg}");
    loop {
        cpu_waits.iter_mut().for_each(|watch| watch.read_if_due(pipeline.living_pids()));
        line.set_message(status(pipeline.started().elapsed(), duration, &pipeline.progress()));
        tokio::select! {
            advanced = pipeline.advance(|_| false) => advanced?,
            () = if_some(deadline.map(sleep_until)) => return Ok(Ending::TimeIsUp),
            ending = signals.next() => return Ok(ending),
            _ = if_some(command.as_mut().map(|command| command.wait())) => return Ok(Ending::TargetExited),
        }
        if matches!(pipeline.target(), Target::Selected(selection) if selection.is_gone()) {
            return Ok(Ending::TargetExited);
        }
    }
}

pub async fn if_some<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

fn status(elapsed: Duration, duration: Option<Duration>, progress: &Progress) -> String {
    let of =
        duration.map(|duration| format!(" of {:.1}", duration.as_secs_f64())).unwrap_or_default();
    let whole =
        progress.percent_whole.map(|share| format!(", {share:.0}% whole")).unwrap_or_default();
    format!(
        "Sampling: {:.1}{of} s, {}{whole}. Ctrl-C ends it.",
        elapsed.as_secs_f64(),
        counted(progress.samples, "sample")
    )
}
