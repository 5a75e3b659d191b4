//! When samples and changes are collected. Each wake-up costs more than the samples that it finds.

use std::time::Duration;

use tokio::time::Instant;

/// Side-band records come in bursts. A new process has its libraries in about this time.
const BURST: Duration = Duration::from_millis(1);
/// On a busy host one burst follows another, and they are applied no more often than this.
const CHANGE_INTERVAL: Duration = Duration::from_millis(4);
/// The kernel's buffers are sized for this.
const SLOW_INTERVAL: Duration = Duration::from_secs(1);
const FAST_INTERVAL: Duration = Duration::from_millis(250);
/// Inlined calls and lines cannot be read once their process or worker has exited. The longer it has
/// run, the smaller the share of its samples that the last interval has.
const AGE_PER_INTERVAL: u32 = 16;

/// How often samples are collected.
#[derive(Clone, Copy)]
pub enum Polling {
    Slow,
    Fast,
    /// Fast while there is something to read from a process that may soon be gone.
    AsNeeded,
}

pub struct Pace {
    polling: Polling,
    pub last_poll: Instant,
    pub last_changes: Instant,
    /// Of [`Polling::AsNeeded`].
    needed_interval: Duration,
}

impl Pace {
    pub fn new(polling: Polling) -> Self {
        let now = Instant::now();
        Self { polling, last_poll: now, last_changes: now, needed_interval: SLOW_INTERVAL }
    }

    pub fn next_poll(&self) -> Instant {
        self.last_poll
            + match self.polling {
                Polling::Slow => SLOW_INTERVAL,
                Polling::Fast => FAST_INTERVAL,
                Polling::AsNeeded => self.needed_interval,
            }
    }

    /// The names of generated code do not last. `age` is that of the youngest process that has any.
    pub fn follow_generated_code(&mut self, age: Option<Duration>) {
        let needed = |age: Duration| (age / AGE_PER_INTERVAL).clamp(FAST_INTERVAL, SLOW_INTERVAL);
        self.needed_interval = age.map_or(SLOW_INTERVAL, needed);
    }

    /// Until the next poll.
    pub fn hurry(&mut self) {
        self.needed_interval = FAST_INTERVAL;
    }

    /// This blocks on purpose: a timer would leave the runtime to wake for each record.
    pub fn wait_for_rest_of_burst(&self) {
        std::thread::sleep(CHANGE_INTERVAL.saturating_sub(self.last_changes.elapsed()).max(BURST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_get_rarer_as_a_runtime_gets_older() {
        let mut pace = Pace::new(Polling::AsNeeded);
        let milliseconds = [Some(0), Some(8), Some(3600), None].map(|age| {
            pace.follow_generated_code(age.map(Duration::from_secs));
            (pace.next_poll() - pace.last_poll).as_millis()
        });
        assert_eq!(milliseconds, [250, 500, 1000, 1000]);
    }
}
