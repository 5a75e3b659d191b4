//! The work of the analysis thread: resolves each batch, and sums its samples window by window.

use std::time::Duration;

use crate::profile::{Note, Origin, Profile, StackLimit, View};
use crate::resolve::{Batch, Resolver};
use crate::runtime::FoundRuntime;
use crate::sys::clock::Time;
use crate::sys::usage::Usage;

/// Frames and addresses that are cached from one window to the next, at about 100 bytes each.
const MAX_CACHED: usize = 100_000;
/// The caches are cleared this often, so that rare addresses and code that is gone do not pile up.
const CACHE_LIFETIME: Duration = Duration::from_mins(4);

pub struct AnalyzedWindow {
    pub profile: Profile,
    pub symbolizer_usage: Usage,
    pub runtimes: Vec<FoundRuntime>,
}

#[derive(Default)]
pub struct Analysis {
    resolver: Resolver,
    profile: Profile,
    by_process: bool,
    cached_since: Time,
    is_between_windows: bool,
}

impl Analysis {
    pub fn new(resolver: Resolver, keeps_log: bool, by_process: bool) -> Self {
        let profile = if keeps_log { Profile::with_log() } else { Profile::default() };
        Self { resolver, profile, by_process, cached_since: Time::now(), ..Self::default() }
    }

    /// Returns how many of the samples have a whole stack.
    pub fn add(&mut self, batch: Batch) -> u64 {
        if std::mem::take(&mut self.is_between_windows) {
            self.clear_caches_if_due(Time::now());
        }
        let mut whole = 0;
        for sample in self.resolver.resolve(batch, &mut self.profile) {
            if self.profile.stack(sample.stack).verdict.is_whole() {
                whole += u64::from(sample.weight);
            }
            self.profile.record(sample);
        }
        self.resolver.end_batch(&mut self.profile);
        let own_frames = |it: &Profile| it.by_frame(|frame| frame.origin == Some(Origin::Program));
        if self.profile.merge_rare_stacks(StackLimit::of_recording(self.by_process), own_frames) {
            self.profile.add_note(Note::RareStacksMerged);
        }
        whole
    }

    /// Returns the samples since the last call.
    pub fn close_window(&mut self) -> AnalyzedWindow {
        let runtimes = self.resolver.end_window(&mut self.profile);
        let profile = self.profile.view(View::ALL);
        self.profile.clear_samples();
        self.is_between_windows = true;
        AnalyzedWindow { profile, symbolizer_usage: self.resolver.symbolizer_usage(), runtimes }
    }

    /// May only be called while the profile has no samples.
    fn clear_caches_if_due(&mut self, now: Time) {
        if self.profile.frame_count() + self.resolver.cached_addresses() > MAX_CACHED
            || now.since(self.cached_since) > CACHE_LIFETIME
        {
            self.cached_since = now;
            self.profile.clear();
            self.resolver.clear_frames();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Frame, Role};

    fn with_frames(count: usize) -> Analysis {
        let mut analysis = Analysis::new(Resolver::default(), false, false);
        for name in 0..count {
            analysis.profile.intern(Frame::new(Role::Native, name.to_string()));
        }
        analysis
    }

    #[test]
    fn frames_are_dropped_once_they_are_old() {
        let mut analysis = with_frames(1);
        let expiry = analysis.cached_since.0 + CACHE_LIFETIME.as_nanos() as u64;
        analysis.clear_caches_if_due(Time(expiry));
        assert_eq!(analysis.profile.frame_count(), 1);
        analysis.clear_caches_if_due(Time(expiry + 1));
        assert_eq!(analysis.profile.frame_count(), 0);
    }

    #[test]
    fn no_frame_is_dropped_within_a_window() {
        let mut analysis = with_frames(MAX_CACHED + 1);
        analysis.add(Batch::default());
        analysis.close_window();
        assert_eq!(analysis.profile.frame_count(), MAX_CACHED + 1);
        analysis.add(Batch::default());
        assert_eq!(analysis.profile.frame_count(), 0);
    }
}
