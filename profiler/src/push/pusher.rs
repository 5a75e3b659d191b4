//! The threads that push, one for each back end, and the handle by which the daemon talks to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use strum::VariantArray;

use super::backlog::{Backlog, Destination};
use super::metrics::PushMetrics;
use crate::profile::Window;
use crate::store::Backend;

/// How long a stop waits for the requests under way. One that is abandoned may be sent twice.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Pushers(Vec<Pusher>);

#[derive(Clone)]
struct Pusher {
    backend: Backend,
    messages: mpsc::Sender<Message>,
    metrics: PushMetrics,
    is_stopping: Arc<AtomicBool>,
}

enum Message {
    /// A new destination, with all the windows that its store has.
    Configure(Option<Box<Destination>>, Vec<Window>),
    Stored(Window),
    /// The sender is dropped once the progress is saved.
    Stop(mpsc::Sender<()>),
}

impl Pushers {
    pub fn start(metrics: impl Fn(Backend) -> PushMetrics) -> io::Result<Self> {
        let pushers = Backend::VARIANTS.iter().map(|&it| Pusher::start(it, metrics(it)));
        pushers.collect::<io::Result<_>>().map(Self)
    }

    /// `windows` are all that the store has. A back end without a destination is no longer pushed to.
    pub fn configure(&self, mut destinations: Vec<Destination>, windows: &[Window]) {
        for pusher in &self.0 {
            let is_ours = |it: &mut Destination| it.client.backend() == pusher.backend;
            let destination = destinations.extract_if(.., is_ours).next();
            pusher.send(Message::Configure(destination.map(Box::new), windows.into()));
        }
    }

    pub fn announce(&self, window: Window) {
        for pusher in &self.0 {
            // Counted here, as the thread may be waiting for the server.
            pusher.metrics.backlog.inc();
            pusher.send(Message::Stored(window));
        }
    }

    pub fn stop(&self) {
        let (done, stopped) = mpsc::channel();
        for pusher in &self.0 {
            pusher.is_stopping.store(true, Relaxed);
            pusher.send(Message::Stop(done.clone()));
        }
        drop(done);
        let _ = stopped.recv_timeout(STOP_TIMEOUT);
    }
}

impl Pusher {
    /// One thread serves all configurations, so no two ever push the same window.
    fn start(backend: Backend, metrics: PushMetrics) -> io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let is_stopping = Arc::<AtomicBool>::default();
        let pusher =
            Self { backend, messages, metrics: metrics.clone(), is_stopping: is_stopping.clone() };
        thread::Builder::new()
            .name("push".into())
            .spawn(move || run(&inbox, &metrics, &is_stopping))?;
        Ok(pusher)
    }

    fn send(&self, message: Message) {
        // Only a panic ends the thread early, and the health check reports that.
        let _ = self.messages.send(message);
    }
}

fn run(inbox: &Receiver<Message>, metrics: &PushMetrics, is_stopping: &AtomicBool) {
    let mut backlog: Option<Backlog> = None;
    let length = |backlog: &Option<Backlog>| backlog.as_ref().map_or(0, Backlog::len) as i64;
    loop {
        let mut counted = length(&backlog);
        match inbox.recv_timeout(backlog.as_ref().map_or(Duration::MAX, Backlog::time_to_next_try))
        {
            Ok(Message::Configure(destination, windows)) => {
                backlog = destination.map(|to| Backlog::new(*to, windows, backlog.take()));
            }
            Ok(Message::Stored(window)) => {
                counted += 1;
                backlog.iter_mut().for_each(|backlog| backlog.add(window));
            }
            Err(RecvTimeoutError::Timeout) => {
                backlog.iter_mut().for_each(|backlog| backlog.push_next(metrics, is_stopping));
            }
            Ok(Message::Stop(_done)) => return,
            Err(RecvTimeoutError::Disconnected) => return,
        }
        metrics.backlog.add(length(&backlog) - counted);
    }
}
