//! Turns what a stack has allocated into samples, each of which is a byte.

use crate::profile::{FrameId, LabelsId, Profile, Role, Sample, StackId, State};
use crate::sampler::SiteBytes;
use crate::sys::clock::Time;

/// The greatest weight that every output can hold.
const MAX_WEIGHT: u64 = i32::MAX as u64;
const MAX_PARTS: u64 = 1 << 16;
/// One of these is in each name of each function that is probed.
const ALLOCATOR_WORDS: [&str; 3] = ["alloc", "mmap", "memalign"];

pub struct Site {
    pub pid: u32,
    pub stack: StackId,
    pub labels: LabelsId,
    pub bytes: SiteBytes,
}

/// The samples of both measures. They are of the whole process, at the end of the recording.
pub fn in_bytes(site: Site, shows_allocated: bool) -> impl Iterator<Item = Sample> {
    let Site { pid, stack, labels, bytes: SiteBytes { live, allocated } } = site;
    let [shown, other] = if shows_allocated { [allocated, live] } else { [live, allocated] };
    let time = Time::now();
    [(State::Running, shown), (State::OtherMeasure, other)].into_iter().flat_map(
        move |(state, bytes)| {
            (0..bytes.div_ceil(MAX_WEIGHT).min(MAX_PARTS)).map(move |part| {
                let weight = (bytes - part * MAX_WEIGHT).min(MAX_WEIGHT) as u32;
                Sample { time, pid, tid: pid, state, weight, stack, labels, waker: 0 }
            })
        },
    )
}

/// Makes the caller of the probed function the leaf, or else `malloc` would hold everything.
pub fn drop_allocator(frames: &mut Vec<FrameId>, profile: &Profile) {
    let leaf = frames.iter().rposition(|&id| !profile.frame(id).is_inlined);
    let is_probed = |&at: &usize| {
        let frame = profile.frame(frames[at]);
        let has_caller = at > 0 && profile.frame(frames[at - 1]).is_code();
        has_caller
            && frame.role == Role::Native
            && ALLOCATOR_WORDS.iter().any(|it| frame.name.contains(it))
    };
    if let Some(leaf) = leaf.filter(is_probed) {
        frames.truncate(leaf);
    }
}
