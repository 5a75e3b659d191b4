//! Adds up any number of profiles in bounded memory.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::profile::{MAX_STACKS, Profile, RARE_STACKS, View};

#[derive(Default)]
pub struct Merged {
    /// Samples only weigh the same at the same frequency.
    by_frequency: BTreeMap<u32, Profile>,
    is_thinned: bool,
}

impl Merged {
    pub fn add(&mut self, profile: Profile) {
        match self.by_frequency.entry(profile.frequency_hz) {
            Entry::Vacant(first) => drop(first.insert(profile)),
            Entry::Occupied(sum) => {
                let sum = sum.into_mut();
                sum.absorb(&profile, View::ALL, |_| true);
                self.is_thinned |= sum.thin();
            }
        }
    }

    /// The sum, and notes on what had to be changed to make it.
    pub fn finish(mut self) -> (Profile, Vec<String>) {
        let (highest, mut sum) = self.by_frequency.pop_last().unwrap_or_default();
        let mut notes = Vec::new();
        for (frequency_hz, mut profile) in self.by_frequency {
            if frequency_hz == 0 {
                notes.push(format!("stacks without a frequency are counted as at {highest} Hz"));
            } else {
                profile.scale_to(highest);
                notes
                    .push(format!("samples taken at {frequency_hz} Hz are scaled to {highest} Hz"));
            }
            sum.absorb(&profile, View::ALL, |_| true);
        }
        if self.is_thinned {
            notes.push(format!(
                "there were over {MAX_STACKS} distinct stacks, so the rarest are merged under \
                 {RARE_STACKS}; ask about less to see them"
            ));
        }
        (sum, notes)
    }
}
