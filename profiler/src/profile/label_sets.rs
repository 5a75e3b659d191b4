//! Interns sets of labels, and bounds those of other tools, which may label each request apart.

use std::ops::Index;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::label::{KnownLabel, Labels};
use super::notes::{Extent, Note, Notes};
use super::sample::LabelsId;

/// The most keys of a profile, besides the known ones. Further keys are dropped.
pub(super) const MAX_KEYS: usize = 32;
/// The most values of one such key. Further values become [`OTHER`].
pub(super) const MAX_VALUES: usize = 10_000;
pub(super) const OTHER: &str = "[other]";

#[derive(Default)]
pub struct LabelSets {
    sets: IndexSet<Labels, RandomState>,
    /// The values of each key that has a limit.
    values: HashMap<String, HashSet<Arc<str>>>,
}

impl LabelSets {
    /// Adds to `notes` if a label is past a limit.
    pub fn intern(&mut self, labels: &Labels, notes: &mut Notes) -> LabelsId {
        let index = self.sets.get_index_of(labels).unwrap_or_else(|| {
            let admitted = labels.clone().into_iter().filter_map(|(key, value)| {
                let value = self.admit(&key, value, notes)?;
                Some((key, value))
            });
            let admitted = admitted.collect();
            self.sets.insert_full(admitted).0
        });
        LabelsId(index as u32)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Labels> {
        self.sets.iter()
    }

    /// The value to store, or None if there is no room for the key.
    fn admit(&mut self, key: &str, value: Arc<str>, notes: &mut Notes) -> Option<Arc<str>> {
        let known = KnownLabel::of(key);
        let Some(limit) = known.map_or(Some(MAX_VALUES), |known| known.max_values) else {
            return Some(value);
        };
        let other_keys = || self.values.keys().filter(|it| KnownLabel::of(it).is_none()).count();
        if known.is_none() && !self.values.contains_key(key) && other_keys() >= MAX_KEYS {
            notes.add(Note::TooManyLabelKeys { limit: MAX_KEYS }, Extent::default());
            return None;
        }
        let values = self.values.entry(key.into()).or_default();
        if let Some(known) = values.get(&value) {
            return Some(known.clone());
        }
        if *value == *OTHER {
            return Some(value);
        }
        if values.len() >= limit {
            let note = Note::TooManyLabelValues { key: key.into(), limit };
            notes.add(note, Extent::default());
            return Some(OTHER.into());
        }
        values.insert(value.clone());
        Some(value)
    }
}

impl Index<LabelsId> for LabelSets {
    type Output = Labels;

    fn index(&self, id: LabelsId) -> &Labels {
        &self.sets[id.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::label::ROUTE;

    #[test]
    fn routes_are_capped_though_they_are_known() {
        let (mut sets, mut notes) = (LabelSets::default(), Notes::default());
        for number in 0..2000 {
            sets.intern(&Labels::from_iter([(ROUTE, format!("/{number}").into())]), &mut notes);
        }
        assert_eq!(sets.iter().len(), 501);
        assert_eq!(sets.iter().last().unwrap().value(ROUTE), Some(OTHER));
        assert!(notes.has(&Note::TooManyLabelValues { key: ROUTE.into(), limit: 500 }));
    }
}
