//! Stores each finished window, on a thread of its own so that a slow disk never holds up sampling.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::metrics::Metrics;
use super::push::Pusher;
use crate::format::pprof;
use crate::pipeline::{Cut, Recording};
use crate::store::{Ends, Writer};
use crate::text::cause;
use crate::usage::Usage;

/// Windows wait in memory while the disk is full, up to this much.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;

/// Each note is logged once, and no more than this many.
const MAX_NOTES: usize = 100;

pub struct Keeper {
    cuts: mpsc::Sender<Cut>,
    thread: JoinHandle<Ends>,
}

impl Keeper {
    pub fn start(
        writer: Writer,
        window: Duration,
        metrics: Arc<Metrics>,
        pusher: Pusher,
    ) -> io::Result<Self> {
        let (cuts, receiver) = mpsc::channel::<Cut>();
        metrics.health().expect_window_in(window);
        let mut shelf = Shelf { writer, unwritten: VecDeque::new(), metrics, pusher };
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            let (mut symbolizer, mut said) = (Usage::default(), BTreeSet::new());
            shelf.flush();
            for recording in receiver.into_iter().map_while(|cut| cut.wait().ok()) {
                shelf.count(
                    &recording,
                    std::mem::replace(&mut symbolizer, recording.symbolizer_usage),
                );
                let notes = recording
                    .notes
                    .iter()
                    .filter(|&note| said.len() < MAX_NOTES && said.insert(note.clone()));
                notes.for_each(|note| log::warn!("{note}"));
                shelf.keep(&recording);
                shelf.metrics.health().expect_window_in(window);
            }
            shelf.give_up(0);
            shelf.writer.close()
        })?;
        Ok(Self { cuts, thread })
    }

    pub fn keep(&self, cut: Cut) -> Result<()> {
        self.cuts.send(cut).map_err(|_| anyhow!("the store's thread has failed"))
    }

    /// Returns once all is stored, and the store is unlocked.
    pub fn finish(self) -> Result<Ends> {
        drop(self.cuts);
        self.thread.join().map_err(|_| anyhow!("the store's thread has failed"))
    }
}

struct Shelf {
    writer: Writer,
    unwritten: VecDeque<Encoded>,
    metrics: Arc<Metrics>,
    pusher: Pusher,
}

struct Encoded {
    start: Timestamp,
    length: Duration,
    samples: u64,
    pprof: Vec<u8>,
}

impl Shelf {
    fn count(&self, recording: &Recording, symbolizer_before: Usage) {
        let (metrics, counts) = (&self.metrics, &recording.counts);
        metrics.count_window(&recording.profile);
        let losses =
            [("ring_full", counts.ring_full), ("late", counts.late), ("backlog", counts.backlog)];
        for (cause, samples) in losses.into_iter().filter(|&(_, samples)| samples > 0) {
            log::warn!("{samples} samples were lost ({cause}); lower `frequency`");
            metrics.lost.with_label_values(&[cause]).inc_by(samples);
        }
        metrics.throttles.inc_by(counts.throttles);
        metrics.count_usage(recording.symbolizer_usage, symbolizer_before);
    }

    fn keep(&mut self, Recording { profile, .. }: &Recording) {
        let mut encoded = Encoded {
            start: profile.started.and_then(|time| time.try_into().ok()).unwrap_or_default(),
            length: profile.duration,
            samples: profile.samples(),
            pprof: Vec::new(),
        };
        match pprof::write(profile, &mut encoded.pprof) {
            Ok(()) => self.unwritten.push_back(encoded),
            Err(error) => log::error!("cannot encode a window: {error}"),
        }
        self.flush();
    }

    fn flush(&mut self) {
        let problem = self.write_all().err().map(|error| {
            self.metrics.store_failures.inc();
            format!("cannot write to the store: {}", cause(&error))
        });
        let before = std::mem::replace(&mut self.metrics.health().store_problem, problem.clone());
        match (before, problem) {
            (None, Some(problem)) => log::error!(
                "{problem}; free some space, or lower `max_store_size`. Recent windows wait in memory"
            ),
            (Some(_), None) => log::info!("the store can be written again"),
            _ => {}
        }
        self.give_up(MAX_UNWRITTEN_BYTES);
        let (windows, bytes) = self.writer.size();
        self.metrics.store_windows.set(windows as i64);
        self.metrics.store_bytes.set(bytes as i64);
    }

    fn write_all(&mut self) -> io::Result<()> {
        while let Some(next) = self.unwritten.front() {
            let window = self.writer.append(next.start, next.length, &next.pprof)?;
            log::debug!("stored window {} with {} samples", window.number, next.samples);
            self.unwritten.pop_front();
            self.metrics.windows.inc();
            self.pusher.announce(window);
        }
        Ok(())
    }

    fn give_up(&mut self, bytes_kept: usize) {
        let mut bytes: usize = self.unwritten.iter().map(|window| window.pprof.len()).sum();
        while let Some(oldest) = self.unwritten.pop_front_if(|_| bytes > bytes_kept) {
            bytes -= oldest.pprof.len();
            log::warn!("the window from {} is lost, with {} samples", oldest.start, oldest.samples);
            self.metrics.lost.with_label_values(&["store"]).inc_by(oldest.samples);
        }
    }
}
