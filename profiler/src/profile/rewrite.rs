//! Changes the stacks that a profile already has. Totals stay exact, and frames keep their ids.

use foldhash::HashMap;

use super::{
    Frame, FrameId, Labels, LabelsId, Marker, Profile, Role, SampleKey, Stack, Verdict, View, label,
};

/// An entry while it is being changed.
pub(super) struct Draft {
    verdict: Verdict,
    pub frames: Vec<FrameId>,
    pub labels: LabelsId,
    pub pid: Option<u32>,
}

impl Profile {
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

    /// Changes the entries in their order. Those that become equal are summed.
    pub(super) fn rewrite(&mut self, mut change: impl FnMut(&mut Self, &mut Draft)) {
        let (stacks, entries) =
            (std::mem::take(&mut self.stacks), std::mem::take(&mut self.entries));
        let new_indexes = Vec::from_iter(entries.into_iter().map(|(key, samples)| {
            let Stack { verdict, frames } = stacks.get(key.stack);
            let mut draft =
                Draft { verdict, frames: frames.into(), labels: key.labels, pid: key.pid };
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
