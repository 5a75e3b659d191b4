//! When samples and changes are collected. Each wake-up costs more than the samples that it finds.

use std::time::Duration;

use tokio::time::Instant;

use crate::sys::clock::Time;

/// Side-band records come in bursts. A new process has its libraries in about this time.
const BURST: Duration = Duration::from_millis(1);
/// On a busy host one burst follows another, and they are applied no more often than this.
const CHANGE_INTERVAL: Duration = Duration::from_millis(4);
/// By then wake-ups have cost as much as it takes to have the kernel side tell which are needed.
const WAKEUPS_BEFORE_HOLDING: u64 = 200;
/// The kernel's buffers are sized for this.
const SLOW_INTERVAL: Duration = Duration::from_secs(1);
const FAST_INTERVAL: Duration = Duration::from_millis(250);

/// How often samples are collected.
#[derive(Clone, Copy, PartialEq)]
pub enum Polling {
    Slow,
    /// For a live view, for waits, which can come in bursts, and for a command, which may be short.
    Fast,
}

pub struct Pace {
    interval: Duration,
    last_poll: Time,
    last_changes: Instant,
    wakeups: u64,
}

impl Pace {
    pub fn new(polling: Polling) -> Self {
        let interval = match polling {
            Polling::Slow => SLOW_INTERVAL,
            Polling::Fast => FAST_INTERVAL,
        };
        Self { interval, last_poll: Time::now(), last_changes: Instant::now(), wakeups: 0 }
    }

    /// A poll also applies the changes so far.
    pub fn note_poll(&mut self, time: Time) {
        self.last_poll = time;
        self.note_changes();
    }

    pub fn note_changes(&mut self) {
        self.last_changes = Instant::now();
    }

    /// Counts a wake-up for changes. True once, when the kernel side should begin to spare us some.
    pub fn count_wakeup(&mut self) -> bool {
        self.wakeups += 1;
        self.wakeups == WAKEUPS_BEFORE_HOLDING
    }

    pub fn last_poll(&self) -> Time {
        self.last_poll
    }

    pub fn next_poll(&self) -> Instant {
        (self.last_poll.as_instant() + self.interval).into()
    }

    /// Blocks on purpose: with a timer, tokio would wake for each record.
    pub fn wait_for_rest_of_burst(&self) {
        std::thread::sleep(CHANGE_INTERVAL.saturating_sub(self.last_changes.elapsed()).max(BURST));
    }
}
