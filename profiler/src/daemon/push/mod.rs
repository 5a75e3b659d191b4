//! Pushes the store's windows to Pyroscope, in order. The store is the queue, so an outage or a
//! restart loses nothing, and sampling never waits for the network.

mod client;
mod request;
mod settings;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;

pub use self::client::Client;
use self::client::Failure;
pub use self::settings::{LabelName, LabelValue, MAX_LABELS, Push};
use super::metrics::Metrics;
use crate::store::{Store, Window};

/// Pyroscope refuses a profile that is over an hour old.
const MAX_AGE: Duration = Duration::from_mins(59);
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Pusher(mpsc::Sender<Message>);

enum Message {
    Configure(Option<Box<(Client, Store)>>),
    Stored(Window),
}

impl Pusher {
    /// One thread serves all configurations, so no two ever push the same window.
    pub fn start(metrics: Arc<Metrics>) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel();
        thread::Builder::new().name("push".into()).spawn(move || run(&messages, &metrics))?;
        Ok(Self(sender))
    }

    pub fn configure(&self, client: Option<Client>, store: &Store) {
        self.send(Message::Configure(client.map(|client| Box::new((client, store.clone())))));
    }

    pub fn announce(&self, window: Window) {
        self.send(Message::Stored(window));
    }

    fn send(&self, message: Message) {
        if self.0.send(message).is_err() {
            log::error!("the push thread has failed; restart the service");
        }
    }
}

fn run(messages: &Receiver<Message>, metrics: &Metrics) {
    let mut backlog: Option<Backlog> = None;
    loop {
        let due = backlog.as_ref().filter(|backlog| !backlog.windows.is_empty());
        let wait = due.map_or(Duration::MAX, |due| due.next_try.duration_since(Instant::now()));
        match (messages.recv_timeout(wait), &mut backlog) {
            (Ok(Message::Configure(target)), _) => backlog = target.map(|to| Backlog::new(*to)),
            (Ok(Message::Stored(window)), Some(backlog)) => backlog.windows.push_back(window),
            (Err(RecvTimeoutError::Timeout), Some(backlog)) => backlog.push_oldest(metrics),
            (Err(RecvTimeoutError::Disconnected), _) => return,
            (_, None) => {}
        }
        metrics.push_backlog.set(backlog.as_ref().map_or(0, |left| left.windows.len() as i64));
    }
}

struct Backlog {
    client: Client,
    store: Store,
    windows: VecDeque<Window>,
    last_pushed: u64,
    /// How many requests of the oldest window have got through.
    requests_done: usize,
    /// Zero while pushing works.
    delay: Duration,
    next_try: Instant,
}

impl Backlog {
    fn new((client, store): (Client, Store)) -> Self {
        let last_pushed = store.last_pushed();
        let windows = store.windows().unwrap_or_default().into_iter();
        Self {
            windows: windows.filter(|window| window.number > last_pushed).collect(),
            client,
            store,
            last_pushed,
            requests_done: 0,
            delay: Duration::ZERO,
            next_try: Instant::now(),
        }
    }

    fn push_oldest(&mut self, metrics: &Metrics) {
        let oldest_allowed = Timestamp::now() - MAX_AGE;
        let mut too_old = 0;
        // A window that was stored just as we were configured is both listed and announced.
        while let Some(window) = (self.windows).pop_front_if(|window| {
            window.start < oldest_allowed || window.number <= self.last_pushed
        }) {
            too_old += u64::from(window.number > self.last_pushed);
            self.last_pushed = self.last_pushed.max(window.number);
        }
        if too_old > 0 {
            self.requests_done = 0;
            metrics.pushed_windows.with_label_values(&["too_old"]).inc_by(too_old);
        }
        let Some(&window) = self.windows.front() else { return };
        let outcome = match self.push(&window) {
            Ok(()) => "accepted",
            Err(Failure::Refused(reason)) => {
                log::warn!(
                    "window {} cannot be pushed, and stays in the store: {reason}",
                    window.number
                );
                "refused"
            }
            Err(Failure::Outage(reason)) => {
                metrics.push_failures.inc();
                return self.back_off(&reason);
            }
        };
        if !std::mem::take(&mut self.delay).is_zero() {
            log::info!("pushing works again");
        }
        self.windows.pop_front();
        (self.last_pushed, self.requests_done) = (window.number, 0);
        if let Err(error) = self.store.set_last_pushed(window.number) {
            log::debug!("cannot note what has been pushed: {error}");
        }
        metrics.pushed_windows.with_label_values(&[outcome]).inc();
    }

    fn push(&mut self, window: &Window) -> Result<(), Failure> {
        let profile =
            self.store.read(window).map_err(|why| Failure::Refused(format!("{why:#}")))?;
        let profile = profile.ok_or_else(|| Failure::Refused("it has expired".into()))?;
        let bodies = request::bodies(&profile, &self.client.labels);
        let bodies = bodies.map_err(|error| Failure::Refused(error.to_string()))?;
        let mut result = Ok(());
        for body in bodies.iter().skip(self.requests_done) {
            match self.client.send(body) {
                outage @ Err(Failure::Outage(_)) => return outage,
                sent => result = result.and(sent),
            }
            self.requests_done += 1;
        }
        result
    }

    fn back_off(&mut self, reason: &str) {
        if self.delay.is_zero() {
            log::warn!("cannot push, and will go on trying: {reason}");
        }
        self.delay = (self.delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
        // So that a fleet does not come back all at once.
        self.next_try = Instant::now() + self.delay.mul_f64(0.5 + fastrand::f64() / 2.0);
    }
}
