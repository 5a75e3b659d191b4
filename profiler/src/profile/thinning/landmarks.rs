//! The frames of a stack that tables count: its markers and culprits, and its innermost function of
//! each sort. A rare stack keeps these, so that its time goes to no other function.

use foldhash::HashMap;

use crate::profile::{ByFrame, Frame, FrameId, Origin, Profile, Role};

/// Stands where the frames in which rare stacks differed have been taken out.
pub const RARE_STACKS: &str = "[rare stacks]";
/// Stands for a landmark that is itself too rare to keep.
pub const RARE_FUNCTIONS: &str = "[rare functions]";

pub struct Landmarks {
    facts: ByFrame<Facts>,
    /// The frame [`RARE_STACKS`].
    pub gap: FrameId,
    /// Whether a culprit is a landmark even where repair has got past it.
    has_all_culprits: bool,
}

#[derive(Clone, Copy)]
struct Facts {
    role: Role,
    /// A bit for each sort of function of which a stack keeps its innermost.
    sorts: u8,
    is_culprit: bool,
    is_inlined: bool,
    is_own: bool,
}

/// The place of each landmark by weight, and what stands for it if it is left out.
#[derive(Default)]
pub struct Ranking(HashMap<FrameId, (usize, FrameId)>);

impl Landmarks {
    pub fn of(
        profile: &Profile,
        own: &ByFrame<bool>,
        gap: FrameId,
        has_all_culprits: bool,
    ) -> Self {
        let facts = profile.frames().zip(&own.0).map(|(frame, &is_own)| {
            let is_user_code = frame.is_code() && frame.role != Role::Kernel;
            let sorts = [frame.is_code(), is_user_code, frame.source_language().is_some(), is_own];
            Facts {
                role: frame.role,
                sorts: sorts
                    .into_iter()
                    .fold(0, |bits, is_of_sort| bits << 1 | u8::from(is_of_sort)),
                is_culprit: frame.blame.is_some(),
                is_inlined: frame.is_inlined,
                is_own,
            }
        });
        Self { facts: ByFrame(facts.collect()), gap, has_all_culprits }
    }

    /// The root and the first `depth` frames, and then the landmarks as `rename` gives them.
    pub fn cut(
        &self,
        frames: &[FrameId],
        depth: usize,
        rename: impl Fn(FrameId) -> FrameId,
    ) -> Vec<FrameId> {
        let depth = depth.max(1).min(frames.len());
        let (mut kept, mut below) = (Vec::with_capacity(depth + 16), frames.len());
        for at in self.positions(frames).take_while(|&at| at >= depth) {
            kept.extend((at + 1 < below).then_some(self.gap));
            kept.push(rename(frames[at]));
            below = at;
        }
        kept.extend((depth < below).then_some(self.gap));
        kept.extend(frames[..depth].iter().rev());
        kept.reverse();
        kept
    }

    /// Ranks the functions among some landmarks, each of which comes with a weight.
    pub fn rank(
        &self,
        profile: &mut Profile,
        found: impl Iterator<Item = (FrameId, f64)>,
    ) -> Ranking {
        let mut totals = HashMap::<FrameId, f64>::default();
        let is_function = |role: Role| role.is_code() || role == Role::Hidden;
        for (id, weight) in found.filter(|&(id, _)| is_function(self.facts[id].role)) {
            *totals.entry(id).or_default() += weight;
        }
        let mut ranked = Vec::from_iter(totals);
        ranked.sort_unstable_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0)));
        let place = |(place, (id, _)): (usize, (FrameId, f64))| {
            (id, (place, profile.intern(stand_in(profile.frame(id), self.facts[id].is_own))))
        };
        Ranking(ranked.into_iter().enumerate().map(place).collect())
    }

    /// The positions of a stack's landmarks, from the leaf up. The root is not among them.
    fn positions(&self, frames: &[FrameId]) -> impl Iterator<Item = usize> {
        let is_marker = |id: FrameId| self.facts[id].role == Role::Marker && id != self.gap;
        let (mut missing, mut is_broken, mut has_inlined) = (u8::MAX, false, false);
        (1..frames.len()).rev().filter(move |&at| {
            let Facts { role, sorts, is_culprit, is_inlined, .. } = self.facts[frames[at]];
            is_broken |= is_marker(frames[at]);
            let is_kept = match role {
                Role::Hidden => self.has_all_culprits || is_broken,
                _ if !role.is_code() => frames[at] != self.gap,
                // An inlined function is stored with the one that it is in.
                _ if has_inlined || sorts & missing != 0 => true,
                _ => is_culprit && (self.has_all_culprits || is_marker(frames[at - 1])),
            };
            (missing, has_inlined) = (missing & !sorts, is_kept && is_inlined);
            is_kept
        })
    }
}

impl Ranking {
    /// The frame itself, unless it is a function that is not among the first `kept`.
    pub fn rename(&self, id: FrameId, kept: usize) -> FrameId {
        self.0.get(&id).filter(|&&(place, _)| place >= kept).map_or(id, |&(_, stand_in)| stand_in)
    }
}

/// A stand-in is of the same sorts as its function, and blames the same binary.
fn stand_in(frame: &Frame, is_own: bool) -> Frame {
    let is_in_binary = frame.language.is_none();
    Frame {
        language: frame.language,
        is_inlined: frame.is_inlined,
        file: frame.file.clone().filter(|_| is_in_binary),
        build_id: frame.build_id.clone().filter(|_| is_in_binary),
        origin: Some(if is_own { Origin::Program } else { Origin::Library }),
        blame: frame.blame.clone(),
        ..Frame::new(frame.role, RARE_FUNCTIONS)
    }
}
