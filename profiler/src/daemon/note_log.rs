//! Logs a note when it begins to hold, and not again for each window that has it.

use std::time::{Duration, Instant};

use indexmap::IndexMap;

use crate::profile::{Audience, Note, Notes};

/// A note that no window has had for this long is news again.
const QUIET_TIME: Duration = Duration::from_mins(10);
/// The most notes that are remembered: several times what a window can have, so a lasting one is
/// never forgotten.
const MAX_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct NoteLog {
    last_seen: IndexMap<Note, Instant>,
}

impl NoteLog {
    /// The lines to log for a window that ends `now`.
    pub fn news(&mut self, notes: &Notes, now: Instant) -> Vec<String> {
        let new =
            notes.iter().filter(|&(note, _)| self.last_seen.insert(note.clone(), now).is_none());
        let lines = new.map(|(note, extent)| note.text(extent.count, Audience::Service)).collect();
        self.last_seen.retain(|_, &mut seen| now - seen < QUIET_TIME);
        self.last_seen.sort_by(|_, one, _, other| other.cmp(one));
        self.last_seen.truncate(MAX_REMEMBERED);
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Extent;

    fn notes(all: impl IntoIterator<Item = Note>) -> Notes {
        let mut notes = Notes::default();
        all.into_iter().for_each(|note| notes.add(note, Extent::default()));
        notes
    }

    #[test]
    fn every_new_note_is_logged_and_one_that_lasts_only_once() {
        let (mut log, start) = (NoteLog::default(), Instant::now());
        for pid in 0..2 * MAX_REMEMBERED as u32 {
            let window = notes([Note::NoRepair, Note::NoRoomForMappings { pid }]);
            let lines = log.news(&window, start + Duration::from_millis(100) * pid);
            assert_eq!(lines.len(), if pid == 0 { 2 } else { 1 });
        }
        assert_eq!(log.last_seen.len(), MAX_REMEMBERED);
    }

    #[test]
    fn a_note_is_logged_again_only_after_a_long_pause() {
        let (mut log, mut now) = (NoteLog::default(), Instant::now());
        let logged = [Duration::ZERO, QUIET_TIME / 2, QUIET_TIME].map(|pause| {
            now += pause;
            log.news(&Notes::default(), now);
            log.news(&notes([Note::SamplesLost]), now).len()
        });
        assert_eq!(logged, [1, 0, 1]);
    }
}
