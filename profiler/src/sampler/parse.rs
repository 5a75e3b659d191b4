//! Turns the bytes of a sample, as the kernel side lays them out, into a [`RawSample`].

use std::borrow::Cow;

use profiler_common::allocation::Allocation;
use profiler_common::section::{KernelEntry, SectionItem, Sections, UserEntry};
use profiler_common::wait::WaitCause;
use profiler_common::{SHORT_WALK_FRAMES, SampleRecord, runtime, unwind};

use super::event::{RawSample, RawWait, Walk};

/// The sections that become members of their own in a [`RawSample`].
const UNPACKED: [u32; 4] = [WaitCause::KIND, Allocation::KIND, KernelEntry::KIND, UserEntry::KIND];

/// `depth` is the most frames of a walk by the kernel. None if the sample is cut off.
pub fn parse_sample(bytes: &[u8], depth: usize) -> Option<RawSample> {
    let (record, words) = bytes.split_at_checked(size_of::<SampleRecord>())?;
    let record: SampleRecord = bytemuck::pod_read_unaligned(record);
    let words = aligned(words)?;
    let sections = Some(Sections(&words)).filter(|sections| sections.are_whole())?;
    let has = |flag| record.flags & flag != 0;
    let user_depth = match (has(SampleRecord::TAGGED), has(SampleRecord::SHORT_WALK)) {
        (false, _) => depth,
        (true, false) => unwind::MAX_FRAMES,
        (true, true) => SHORT_WALK_FRAMES as usize,
    };
    // A sample has at most one of the two.
    let native = sections.get::<UserEntry>().iter().map(|entry| entry.0);
    let replaced = sections.get::<runtime::Frame>().iter().map(|frame| frame.entry);
    let kept = sections.filter(|(kind, _)| !UNPACKED.contains(kind)).map(|(_, words)| words);
    Some(RawSample {
        user: Walk::new(native.chain(replaced), user_depth),
        kernel: Walk::new(sections.get::<KernelEntry>().iter().map(|entry| entry.0), depth),
        sections: Vec::from_iter(kept).concat().into(),
        wait: sections.get().first().map(|&cause| RawWait { cause, ..RawWait::default() }),
        allocation: sections.get().first().copied(),
        ..RawSample::new(record)
    })
}

fn aligned(bytes: &[u8]) -> Option<Cow<'_, [u64]>> {
    let (words, []) = bytes.as_chunks() else { return None };
    let copy = |_| words.iter().copied().map(u64::from_ne_bytes).collect();
    Some(bytemuck::try_cast_slice(bytes).map_or_else(copy, Cow::Borrowed))
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use profiler_common::SampleDraft;
    use profiler_common::interpreted::Walked;

    use super::*;

    fn sample_bytes() -> Vec<u8> {
        let mut draft = SampleDraft::zeroed();
        draft.add_section(WaitCause { since: 7, ..WaitCause::default() });
        draft.add_section(Walked { frames: 5, ..Walked::default() });
        draft.add_section(KernelEntry(9));
        draft.add_addresses::<UserEntry>(|room| {
            room[..2].copy_from_slice(&[1, 2]);
            2
        });
        draft.finish().into()
    }

    #[test]
    fn each_section_is_found_by_its_type_at_any_alignment() {
        let shifted = [&[0], &*sample_bytes()].concat();
        for bytes in [&sample_bytes(), &shifted[1..]] {
            let sample = parse_sample(bytes, 2).unwrap();
            assert_eq!((&*sample.user.entries, sample.user.hit_limit), (&[1, 2][..], true));
            assert_eq!((&*sample.kernel.entries, sample.kernel.hit_limit), (&[9][..], false));
            assert_eq!(sample.wait.unwrap().cause.since, 7);
            assert_eq!(sample.section::<Walked>()[0].frames, 5);
            assert!(sample.section::<runtime::Frame>().is_empty());
        }
    }

    #[test]
    fn a_record_that_is_shorter_than_it_says_is_no_sample() {
        let bytes = sample_bytes();
        for length in [bytes.len() - 1, bytes.len() - 8, 8] {
            assert!(parse_sample(&bytes[..length], 127).is_none(), "{length}");
        }
    }
}
