//! Paces the store's upkeep, and says what it does to the history.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;

use super::metrics::Metrics;
use crate::profile::{Window, WindowKind};
use crate::query::local;
use crate::store::{Change, Urgency, Writer};
use crate::sys::allocator;
use crate::text::cause;

/// After a step, the upkeep rests this many times as long, unless the next window would not fit.
const REST: u32 = 3;
/// A loss that goes on is logged again after this long.
const REMINDER_TIME: Duration = Duration::from_hours(1);

pub struct StoreUpkeep {
    rested: Instant,
    has_logged_merging: bool,
    /// The end of the history that has been deleted since the store last had room.
    deleted_up_to: Option<Timestamp>,
    /// When each warning was last logged.
    warned: HashMap<Warning, Instant>,
}

#[derive(PartialEq, Eq, Hash)]
enum Warning {
    Unpushed,
    Deleted,
    MergeFailed,
}

impl StoreUpkeep {
    pub fn new() -> Self {
        let (has_logged_merging, deleted_up_to, warned) = Default::default();
        Self { rested: Instant::now(), has_logged_merging, deleted_up_to, warned }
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
        if let Some(end) = self.deleted_up_to.take_if(|_| writer.urgency() != Urgency::Now)
            && self.is_news(Warning::Deleted)
        {
            log::warn!(
                "the history up to {} is deleted before `retention`, and more may follow, as merging \
                 makes no more room; raise `max_store_size`",
                local(end)
            );
        }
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
                if unpushed > 0 && self.is_news(Warning::Unpushed) {
                    log::warn!(
                        "the store is full of windows that wait to be pushed, so the oldest are \
                         merged and will not be pushed; fix the pushing, or raise `max_store_size`"
                    );
                }
            }
            Change::DeletedEarly(window) => {
                metrics.store_deleted_windows.inc_by(window.count);
                self.deleted_up_to = Some(window.end());
            }
            Change::MergeFailed(error) => {
                if self.is_news(Warning::MergeFailed) {
                    let cause = cause(&error);
                    log::warn!("cannot merge old windows: {cause}; check the store's file system");
                }
            }
        }
    }

    fn is_news(&mut self, warning: Warning) -> bool {
        let is_news = self.warned.get(&warning).is_none_or(|it| it.elapsed() >= REMINDER_TIME);
        self.warned.extend(is_news.then(|| (warning, Instant::now())));
        is_news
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
