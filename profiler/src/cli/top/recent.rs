//! The last few intervals of samples.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use crate::pipeline::Recording;
use crate::profile::{Audience, Notes, Profile, View};

pub struct Recent {
    span: Duration,
    /// Each interval's profile with its log, oldest first.
    pub intervals: VecDeque<Profile>,
    pub sum: Profile,
    /// The notes since the start, and not only of these intervals.
    pub notes: Notes,
}

/// Whose samples are shown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    All,
    Process(u32),
    Thread(u32),
}

impl Recent {
    /// Keeps the intervals that cover `span`, and always the last.
    pub fn new(span: Duration) -> Self {
        Self { span, intervals: VecDeque::new(), sum: Profile::default(), notes: Notes::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.intervals.is_empty()
    }

    pub fn end(&self) -> Option<SystemTime> {
        end_of(self.intervals.back()?)
    }

    pub fn note_texts(&self) -> Vec<String> {
        self.notes.texts(self.sum.mode, Duration::ZERO, Audience::Command)
    }

    pub fn add(&mut self, Recording { profile, .. }: Recording) {
        profile.notes.iter().for_each(|(note, extent)| self.notes.add(note.clone(), extent));
        let place = self.intervals.partition_point(|it| it.started <= profile.started);
        self.intervals.insert(place, profile);
        // By the clock, as there is a gap after a pause.
        let end = self.end();
        let is_recent = |interval: &Profile| {
            let age =
                end.zip(end_of(interval)).and_then(|(last, its)| last.duration_since(its).ok());
            age.is_none_or(|age| age.is_zero() || age + interval.duration / 2 < self.span)
        };
        self.intervals.retain(is_recent);
        self.sum = self.sum_of(Scope::All);
    }

    pub fn sum_of(&self, scope: Scope) -> Profile {
        let mut sum = Profile::default();
        for interval in &self.intervals {
            (sum.mode, sum.frequency_hz) = (interval.mode, interval.frequency_hz);
            match scope {
                Scope::All => sum.add_profile(interval),
                Scope::Process(pid) => {
                    sum.add_profile(&interval.select(View::ALL, |it| it.pid.unwrap_or(0) == pid))
                }
                Scope::Thread(tid) => sum.add_profile(&interval.of_thread(tid)),
            }
        }
        sum
    }
}

fn end_of(interval: &Profile) -> Option<SystemTime> {
    interval.started?.checked_add(interval.duration)
}
