//! Runs the analysis on its own thread, so that a slow file never holds up the draining of samples.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

use super::analysis::{Analysis, AnalyzedWindow};
use super::walker_sync::Rewalks;
use crate::profile::percent;
use crate::resolve::Batch;

pub const FAILED: &str = "the analysis thread has failed";
/// With this much waiting, about 60,000 typical samples, more are dropped and counted.
const MAX_WAITING_BYTES: u64 = 56 << 20;

pub struct Queue {
    jobs: mpsc::Sender<Job>,
    thread: JoinHandle<()>,
    counters: Arc<Counters>,
    sent: u64,
    /// Samples that found the queue full.
    pub dropped: u64,
}

enum Job {
    Analyze { batch: Box<Batch>, rewalks: Option<Rewalks>, bytes: u64 },
    CloseWindow(mpsc::Sender<AnalyzedWindow>),
}

#[derive(Default)]
struct Counters {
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
        let counters = Arc::new(Counters::default());
        let shared = counters.clone();
        let thread = thread::Builder::new().name("analysis".into()).spawn(move || {
            for job in receiver {
                match job {
                    Job::Analyze { mut batch, rewalks, bytes } => {
                        rewalks.into_iter().for_each(|it| it.put_in(&mut batch));
                        let samples = batch.weight();
                        shared.whole.fetch_add(analysis.add(*batch), Relaxed);
                        shared.samples.fetch_add(samples, Relaxed);
                        shared.waiting_bytes.fetch_sub(bytes, Relaxed);
                    }
                    Job::CloseWindow(to) => drop(to.send(analysis.close_window())),
                }
            }
        })?;
        Ok(Self { jobs, thread, counters, sent: 0, dropped: 0 })
    }

    pub fn send(&mut self, mut batch: Batch, rewalks: Option<Rewalks>) -> Result<()> {
        if self.counters.waiting_bytes.load(Relaxed) > MAX_WAITING_BYTES {
            self.dropped += batch.drop_samples();
        }
        self.send_in_any_case(batch, rewalks)
    }

    pub fn send_in_any_case(&mut self, batch: Batch, rewalks: Option<Rewalks>) -> Result<()> {
        self.sent += batch.weight();
        let bytes = batch.bytes();
        self.counters.waiting_bytes.fetch_add(bytes, Relaxed);
        self.jobs
            .send(Job::Analyze { batch: batch.into(), rewalks, bytes })
            .map_err(|_| anyhow!(FAILED))
    }

    /// Asks for all that has been sent since the last call.
    pub fn close_window(&self) -> Result<mpsc::Receiver<AnalyzedWindow>> {
        let (sender, receiver) = mpsc::channel();
        self.jobs.send(Job::CloseWindow(sender)).map_err(|_| anyhow!(FAILED))?;
        Ok(receiver)
    }

    pub fn progress(&self) -> Progress {
        let (judged, whole) =
            (self.counters.samples.load(Relaxed), self.counters.whole.load(Relaxed));
        Progress {
            samples: self.sent,
            percent_whole: (judged > 0).then(|| percent(whole.min(judged), judged)),
        }
    }

    /// Waits until every batch has been analyzed.
    pub fn finish(self) -> Result<()> {
        drop(self.jobs);
        self.thread.join().map_err(|_| anyhow!(FAILED))
    }
}
