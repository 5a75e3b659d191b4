//! Runs the analysis on its own thread, so that a slow file never holds up the draining of samples.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

use super::analysis::{Analysis, Batch, Findings};
use crate::profile::percent;

pub const FAILED: &str = "the analysis thread has failed";
/// With this much waiting, about 60,000 typical samples, more are dropped and counted.
const MAX_WAITING_BYTES: u64 = 56 << 20;

pub struct Queue {
    jobs: mpsc::Sender<Job>,
    thread: JoinHandle<()>,
    done: Arc<Done>,
    sent: u64,
    pub dropped: u64,
}

enum Job {
    /// With its size in bytes.
    Analyze(Batch, u64),
    HandOver(mpsc::Sender<Findings>),
}

#[derive(Default)]
struct Done {
    waiting_bytes: AtomicU64,
    samples: AtomicU64,
    whole: AtomicU64,
}

pub struct Progress {
    pub samples: u64,
    /// None until a sample has been judged.
    pub percent_whole: Option<f64>,
}

impl Queue {
    pub fn start(mut analysis: Analysis) -> Result<Self> {
        let (jobs, receiver) = mpsc::channel();
        let done = Arc::new(Done::default());
        let shared = done.clone();
        let thread = thread::Builder::new().name("analysis".into()).spawn(move || {
            for job in receiver {
                match job {
                    Job::Analyze(batch, bytes) => {
                        let samples = batch.samples.len() as u64;
                        shared.whole.fetch_add(analysis.add(batch), Relaxed);
                        shared.samples.fetch_add(samples, Relaxed);
                        shared.waiting_bytes.fetch_sub(bytes, Relaxed);
                    }
                    Job::HandOver(to) => drop(to.send(analysis.take())),
                }
            }
        })?;
        Ok(Self { jobs, thread, done, sent: 0, dropped: 0 })
    }

    pub fn send(&mut self, mut batch: Batch) -> Result<()> {
        if self.done.waiting_bytes.load(Relaxed) > MAX_WAITING_BYTES {
            self.dropped += std::mem::take(&mut batch.samples).len() as u64;
        }
        self.sent += batch.samples.len() as u64;
        let bytes = batch.samples.iter().map(|(sample, _)| sample.bytes() as u64).sum();
        self.done.waiting_bytes.fetch_add(bytes, Relaxed);
        self.jobs.send(Job::Analyze(batch, bytes)).map_err(|_| anyhow!(FAILED))
    }

    /// Asks for all that has been sent since the last call.
    pub fn request_findings(&self) -> Result<mpsc::Receiver<Findings>> {
        let (sender, receiver) = mpsc::channel();
        self.jobs.send(Job::HandOver(sender)).map_err(|_| anyhow!(FAILED))?;
        Ok(receiver)
    }

    pub fn progress(&self) -> Progress {
        let (judged, whole) = (self.done.samples.load(Relaxed), self.done.whole.load(Relaxed));
        Progress {
            samples: self.sent,
            percent_whole: (judged > 0).then(|| percent(whole.min(judged), judged)),
        }
    }

    /// Waits for the rest.
    pub fn finish(self) -> Result<()> {
        drop(self.jobs);
        self.thread.join().map_err(|_| anyhow!(FAILED))
    }
}
