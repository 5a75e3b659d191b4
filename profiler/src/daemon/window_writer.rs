//! Stores each finished window, on a thread of its own so that a slow disk never holds up sampling.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::metrics::Metrics;
use super::note_log::NoteLog;
use super::store_upkeep::{self, StoreUpkeep};
use crate::format::pprof;
use crate::pipeline::{PendingRecording, Recording};
use crate::profile::{Note, Profile, WindowKind};
use crate::push::{Destination, Pushers};
use crate::store::{Limits, Writer};
use crate::sys::usage::Usage;
use crate::text::cause;

/// Windows wait in memory while the disk is full, up to this much.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
const FAILED: &str = "the store's thread has failed";

pub struct WindowWriter {
    messages: mpsc::Sender<Message>,
    thread: JoinHandle<()>,
}

pub struct WriterSettings {
    pub window: Duration,
    pub limits: Limits,
    pub destinations: Vec<Destination>,
}

enum Message {
    Write(Box<PendingRecording>),
    /// Carries the new store's writer, if the store has moved. Windows that wait for room go there.
    Configure(Option<Box<Writer>>, Box<WriterSettings>),
}

impl WindowWriter {
    pub fn start(
        writer: Writer,
        settings: WriterSettings,
        metrics: Arc<Metrics>,
        pushers: Pushers,
    ) -> io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let mut pending = PendingWindows {
            writer,
            window: settings.window,
            unwritten: VecDeque::new(),
            metrics,
            pushers,
            symbolizer_usage: Usage::default(),
            note_log: NoteLog::default(),
            windows_lost: 0,
        };
        pending.configure(None, settings);
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            let mut upkeep = StoreUpkeep::new();
            loop {
                match inbox.recv_timeout(upkeep.time_to_next_step(&pending.writer)) {
                    Ok(Message::Write(recording)) => match recording.wait() {
                        Ok(recording) => pending.add(recording),
                        Err(_) => break,
                    },
                    Ok(Message::Configure(writer, settings)) => {
                        pending.configure(writer, *settings)
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                upkeep.step_if_due(&mut pending.writer, &pending.metrics);
            }
            pending.drop_oldest_past(0);
        })?;
        Ok(Self { messages, thread })
    }

    pub fn write(&self, recording: PendingRecording) -> Result<()> {
        self.send(Message::Write(Box::new(recording)))
    }

    pub fn configure(&self, new_store: Option<Writer>, settings: WriterSettings) -> Result<()> {
        self.send(Message::Configure(new_store.map(Box::new), Box::new(settings)))
    }

    /// Returns once all is stored, and the store is unlocked.
    pub fn finish(self) -> Result<()> {
        drop(self.messages);
        self.thread.join().map_err(|_| anyhow!(FAILED))
    }

    fn send(&self, message: Message) -> Result<()> {
        self.messages.send(message).map_err(|_| anyhow!(FAILED))
    }
}

struct PendingWindows {
    writer: Writer,
    window: Duration,
    unwritten: VecDeque<Encoded>,
    metrics: Arc<Metrics>,
    pushers: Pushers,
    /// The symbolizer's usage up to the last window.
    symbolizer_usage: Usage,
    note_log: NoteLog,
    /// Windows dropped since the last one. The next window gets a note on them.
    windows_lost: u64,
}

struct Encoded {
    start: Timestamp,
    length: Duration,
    samples: u64,
    /// How many lost windows this window's note counts.
    windows_lost: u64,
    pprof: Vec<u8>,
}

impl PendingWindows {
    fn configure(&mut self, new_store: Option<Box<Writer>>, settings: WriterSettings) {
        if let Some(writer) = new_store {
            self.writer = *writer;
        }
        self.writer.set_limits(settings.limits);
        self.window = settings.window;
        let recorded = self.writer.windows().filter(|window| window.kind == WindowKind::Recorded);
        self.pushers.configure(settings.destinations, &Vec::from_iter(recorded));
        self.flush();
    }

    fn add(&mut self, mut recording: Recording) {
        recording.profile.count_note(Note::WindowsLost, self.windows_lost);
        self.count(&recording);
        for line in self.note_log.news(&recording.profile.notes, Instant::now()) {
            log::warn!("{line}");
        }
        self.encode(&recording.profile);
        self.flush();
    }

    fn count(&mut self, recording: &Recording) {
        let (metrics, counts) = (&self.metrics, &recording.counts);
        metrics.count_window(&recording.profile);
        metrics.count_notes(&recording.profile.notes);
        for (cause, samples) in counts.losses() {
            metrics.lost.with_label_values(&[cause]).inc_by(samples);
        }
        metrics.throttles.inc_by(counts.throttles);
        let before = std::mem::replace(&mut self.symbolizer_usage, recording.symbolizer_usage);
        metrics.count_usage(recording.symbolizer_usage, before);
    }

    fn encode(&mut self, profile: &Profile) {
        match pprof::pack_tightly(profile, &[]) {
            Ok(pprof) => self.unwritten.push_back(Encoded {
                start: profile.started.and_then(|time| time.try_into().ok()).unwrap_or_default(),
                length: profile.duration,
                samples: profile.samples(),
                windows_lost: std::mem::take(&mut self.windows_lost),
                pprof,
            }),
            Err(error) => log::error!("cannot encode a window: {error}"),
        }
    }

    fn flush(&mut self) {
        let error = self.write_all().err().inspect(|_| self.metrics.store_failures.inc());
        let problem = error.as_ref().map(|it| format!("cannot write to the store: {}", cause(it)));
        let remedy = match error.map(|error| error.kind()) {
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                "free some space, or lower `max_store_size`"
            }
            _ => "check its directory and file system",
        };
        let before = std::mem::replace(&mut self.metrics.health().store_problem, problem.clone());
        match (before, problem) {
            (None, Some(problem)) => {
                log::error!("{problem}; {remedy}. Recent windows wait in memory")
            }
            (Some(_), None) => log::info!("the store can be written again"),
            _ => {}
        }
        self.metrics.health().expect_window_in(self.window);
        self.drop_oldest_past(MAX_UNWRITTEN_BYTES);
        store_upkeep::measure(&self.writer, &self.metrics);
    }

    fn write_all(&mut self) -> io::Result<()> {
        while let Some(next) = self.unwritten.front() {
            let window = self.writer.append(next.start, next.length, &next.pprof)?;
            log::debug!("stored window {} with {} samples", window.number, next.samples);
            self.unwritten.pop_front();
            self.metrics.windows.inc();
            self.pushers.announce(window);
        }
        Ok(())
    }

    fn drop_oldest_past(&mut self, bytes_kept: usize) {
        let mut bytes: usize = self.unwritten.iter().map(|window| window.pprof.len()).sum();
        while let Some(oldest) = self.unwritten.pop_front_if(|_| bytes > bytes_kept) {
            bytes -= oldest.pprof.len();
            self.windows_lost += 1 + oldest.windows_lost;
            log::warn!("the window from {} is lost, with {} samples", oldest.start, oldest.samples);
            self.metrics.lost.with_label_values(&["store"]).inc_by(oldest.samples);
        }
    }
}
