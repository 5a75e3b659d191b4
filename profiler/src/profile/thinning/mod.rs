//! Bounds a profile by merging its rarest stacks. Every sample stays, with its process's name, its
//! known labels, its state and its verdict.
//!
//! Rare stacks with the same [landmarks] are a *family*. Some of a family become one stack, which has
//! the callers that they share, and [`RARE_STACKS`] wherever frames have been taken out:
//!
//! ```text
//! app;main;serve;parse;token;memcpy   1
//! app;main;serve;render;memcpy        1    ->    app;main;serve;[rare stacks];memcpy   2
//! ```

mod landmarks;
#[cfg(test)]
mod tests;
mod tree;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use self::landmarks::{Landmarks, Ranking};
pub use self::landmarks::{RARE_FUNCTIONS, RARE_STACKS};
use self::tree::{Row, depths_within};
use super::{ByFrame, Frame, FrameId, KnownLabel, LabelsId, Profile, Role, State, Verdict, label};

/// Past so many processes of one name, such as a build's compilers, the small ones lose their pids.
/// The number falls towards the second where there is little room.
const PIDS_PER_NAME: [usize; 2] = [64, 8];

#[derive(Clone, Copy)]
pub struct StackLimit {
    /// A profile with more entries than this is thinned.
    pub most: usize,
    /// About how many entries stay.
    pub kept: usize,
    /// Whether rare functions, and the culprits that repair has got past, may go too. If not, a
    /// profile with very many functions stays above the limit.
    pub is_strict: bool,
}

impl StackLimit {
    /// 100,000 entries typically take 30 MB. There is more room if the question is which process had a stack.
    pub fn of_recording(by_process: bool) -> Self {
        let most = if by_process { 1_000_000 } else { 100_000 };
        Self { most, kept: most / 2, is_strict: false }
    }

    pub fn strict(most: usize, kept: usize) -> Self {
        Self { most, kept, is_strict: true }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Family {
    landmarks: Vec<FrameId>,
    labels: LabelsId,
    pid: Option<u32>,
    state: State,
    verdict: Verdict,
}

/// How much a family matters.
struct Importance {
    /// The weight of one sample. Rarity is judged among the samples of one name with the same labels,
    /// which get a tenth of the detail if they are a hundredth of all. So a quiet service keeps its stacks.
    weight_per_sample: f64,
    weight: f64,
    /// The family's pid stays if this many of its name may.
    pids_needed: usize,
}

impl Family {
    /// A process's name and its labels.
    fn owner(&self) -> (Option<FrameId>, LabelsId) {
        (self.landmarks.first().copied(), self.labels)
    }
}

impl Profile {
    /// Thins a profile that is past the limit, and returns whether any stacks were merged. Frames
    /// keep their ids. `own_frames` tells the program's own functions, which are a sort of landmark.
    pub fn merge_rare_stacks(
        &mut self,
        limit: StackLimit,
        own_frames: impl FnOnce(&Self) -> ByFrame<bool>,
    ) -> bool {
        if self.entries.len() <= limit.most {
            return false;
        }
        // Without some room to spare, each new batch would have all stacks rewritten again.
        if self.drop_addresses() && self.entries.len() <= limit.most - limit.most / 10 {
            return false;
        }
        let gap = self.intern(Frame::new(Role::Marker, RARE_STACKS));
        let landmarks = Landmarks::of(self, &own_frames(self), gap, !limit.is_strict);
        let (families, family_of) = self.families(&landmarks);
        let importance = importance(&families);
        let weighed = families.keys().zip(&importance).flat_map(|(family, importance)| {
            family.landmarks.iter().map(|&id| (id, importance.weight))
        });
        let ranking =
            if limit.is_strict { landmarks.rank(self, weighed) } else { Ranking::default() };

        // Fewer functions and pids make fewer families, which leaves room for their callers.
        let (mut functions, [mut pids, least_pids]) = (limit.kept / 2, PIDS_PER_NAME);
        let (joined, joined_into) = loop {
            let mut joined = IndexSet::<_, RandomState>::default();
            let joined_into =
                Vec::from_iter(families.keys().zip(&importance).map(|(it, importance)| {
                    let landmarks =
                        it.landmarks.iter().map(|&id| ranking.rename(id, functions)).collect();
                    let pid = it.pid.filter(|_| importance.pids_needed <= pids);
                    joined.insert_full(Family { landmarks, pid, ..*it }).0
                }));
            if joined.len() <= limit.kept / 2 || functions == 0 {
                break (joined, joined_into);
            }
            (functions, pids) = match limit.is_strict {
                true => (functions / 2, least_pids.max(pids / 2)),
                // No function is ranked, so only the pids can go.
                false => (0, 0),
            };
        };

        let mut rows = Vec::from_iter(self.entries().zip(&family_of).enumerate().map(
            |(entry, (it, &family))| Row {
                entry,
                family: joined_into[family],
                callers: it.stack.frames.split(|&id| id == gap).next().unwrap_or_default(),
                weight: it.samples as f64 * importance[family].weight_per_sample,
            },
        ));
        let depths = depths_within(&mut rows, limit.kept.max(joined.len() + limit.kept / 4));
        let mut changes = depths.into_iter().zip(family_of);
        self.rewrite(|_, draft| {
            if let Some((Some(depth), family)) = changes.next() {
                let Family { pid, labels, .. } = joined[joined_into[family]];
                draft.frames =
                    landmarks.cut(&draft.frames, depth, |id| ranking.rename(id, functions));
                (draft.pid, draft.labels) = (pid, labels);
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

    /// The families with their samples, and the index of each entry's.
    fn families(
        &mut self,
        landmarks: &Landmarks,
    ) -> (IndexMap<Family, u64, RandomState>, Vec<usize>) {
        // A command line or another tool's label would keep a stack rare.
        let is_shared = |key: &str| key != label::COMMAND_LINE && KnownLabel::of(key).is_some();
        let labels = Vec::from_iter(self.label_sets.iter().map(|it| it.only(is_shared)));
        let labels = Vec::from_iter(labels.iter().map(|it| self.intern_labels(it)));
        let mut families = IndexMap::<_, u64, RandomState>::default();
        let family_of = Vec::from_iter(self.entries.iter().map(|(key, samples)| {
            let stack = self.stack(key.stack);
            let family = families.entry(Family {
                landmarks: landmarks.cut(stack.frames, 0, |id| id),
                labels: labels[key.labels.0 as usize],
                pid: key.pid,
                state: key.state,
                verdict: stack.verdict,
            });
            let index = family.index();
            *family.or_default() += samples;
            index
        }));
        (families, family_of)
    }
}

fn importance(families: &IndexMap<Family, u64, RandomState>) -> Vec<Importance> {
    let mut owners = HashMap::<_, (u64, HashMap<Option<u32>, u64>)>::default();
    for (family, samples) in families {
        let (total, by_pid) = owners.entry(family.owner()).or_default();
        *total += samples;
        *by_pid.entry(family.pid).or_default() += samples;
    }
    Vec::from_iter(families.iter().map(|(family, &samples)| {
        let (total, by_pid) = &owners[&family.owner()];
        let weight_per_sample = (*total.max(&1) as f64).sqrt().recip();
        Importance {
            weight_per_sample,
            weight: samples as f64 * weight_per_sample,
            pids_needed: by_pid.len().min(total.div_ceil(by_pid[&family.pid].max(1)) as usize),
        }
    }))
}
