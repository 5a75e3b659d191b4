//! A sample while it is being put together.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::section::{SectionHeader, SectionItem};
use crate::title::RawTitle;
use crate::{
    MAX_DEPTH, NO_STACK_ID, RecordHeader, RecordKind, SHORT_WALK_FRAMES, SampleRecord, interpreted,
    unwind,
};

const WORD: usize = size_of::<u64>();
/// Frames leave this much free, for the section that says how their walk has ended.
const SPARE_WORDS: usize = 8;
/// The section of a title, with its header.
const TITLE_WORDS: usize = 1 + size_of::<RawTitle>() / WORD;
/// Holds the deepest kernel, native and interpreted stacks at once. The frames of a replacing walker are
/// three words each, and leave less for an interpreter's. A per-CPU value cannot exceed 32 KiB.
const SECTION_WORDS: usize =
    TITLE_WORDS + MAX_DEPTH + unwind::MAX_FRAMES + 2 * interpreted::MAX_FRAMES + 2 * SPARE_WORDS;

/// Why something is missing from the profile. Under `-v`, the kernel side logs each.
#[derive(Clone, Copy)]
pub enum Trouble {
    /// The ring buffer had no room for the sample.
    RingFull,
    /// The walkers are so far over their share of the CPU that no walk was made.
    OverBudget,
    /// The ring buffer had no room for a function's names.
    NamesDropped,
    /// The ring buffer had no room for the end of a wait.
    WaitDropped,
    /// The table of descendants had no room for a new task.
    Unfollowed,
    /// A walk has taken as many frames as a sample holds.
    TooDeep,
    /// A walk has ended at [`SHORT_WALK_FRAMES`].
    Shortened,
    /// The last frame had neither an unwind rule nor a usable frame pointer.
    NoFramePointer,
    /// The last frame's unwind rule led to no readable caller.
    RuleFailed,
    /// The runtime's records did not prove the last frame's caller.
    UnknownFrame,
    /// An interpreter's list of frames was unreadable or half linked.
    FrameListBroken,
    /// An interpreter's frames may have been another thread's.
    ThreadUnproved,
}

impl Trouble {
    /// The bits of the troubles that end a walk at [`SampleDraft::last_entry`].
    pub const AT_A_FRAME: u64 =
        Self::NoFramePointer.bit() | Self::RuleFailed.bit() | Self::UnknownFrame.bit();

    /// The trouble's bit in [`SampleDraft::troubles`].
    #[inline(always)]
    pub const fn bit(self) -> u64 {
        1 << self as u32
    }
}

/// A record and its sections, laid out as they are sent, and then what the walkers note on the way.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SampleDraft {
    /// The fixed part of the sample.
    pub record: SampleRecord,
    sections: [u64; SECTION_WORDS],
    /// How much of `sections` is filled.
    words: u64,
    /// Where the header of the last section is.
    last_header: u64,
    /// How many steps our own walkers have taken.
    pub steps: u64,
    /// The [`Trouble::bit`] of each trouble so far.
    pub troubles: u64,
    /// How many frames of the user stack our own walkers have found.
    pub user_frames: u64,
    /// The entry of the outermost of those frames.
    pub last_entry: u64,
}

impl SampleDraft {
    /// Starts a sample that has no frames. The caller fills in the rest of the record.
    #[inline(always)]
    pub fn begin(&mut self) {
        // Plain zeros would become a call of `memset`, which a trigger must not make.
        let zero = black_box(0);
        (self.words, self.steps, self.troubles, self.user_frames) = (zero, zero, zero, zero);
        (self.record.user_stack_id, self.record.kernel_stack_id) = (NO_STACK_ID, NO_STACK_ID);
        self.record.walkers = [0; _];
    }

    /// Goes on with a sample that [`Self::finish`] has given. None if `bytes` cannot be one.
    pub fn resume(&mut self, bytes: &[u8]) -> Option<()> {
        let words = bytes.len().checked_sub(size_of::<SampleRecord>())? / WORD;
        (words <= SECTION_WORDS).then(|| {
            self.begin();
            bytemuck::bytes_of_mut(self)[..bytes.len()].copy_from_slice(bytes);
            self.words = words as u64;
        })
    }

    /// Fills in the record's header, and returns the bytes to send.
    #[inline(always)]
    pub fn finish(&mut self) -> &[u8] {
        let words = (black_box(self.words) as usize).min(SECTION_WORDS);
        let length = size_of::<SampleRecord>() + WORD * words;
        self.record.header = RecordHeader::new(RecordKind::Sample, length);
        &bytemuck::bytes_of(self)[..length]
    }

    /// The words of the sections so far.
    pub fn section_words(&self) -> &[u64] {
        &self.sections[..self.words as usize]
    }

    /// Adds a section of one item.
    #[inline(always)]
    pub fn add_section<T: SectionItem>(&mut self, item: T) -> Option<()> {
        let words = size_of::<T>() / WORD;
        let (header, room) = self.room(1 + words)?.split_first_mut()?;
        *header = bytemuck::cast(SectionHeader { kind: T::KIND, words: words as u32 });
        *bytemuck::try_cast_slice_mut(room).ok()?.first_mut()? = item;
        self.words += 1 + words as u64;
        Some(())
    }

    /// Adds the section of a title, which is too large for the eBPF stack, unless `fill` fails.
    #[inline(always)]
    pub fn add_title(&mut self, fill: impl FnOnce(&mut RawTitle) -> Option<()>) -> Option<()> {
        let (header, room) = self.room(TITLE_WORDS)?.split_first_mut()?;
        *header =
            bytemuck::cast(SectionHeader { kind: RawTitle::KIND, words: TITLE_WORDS as u32 - 1 });
        fill(bytemuck::try_cast_slice_mut(room).ok()?.first_mut()?)?;
        self.words += TITLE_WORDS as u64;
        Some(())
    }

    /// Adds a section of addresses. `fill` gets room for [`MAX_DEPTH`], and says how many it wrote.
    #[inline(always)]
    pub fn add_addresses<T: SectionItem>(
        &mut self,
        fill: impl FnOnce(&mut [u64]) -> u32,
    ) -> Option<()> {
        let (header, room) = self.room(1 + MAX_DEPTH)?.split_first_mut()?;
        let words = fill(room);
        *header = bytemuck::cast(SectionHeader { kind: T::KIND, words });
        self.words += 1 + u64::from(words);
        Some(())
    }

    /// Starts a section of frames, which must then be closed or discarded.
    #[inline(always)]
    pub(crate) fn open_section(&mut self) {
        self.last_header = self.words;
        self.words += 1;
    }

    /// Adds a frame to the open section. None if the sample is full.
    #[inline(always)]
    pub(crate) fn push<T: SectionItem>(&mut self, frame: T) -> Option<()> {
        let words = size_of::<T>() / WORD;
        let room = &mut self.room(words + SPARE_WORDS)?[..words];
        *bytemuck::try_cast_slice_mut(room).ok()?.first_mut()? = frame;
        self.words += words as u64;
        Some(())
    }

    /// Adds a frame of the user stack to the open section. None if the sample is full.
    #[inline(always)]
    pub(crate) fn push_user_frame<T: SectionItem>(&mut self, frame: T, entry: u64) -> Option<()> {
        self.push(frame)?;
        self.user_frames += 1;
        self.last_entry = entry;
        Some(())
    }

    /// Ends the open section, and returns how many frames it has.
    #[inline(always)]
    pub(crate) fn close_section<T: SectionItem>(&mut self) -> u32 {
        let words = self.words.wrapping_sub(self.last_header).wrapping_sub(1) as u32;
        if let Some(header) = self.sections.get_mut(black_box(self.last_header) as usize) {
            *header = bytemuck::cast(SectionHeader { kind: T::KIND, words });
        }
        words / (size_of::<T>() / WORD) as u32
    }

    /// Takes back the section that was opened last.
    #[inline(always)]
    pub(crate) fn discard_section(&mut self) {
        self.words = self.last_header;
    }

    /// Notes why something is missing.
    #[inline(always)]
    pub fn mark(&mut self, trouble: Trouble) {
        self.troubles |= trouble.bit();
    }

    /// Whether that trouble has been [marked](Self::mark).
    #[inline(always)]
    pub fn has(&self, trouble: Trouble) -> bool {
        self.troubles & trouble.bit() != 0
    }

    /// The most frames that a walker may take, if it has room for `usual`.
    #[inline(always)]
    pub(crate) fn frame_limit(&self, usual: usize) -> u32 {
        if self.is_short() { SHORT_WALK_FRAMES } else { usual as u32 }
    }

    /// Notes that a walk has taken as many frames as [`Self::frame_limit`] allows.
    #[inline(always)]
    pub(crate) fn mark_limit(&mut self) {
        self.mark(if self.is_short() { Trouble::Shortened } else { Trouble::TooDeep });
    }

    #[inline(always)]
    fn is_short(&self) -> bool {
        self.record.flags & SampleRecord::SHORT_WALK != 0
    }

    /// The next `words` of free space. The verifier must see the bound right here.
    #[inline(always)]
    fn room(&mut self, words: usize) -> Option<&mut [u64]> {
        let used = black_box(self.words) as usize;
        (used <= SECTION_WORDS - words).then(|| &mut self.sections[used..used + words])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime;
    use crate::section::{KernelEntry, Sections};

    fn fill<T: SectionItem>(draft: &mut SampleDraft, frames: usize) -> usize {
        draft.open_section();
        (0..frames).try_for_each(|_| draft.push(T::zeroed()));
        draft.close_section::<T>() as usize
    }

    #[test]
    fn the_deepest_stacks_fit_and_a_full_sample_still_says_how_its_walk_ended() {
        let mut draft = SampleDraft::zeroed();
        for is_replaced in [false, true] {
            draft.begin();
            draft.add_section(crate::wait::WaitCause::default());
            draft.add_title(|_| Some(())).unwrap();
            draft.add_addresses::<KernelEntry>(|room| room.len() as u32);
            let user_frames = match is_replaced {
                true => fill::<runtime::Frame>(&mut draft, unwind::MAX_FRAMES),
                false => fill::<crate::section::UserEntry>(&mut draft, unwind::MAX_FRAMES),
            };
            assert_eq!(user_frames, unwind::MAX_FRAMES);
            let interpreted_frames =
                fill::<interpreted::Frame>(&mut draft, interpreted::MAX_FRAMES);
            assert_eq!(interpreted_frames == interpreted::MAX_FRAMES, !is_replaced);
            draft.add_section(interpreted::Walked::default());

            let sections = Sections(draft.section_words());
            assert!(sections.are_whole());
            assert_eq!(sections.get::<KernelEntry>().len(), MAX_DEPTH);
            assert_eq!(sections.get::<interpreted::Frame>().len(), interpreted_frames);
            assert_eq!(sections.get::<interpreted::Walked>().len(), 1);
        }
    }
}
