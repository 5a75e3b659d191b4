//! Paces the store's upkeep, and says what it does to the history.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::metrics::Metrics;
use crate::profile::{Window, WindowKind};
use crate::query::local;
use crate::store::{Change, Urgency, Writer};
use crate::sys::allocator;

/// After a step, the upkeep rests this many times as long, unless the next window would not fit.
const REST: u32 = 3;
/// A loss that goes on is logged again after this long.
const REMINDER_TIME: Duration = Duration::from_hours(1);

pub struct StoreUpkeep {
    rested: Instant,
    has_logged_merging: bool,
    logged_unpushed: Option<Instant>,
    logged_deletion: Option<Instant>,
}

impl StoreUpkeep {
    pub fn new() -> Self {
        let rested = Instant::now();
        Self { rested, has_logged_merging: false, logged_unpushed: None, logged_deletion: None }
    }

    pub fn time_to_next_step(&self, writer: &Writer) -> Duration {
        match writer.urgency() {
            Urgency::Nothing => Duration::MAX,
            Urgency::Soon => self.rested.saturating_duration_since(Instant::now()),
            Urgency::Now => Duration::ZERO,
        }
    }

    pub fn step_if_due(&mut self, writer: &mut Writer, metrics: &Metrics) {
        if !self.time_to_next_step(writer).is_zero() {
            return;
        }
        let began = Instant::now();
        let change = writer.upkeep();
        // A sum takes megabytes, which nothing needs until the next one.
        allocator::trim();
        self.rested = Instant::now() + REST * began.elapsed();
        self.report(change, metrics);
        measure(writer, metrics);
        if writer.urgency() == Urgency::Nothing {
            log::debug!("the store's upkeep is done");
        }
    }

    fn report(&mut self, change: Change, metrics: &Metrics) {
        match change {
            Change::None | Change::Merged { recorded: 0, .. } => {}
            Change::Merged { recorded, unpushed } => {
                metrics.store_merged_windows.inc_by(recorded);
                if !std::mem::replace(&mut self.has_logged_merging, true) {
                    log::info!(
                        "the store has reached `max_store_size`, so old windows are merged into longer ones"
                    );
                }
                if unpushed > 0 && is_news(&mut self.logged_unpushed) {
                    log::warn!(
                        "the store is full of windows that wait to be pushed, so the oldest are \
                         merged and will not be pushed; fix the pushing, or raise `max_store_size`"
                    );
                }
            }
            Change::DeletedEarly(window) => {
                metrics.store_deleted_windows.inc_by(window.count);
                if is_news(&mut self.logged_deletion) {
                    log::warn!(
                        "the history up to {} is deleted before `retention`, as even merged it \
                         does not fit; raise `max_store_size`",
                        local(window.end())
                    );
                }
            }
        }
    }
}

/// Sets the gauges of the store.
pub fn measure(writer: &Writer, metrics: &Metrics) {
    let age = |time: Option<Timestamp>| {
        time.map_or(0, |it| Timestamp::now().duration_since(it).as_secs())
    };
    let start = |window: Window| window.start;
    let recorded = writer.windows().rev().take_while(|it| it.kind == WindowKind::Recorded).last();
    metrics.store_windows.set(writer.windows().len() as i64);
    metrics.store_bytes.set(writer.bytes() as i64);
    metrics.store_history.set(age(writer.windows().next().map(start)));
    metrics.store_full_resolution.set(age(recorded.map(start)));
}

fn is_news(logged: &mut Option<Instant>) -> bool {
    let is_news = logged.is_none_or(|time| time.elapsed() >= REMINDER_TIME);
    if is_news {
        *logged = Some(Instant::now());
    }
    is_news
}
