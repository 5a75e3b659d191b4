//! Changes the stacks that a profile already has. Totals stay exact, and frames keep their ids.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::{
    Entry, Frame, FrameId, KnownLabel, Labels, LabelsId, Marker, Profile, Role, SampleKey, Stack,
    Verdict, View, label,
};

/// Stands where the frames in which rare stacks differed have been taken out.
pub const RARE_STACKS: &str = "[rare stacks]";
/// The most entries of a profile, which typically take about 30 MB.
const MAX_ENTRIES: usize = 100_000;
/// A merged stack no longer says which process had it, so there is more room if that is the question.
const MAX_ENTRIES_BY_PROCESS: usize = 1_000_000;

/// An entry while it is being changed.
struct Draft {
    verdict: Verdict,
    frames: Vec<FrameId>,
    labels: LabelsId,
    pid: Option<u32>,
    samples: u64,
}

impl Profile {
    /// Past [`MAX_ENTRIES`], cuts the middle out of the rarest stacks, and returns true. The counts
    /// of verdicts, culprits, processes and leaves stay exact.
    pub fn merge_rare_stacks(&mut self, by_process: bool) -> bool {
        self.merge_rare_stacks_past(if by_process { MAX_ENTRIES_BY_PROCESS } else { MAX_ENTRIES })
    }

    /// Gives each process a first frame of its own: `NAME (pid N): COMMAND LINE`.
    pub fn separate_processes(&mut self) {
        self.rewrite(|profile, draft| {
            let root =
                draft.frames.first_mut().filter(|it| profile.frame(**it).role == Role::Process);
            let Some((root, pid)) = root.zip(draft.pid) else { return };
            let line = profile.label_sets[draft.labels].value(label::COMMAND_LINE);
            let line = line.map(|line| format!(": {line}")).unwrap_or_default();
            let name = format!("{} (pid {pid}){line}", profile.frame(*root).name);
            *root = profile.intern(Frame::new(Role::Process, name));
        });
    }

    /// Puts a marker in place of the outermost frames of each stack that has more than `limit`.
    pub fn limit_depth(&mut self, limit: usize) {
        let marker = self.intern(Marker::TooDeep.into());
        self.rewrite(|profile, draft| {
            if draft.frames.len() > limit {
                let stack = Stack { verdict: draft.verdict, frames: &draft.frames };
                let roots = 1 + usize::from(profile.task_root(stack).is_some());
                let kept = draft.frames.len() + roots + 1 - limit;
                let is_inlined = |&&id: &&FrameId| profile.frame(id).is_inlined;
                let orphaned = draft.frames[kept..].iter().take_while(is_inlined).count();
                draft.frames.splice(roots..kept + orphaned, [marker]);
                draft.verdict = draft.verdict.max(Verdict::TooDeep);
            }
        });
    }

    /// Replaces these frames in every stack that has them.
    pub fn replace_frames(&mut self, replacements: &HashMap<FrameId, FrameId>) {
        self.rewrite(|_, draft| {
            draft.frames.iter_mut().for_each(|id| *id = *replacements.get(id).unwrap_or(id));
        });
    }

    /// Gives each entry the labels that `change` makes of its own.
    pub fn relabel(&mut self, change: impl Fn(&Labels) -> Labels) {
        let old = std::mem::take(&mut self.label_sets);
        let new = Vec::from_iter(old.iter().map(|labels| self.intern_labels(&change(labels))));
        self.rewrite(|_, draft| draft.labels = new[draft.labels.0 as usize]);
    }

    /// Drops the entries that have no samples, and the frames that only they have. Frame ids change.
    pub fn drop_empty_entries(&mut self) {
        let kept = self.select(View::ALL, |entry| entry.samples > 0);
        let notes = std::mem::take(&mut self.notes);
        *self = Self { notes, ..kept };
    }

    pub(super) fn merge_rare_stacks_past(&mut self, limit: usize) -> bool {
        if self.entries.len() <= limit {
            return false;
        }
        // Without some room to spare, each new batch would have all stacks rewritten again.
        if self.drop_addresses() && self.entries.len() <= limit - limit / 10 {
            return false;
        }
        let mut counts = Vec::from_iter(self.entries.values().copied());
        let rank = counts.len() - limit / 4 - 1;
        let most_of_rare = *counts.select_nth_unstable(rank).1;
        let gap = self.intern(Frame::new(Role::Marker, RARE_STACKS));
        let leaves_few_enough = |&depth: &usize| {
            let (mut distinct, mut frames) = (HashSet::default(), Vec::new());
            let mut rare = self.entries().filter(|entry| entry.samples <= most_of_rare);
            rare.all(|Entry { stack, labels, .. }| {
                let shared = labels.only(survives_merging);
                stack.frames.clone_into(&mut frames);
                self.cut_middle(&mut frames, depth, gap);
                distinct.insert(FixedState::default().hash_one((stack.verdict, &frames, shared)));
                distinct.len() <= limit / 4
            })
        };
        let depth = [64, 32, 24, 16, 12, 8, 4, 2].into_iter().find(leaves_few_enough).unwrap_or(1);
        self.rewrite(|profile, draft| {
            if draft.samples <= most_of_rare {
                profile.cut_middle(&mut draft.frames, depth, gap);
                let shared = profile.label_sets[draft.labels].only(survives_merging);
                (draft.pid, draft.labels) = (None, profile.intern_labels(&shared));
            }
        });
        true
    }

    /// Addresses must never cost a stack its callers. Returns whether any stack had one.
    fn drop_addresses(&mut self) -> bool {
        let addressed = self.frames.iter().zip(0..).filter(|(frame, _)| frame.address.is_some());
        let plain =
            Vec::from_iter(addressed.map(|(it, id)| (id, Frame { address: None, ..it.clone() })));
        let plain =
            HashMap::from_iter(plain.into_iter().map(|(id, it)| (FrameId(id), self.intern(it))));
        if !plain.is_empty() {
            self.replace_frames(&plain);
        }
        !plain.is_empty()
    }

    /// Keeps the first `depth` frames, a task's root, the markers, the culprits and the leaf.
    fn cut_middle(&self, frames: &mut Vec<FrameId>, depth: usize, gap: FrameId) {
        let is_task = self.task_root(Stack { verdict: Verdict::Complete, frames }).is_some();
        let depth = if is_task { depth.max(2) } else { depth };
        let depth = frames.iter().take(depth).take_while(|&&id| id != gap).count();
        let [middle @ .., _leaf] = &frames[depth..] else { return };
        let is_kept = |&id: &FrameId| {
            let frame = self.frame(id);
            frame.blame.is_some() || (frame.role == Role::Marker && id != gap)
        };
        if !middle.iter().all(is_kept) {
            let kept =
                Vec::from_iter([gap].into_iter().chain(middle.iter().copied().filter(is_kept)));
            frames.splice(depth..frames.len() - 1, kept);
        }
    }

    /// Entries that become equal are summed.
    fn rewrite(&mut self, mut change: impl FnMut(&mut Self, &mut Draft)) {
        let (stacks, entries) =
            (std::mem::take(&mut self.stacks), std::mem::take(&mut self.entries));
        let new_indexes = Vec::from_iter(entries.into_iter().map(|(key, samples)| {
            let Stack { verdict, frames } = stacks.get(key.stack);
            let mut draft =
                Draft { verdict, frames: frames.into(), labels: key.labels, pid: key.pid, samples };
            change(self, &mut draft);
            let stack = self.intern_stack(Stack { verdict: draft.verdict, frames: &draft.frames });
            Some(self.add_to_entry(
                SampleKey { stack, labels: draft.labels, pid: draft.pid, ..key },
                samples,
            ))
        }));
        self.log = self.log.take().map(|log| log.renumbered(&new_indexes));
    }
}

/// Whether a rare stack keeps the label. A command line or another tool's label would keep it rare.
fn survives_merging(key: &str) -> bool {
    key != label::COMMAND_LINE && KnownLabel::of(key).is_some()
}
