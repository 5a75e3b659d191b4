//! Adds up any number of profiles in bounded memory.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::own::OwnRule;
use crate::profile::{Mode, Note, Profile, StackLimit, View};

pub struct Merged {
    /// Samples only weigh the same at the same frequency.
    by_frequency: BTreeMap<u32, Profile>,
    limit: StackLimit,
    has_merged_rare_stacks: bool,
}

impl Merged {
    pub fn new(limit: StackLimit) -> Self {
        Self { by_frequency: BTreeMap::new(), limit, has_merged_rare_stacks: false }
    }

    pub fn add(&mut self, profile: Profile) {
        let sum = match self.by_frequency.entry(profile.frequency_hz) {
            Entry::Vacant(first) => first.insert(profile),
            Entry::Occupied(mut sum) => {
                add(sum.get_mut(), &profile);
                sum.into_mut()
            }
        };
        if sum.merge_rare_stacks(self.limit, OwnRule::default_frames) {
            // Drops the frames that no stack has any more.
            *sum = sum.view(View::ALL);
            self.has_merged_rare_stacks = true;
        }
    }

    /// The sum, and remarks on what had to be changed to make it.
    pub fn finish(mut self) -> (Profile, Vec<String>) {
        let (highest, mut sum) = self.by_frequency.pop_last().unwrap_or_default();
        let mut remarks = Vec::new();
        for (frequency_hz, mut profile) in self.by_frequency {
            if frequency_hz == 0 {
                remarks.push(format!("stacks without a frequency are counted as at {highest} Hz"));
            } else {
                profile.scale_to(highest);
                remarks
                    .push(format!("samples taken at {frequency_hz} Hz are scaled to {highest} Hz"));
            }
            add(&mut sum, &profile);
        }
        if self.has_merged_rare_stacks && sum.notes.has(&Note::RareStacksMergedInStore) {
            sum.notes.add_throughout(Note::RareStacksMergedInStore);
        } else if self.has_merged_rare_stacks {
            sum.add_note(Note::RareStacksMergedInSum);
        }
        (sum, remarks)
    }
}

/// A sum that lacks some running time only knows about waits. An empty profile has no say.
fn add(sum: &mut Profile, other: &Profile) {
    if sum.entry_count() == 0 || (other.mode == Mode::OffCpu && other.entry_count() > 0) {
        sum.mode = other.mode;
    }
    sum.add_profile(other);
}
