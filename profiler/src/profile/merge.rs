//! Adds profiles up, and leaves out the detail that was not asked for.

use std::borrow::Cow;

use super::{Entry, Frame, FrameId, Mode, Profile, Role, SampleKey, Stack, label};

/// Which detail to keep.
#[derive(Clone, Copy, Default)]
pub struct View {
    /// Lines, and the addresses of sampled instructions.
    pub lines: bool,
    pub threads: bool,
    pub inlined: bool,
    pub kernel: bool,

    pub pids: bool,
    pub command_lines: bool,
}

impl View {
    pub const ALL: Self = Self {
        lines: true,
        threads: true,
        inlined: true,
        kernel: true,
        pids: true,
        command_lines: true,
    };

    pub fn union(self, other: Self) -> Self {
        Self {
            lines: self.lines || other.lines,
            threads: self.threads || other.threads,
            inlined: self.inlined || other.inlined,
            kernel: self.kernel || other.kernel,
            pids: self.pids || other.pids,
            command_lines: self.command_lines || other.command_lines,
        }
    }

    fn frame(self, frame: &Frame) -> Option<Cow<'_, Frame>> {
        match frame.role {
            Role::Thread if !self.threads => None,
            _ if frame.is_inlined && !self.inlined => None,
            Role::Kernel if !self.kernel => None,

            _ if !self.lines
                && (frame.line.is_some()
                    || frame.start_line.is_some()
                    || frame.address.is_some()) =>
            {
                Some(Cow::Owned(frame.without_lines()))
            }
            _ => Some(Cow::Borrowed(frame)),
        }
    }
}

impl Profile {
    /// The detail that the profile has.
    pub fn detail(&self) -> View {
        let has = |role| self.frames.iter().any(|frame| frame.role == role);
        View {
            lines: self.frames.iter().any(|frame| frame.line.is_some()),
            threads: has(Role::Thread),
            inlined: self.frames.iter().any(|frame| frame.is_inlined),
            kernel: has(Role::Kernel),
            pids: self.entries.keys().any(|key| key.pid.is_some()),
            command_lines: self.label_sets.iter().any(|it| it.has(label::COMMAND_LINE)),
        }
    }

    /// A copy with only the frames that its stacks use.
    pub fn view(&self, view: View) -> Self {
        self.select(view, |_| true)
    }

    /// A copy with only the wanted entries, and their part of the log.
    pub fn select(&self, view: View, is_wanted: impl Fn(Entry<'_>) -> bool) -> Self {
        let mut selected =
            Self { mode: self.mode, frequency_hz: self.frequency_hz, ..Self::default() };
        let new_indexes = selected.add_entries(self, view, is_wanted);
        Self { log: self.log.as_ref().map(|log| log.renumbered(&new_indexes)), ..selected }
    }

    /// A copy with only the samples that `mode` takes.
    pub fn in_mode(&self, mode: Mode) -> Self {
        Self { mode, ..self.select(View::ALL, |entry| mode.includes(entry.state)) }
    }

    /// A copy with only the logged samples of one thread.
    pub fn of_thread(&self, tid: u32) -> Self {
        let mut thread = self.view(View::ALL);
        let samples = Vec::from_iter(thread.logged_samples().filter(|sample| sample.tid == tid));
        (thread.entries, thread.log) = Default::default();
        samples.into_iter().for_each(|sample| thread.record(sample));
        thread
    }

    /// Adds the sums of a profile that has the same frequency.
    pub fn add_profile(&mut self, other: &Self) {
        self.add_entries(other, View::ALL, |_| true);
    }

    /// Returns the index that each of the other profile's entries has here, if it was wanted.
    fn add_entries(
        &mut self,
        other: &Self,
        view: View,
        is_wanted: impl Fn(Entry<'_>) -> bool,
    ) -> Vec<Option<usize>> {
        self.command_runs = match (self.command_runs, other.command_runs) {
            (0, runs) if self.entries.is_empty() && self.duration.is_zero() => runs,
            (0, _) | (_, 0) => 0,
            (ours, theirs) => ours.saturating_add(theirs),
        };
        let is_first = self.entries.is_empty() && self.duration.is_zero();
        self.heap = if is_first { other.heap.clone() } else { self.heap.of_sum(&other.heap) };
        self.has_failed_run |= other.has_failed_run;
        let mut other_notes = other.notes.clone();
        let mut our_frames = other.by_frame(|_| None);
        let (mut our_labels, mut frames) = (vec![None; other.label_sets.iter().len()], Vec::new());
        let mut add = |key: &SampleKey, entry: Entry<'_>| {
            frames.clear();
            frames.extend(entry.stack.frames.iter().filter_map(|&id| {
                *our_frames[id]
                    .get_or_insert_with(|| Some(self.intern_cow(view.frame(other.frame(id))?)))
            }));
            let key = SampleKey {
                stack: self.intern_stack(Stack { frames: &frames, ..entry.stack }),
                labels: *our_labels[key.labels.0 as usize].get_or_insert_with(|| {
                    let is_wanted = |key: &str| view.command_lines || key != label::COMMAND_LINE;
                    self.label_sets.intern(&entry.labels.only(is_wanted), &mut other_notes)
                }),
                pid: key.pid.filter(|_| view.pids),
                state: key.state,
            };
            self.add_to_entry(key, entry.samples)
        };
        let entries = other.entries.keys().zip(other.entries());
        let new_indexes = entries.map(|(key, it)| is_wanted(it).then(|| add(key, it))).collect();
        self.notes.merge(self.duration, &other_notes, other.duration);
        self.lost = self.lost.saturating_add(other.lost);
        self.duration = self.duration.saturating_add(other.duration);
        self.started = self.started.into_iter().chain(other.started).min();
        new_indexes
    }

    /// Gives each stack the samples that it would have had at a higher frequency.
    pub fn scale_to(&mut self, frequency_hz: u32) {
        let factor = f64::from(frequency_hz) / f64::from(self.frequency_hz);
        let mut scale = Scale::by(factor);
        self.entries.values_mut().for_each(|samples| *samples = scale.next(*samples));
        self.frequency_hz = frequency_hz;
    }

    fn intern_cow(&mut self, frame: Cow<'_, Frame>) -> FrameId {
        let known = self.frames.get_index_of(&*frame).map(|index| FrameId(index as u32));
        known.unwrap_or_else(|| self.intern(frame.into_owned()))
    }
}

/// Multiplies counts, and carries each rounding error on to the next so that their sum is right.
pub struct Scale {
    factor: f64,
    carried: f64,
}

impl Scale {
    pub fn by(factor: f64) -> Self {
        Self { factor, carried: 0.0 }
    }

    pub fn next(&mut self, count: u64) -> u64 {
        let exact = count as f64 * self.factor + self.carried;
        self.carried = exact - exact.round();
        exact.round() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_counts_are_not_rounded_away() {
        let mut scale = Scale::by(0.25);
        assert_eq!((0..1000).map(|_| scale.next(1)).sum::<u64>(), 250);
    }
}
