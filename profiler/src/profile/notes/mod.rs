//! What a profile lacks and why. Notes are stored with their profile, and add up with it.

mod note;
mod wording;

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

pub use self::note::{Note, SourceMapFault};
pub use self::wording::Audience;
use super::state::Mode;

/// A flood of one kind, such as a note for each file of a hung mount, hides no other kind.
const MAX_PER_CODE: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes(BTreeMap<Note, Extent>);

/// How much of a profile a note is about.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    /// Zero for a note that counts nothing.
    pub count: u64,
    /// The part of a sum's duration for which the note did not hold.
    pub absent: Duration,
    /// Further notes with this code were dropped.
    pub has_more: bool,
}

impl Notes {
    pub fn add(&mut self, note: Note, extent: Extent) {
        let (kind, is_peak) = (discriminant(&note), note.counts_a_peak());
        let sum = self.0.entry(note).or_default();
        sum.count = match is_peak {
            true => sum.count.max(extent.count),
            false => sum.count.saturating_add(extent.count),
        };
        sum.absent = sum.absent.saturating_add(extent.absent);
        sum.has_more |= extent.has_more;
        // The first in sorted order stay, so that a sum is the same however it was added up.
        let mut past_limit =
            self.0.iter_mut().filter(|(it, _)| discriminant(*it) == kind).skip(MAX_PER_CODE - 1);
        if let (Some((_, last)), Some((extra, _))) = (past_limit.next(), past_limit.next()) {
            last.has_more = true;
            let extra = extra.clone();
            self.0.remove(&extra);
        }
    }

    /// Says that a note without a count holds for all of a sum, whatever its parts have said.
    pub fn add_throughout(&mut self, note: Note) {
        self.0.insert(note, Extent::default());
    }

    /// Joins the notes of two profiles, each with its profile's duration.
    pub fn merge(&mut self, duration: Duration, other: &Self, other_duration: Duration) {
        for (_, extent) in self.0.iter_mut().filter(|(note, _)| !other.has(note)) {
            extent.absent = extent.absent.saturating_add(other_duration);
        }
        for (note, extent) in other.iter() {
            let before = if self.has(note) { Duration::ZERO } else { duration };
            self.add(
                note.clone(),
                Extent { absent: extent.absent.saturating_add(before), ..extent },
            );
        }
    }

    pub fn has(&self, note: &Note) -> bool {
        self.0.contains_key(note)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Note, Extent)> {
        self.0.iter().map(|(note, &extent)| (note, extent))
    }

    /// Whether the file is only an interpreter that cannot be read. Neither its symbols nor its frame
    /// pointers would then show the program's functions.
    pub fn is_unread_interpreter(&self, path: &str) -> bool {
        self.0.keys().any(|note| {
            matches!(note, Note::InterpreterUnread { file, is_embedded: false, .. } if **file == *path)
        })
    }

    /// The notes that belong in a summary's first lines.
    pub fn leading(&self) -> Self {
        Self(
            self.iter()
                .filter(|(note, _)| note.leads())
                .map(|(note, it)| (note.clone(), it))
                .collect(),
        )
    }

    /// The notes in words, for a profile of this mode and duration.
    pub fn texts(&self, mode: Mode, duration: Duration, audience: Audience) -> Vec<String> {
        let shown = self.iter().filter(|(note, _)| mode.has_waits() || !note.is_about_waits());
        let shown = Vec::from_iter(shown);
        let mut texts = Vec::new();
        for group in shown.chunk_by(|(one, _), (next, _)| one.code() == next.code()) {
            texts.extend(group.iter().map(|&(note, extent)| {
                let text = note.text(extent.count, audience);
                match extent.absent.is_zero() {
                    true => text,
                    false => {
                        wording::for_part(&text, duration.saturating_sub(extent.absent), duration)
                    }
                }
            }));
            texts.extend(group.iter().any(|(_, it)| it.has_more).then(|| wording::MORE.into()));
        }
        wording::join_kernel_lacks(texts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(10);

    fn sum(windows: &[Vec<(Note, u64)>]) -> Vec<String> {
        let (mut sum, mut duration) = (Notes::default(), Duration::ZERO);
        for window in windows {
            let mut notes = Notes::default();
            for (note, count) in window.iter().cloned() {
                notes.add(note, Extent { count, ..Extent::default() });
            }
            sum.merge(duration, &notes, WINDOW);
            duration += WINDOW;
        }
        sum.texts(Mode::Wall, duration, Audience::Service)
    }

    #[test]
    fn counts_add_up_and_peaks_do_not() {
        let window =
            |count| vec![(Note::SamplesLost, count), (Note::WaitsLeftOut { limit: 9 }, count)];
        let texts = sum(&[window(5), window(2)]);
        assert!(texts[0].starts_with("7 samples were lost"), "{texts:?}");
        assert!(texts[1].starts_with("the waits of 5 threads"), "{texts:?}");
    }

    #[test]
    fn a_note_of_some_windows_says_for_how_long_it_held() {
        let noted = || vec![(Note::CpuCameOnline, 0)];
        let texts = sum(&[vec![], noted(), vec![], noted(), vec![], vec![]]);
        assert!(texts[0].starts_with("for 20s of 1m: a CPU came online"), "{texts:?}");
    }

    #[test]
    fn a_flood_is_cut_alike_in_any_order_and_hides_no_other_kind() {
        let file = |number| vec![(Note::FileSetAside { file: format!("/{number}").into() }, 0)];
        let mut windows = Vec::from_iter((0..100).map(file).chain([vec![(Note::TicksMissed, 0)]]));
        let texts = sum(&windows);
        assert_eq!(texts.len(), MAX_PER_CODE + 2);
        assert_eq!(texts[MAX_PER_CODE], wording::MORE);
        windows.reverse();
        assert_eq!(sum(&windows), texts);
    }

    #[test]
    fn unread_tasks_lead_and_say_nothing_of_cpu_time() {
        let mut notes = Notes::default();
        let unread = Note::TasksUnread { runtime: "Go 1.18".into(), tasks: "goroutines".into() };
        [unread, Note::CpuCameOnline].into_iter().for_each(|it| notes.add(it, Extent::default()));
        let leading = |mode| notes.leading().texts(mode, WINDOW, Audience::Command);
        assert!(
            matches!(&leading(Mode::Wall)[..], [only] if only.contains("goroutines of Go 1.18"))
        );
        assert!(leading(Mode::Cpu).is_empty());
    }

    #[test]
    fn what_the_kernel_lacks_is_one_note() {
        let texts = sum(&[vec![(Note::NoWaitRegisters, 0), (Note::NoRepair, 0)]]);
        assert!(
            matches!(&texts[..], [only] if only.contains("frames; it also cannot run `repair`"))
        );
    }
}
