//! Runs the analysis on its own thread, so that a slow file never holds up the draining of samples.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

use super::analysis::{Analysis, Batch};
use crate::profile::{Profile, percent};
use crate::usage::Usage;

/// With this many samples waiting, about 50 MB, more are dropped and counted.
const MAX_WAITING: u64 = 65_536;

pub struct Queue {
    batches: mpsc::Sender<Batch>,
    thread: JoinHandle<(Profile, Usage)>,
    done: Arc<Done>,
    sent: u64,
    dropped: u64,
}

#[derive(Default)]
struct Done {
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
        let (batches, receiver) = mpsc::channel::<Batch>();
        let done = Arc::new(Done::default());
        let shared = done.clone();
        let thread = thread::Builder::new().name("analysis".into()).spawn(move || {
            for batch in receiver {
                let samples = batch.samples.len() as u64;
                shared.whole.fetch_add(analysis.add(batch), Relaxed);
                shared.samples.fetch_add(samples, Relaxed);
            }
            analysis.finish()
        })?;
        Ok(Self { batches, thread, done, sent: 0, dropped: 0 })
    }

    pub fn send(&mut self, mut batch: Batch) -> Result<()> {
        if self.sent - self.done.samples.load(Relaxed) > MAX_WAITING {
            self.dropped += std::mem::take(&mut batch.samples).len() as u64;
        }
        self.sent += batch.samples.len() as u64;
        self.batches.send(batch).map_err(|_| anyhow!("the analysis thread has failed"))
    }

    pub fn progress(&self) -> Progress {
        let (judged, whole) = (self.done.samples.load(Relaxed), self.done.whole.load(Relaxed));
        Progress {
            samples: self.sent,
            percent_whole: (judged > 0).then(|| percent(whole.min(judged), judged)),
        }
    }

    /// Waits for the rest. Also says what the symbolizer process cost.
    pub fn finish(self) -> Result<(Profile, Usage)> {
        drop(self.batches);
        let (mut profile, usage) =
            self.thread.join().map_err(|_| anyhow!("the analysis thread has failed"))?;
        profile.lost += self.dropped;
        Ok((profile, usage))
    }
}
