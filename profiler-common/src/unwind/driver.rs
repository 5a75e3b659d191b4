//! Walks a whole user stack into a sample.

use super::{ADDRESS_MASK, Cursor, MAX_FRAMES};
use crate::section::UserEntry;
use crate::{Arch, Registers, SampleDraft, SampleRecord, Trouble, WalkHost};

impl Cursor {
    /// Adds the user stack by the host's unwind tables, if the sample has the user registers.
    #[inline(always)]
    pub fn add_frames<H: WalkHost>(&mut self, host: &mut H) {
        let record = &mut host.draft_mut().record;
        record.flags |= SampleRecord::TAGGED;
        if record.flags & SampleRecord::HAS_REGISTERS == 0 {
            return;
        }
        let (arch, registers) = (host.settings().arch(), &host.draft().record.registers);
        let Some(leaf) = self.begin(arch, registers, host) else { return };
        let draft = host.draft_mut();
        self.note_flags(draft.record.flags);
        let limit = draft.frame_limit(MAX_FRAMES);
        draft.open_section();
        draft.push_user_frame(UserEntry(leaf), leaf);
        let (cursor, walked) = (&mut *self, &mut *host);
        let steps = H::repeat(limit - 1, move || {
            let (arch, registers) = (walked.settings().arch(), &walked.draft().record.registers);
            let entry = cursor.step(arch, registers, walked, walked)?;
            walked.draft_mut().push_user_frame(UserEntry(entry), entry)
        });
        let draft = host.draft_mut();
        draft.steps += steps;
        draft.close_section::<UserEntry>();
        self.note_ending(draft);
        if self.is_at_null() {
            draft.record.flags |= SampleRecord::ENDS_AT_NULL;
        }
    }

    /// After the last step: notes in the draft why the walk has ended.
    #[inline(always)]
    pub(crate) fn note_ending(&self, draft: &mut SampleDraft) {
        if draft.user_frames >= draft.frame_limit(MAX_FRAMES).into() {
            return draft.mark_limit();
        }
        if self.had_rule() {
            draft.record.flags |= SampleRecord::RULE_FAILED;
        }
        if !self.is_at_root() {
            draft.mark(if self.had_rule() { Trouble::RuleFailed } else { Trouble::NoFramePointer });
        }
    }
}

/// Adds the user stack as `bpf_get_stack` would, for a host that does not have that helper.
pub fn follow_frame_pointers(host: &mut impl WalkHost) {
    let (arch, depth) = (host.settings().arch(), host.settings().depth);
    // arm64 keeps a pointer authentication code in the top bits.
    let mask = if arch == Arch::Aarch64 { ADDRESS_MASK } else { u64::MAX };
    let registers = &host.draft().record.registers;
    let frame_pointer = registers.0[Registers::frame_pointer_index(arch)];
    let mut link = Some([frame_pointer, registers.instruction_pointer(arch)]);
    host.draft_mut().open_section();
    (0..depth).try_for_each(|_| {
        let [frame_pointer, address] = link?;
        link = host.read(frame_pointer);
        host.draft_mut().push(UserEntry(address & mask))
    });
    host.draft_mut().close_section::<UserEntry>();
}
