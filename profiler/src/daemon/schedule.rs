//! When windows end: on round times, unless the wall clock jumps.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// The smallest jump that counts as a step of the clock. Slewing between two checks is far smaller.
const SMALLEST_STEP: Duration = Duration::from_secs(2);

pub struct Schedule {
    length: Duration,
    pub window_end: Instant,
    last_look: (Instant, SystemTime),
}

impl Schedule {
    pub fn new(length: Duration) -> Self {
        let last_look = (Instant::now(), SystemTime::now());
        let mut schedule = Self { length, window_end: last_look.0, last_look };
        schedule.begin_window();
        schedule
    }

    pub fn begin_window(&mut self) {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let past = Duration::from_nanos((since_epoch.as_nanos() % self.length.as_nanos()) as u64);
        let left = self.length - past;
        // The timer may fire just ahead of the round time.
        let left = if left < self.length / 20 { left + self.length } else { left };
        self.window_end = Instant::now() + left;
    }

    /// By how many seconds the wall clock has jumped since the last call, if it has.
    pub fn clock_step(&mut self) -> Option<f64> {
        let now = (Instant::now(), SystemTime::now());
        let (steady, wall) = std::mem::replace(&mut self.last_look, now);
        let step = match now.1.duration_since(wall + (now.0 - steady)) {
            Ok(ahead) => ahead.as_secs_f64(),
            Err(behind) => -behind.duration().as_secs_f64(),
        };
        (step.abs() >= SMALLEST_STEP.as_secs_f64()).then_some(step)
    }
}
