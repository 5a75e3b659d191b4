//! Adds the running process's title to a sample, under `--processes`.

use profiler_common::SampleDraft;

use crate::helpers::{UserMemory, field};
use crate::maps::settings;
use crate::pid;

/// None for a task without memory: a kernel thread, or one that is exiting.
#[inline(always)]
pub fn add(draft: &mut SampleDraft) -> Option<()> {
    let offsets = &settings().title_offsets;
    if offsets.memory == 0 {
        return None;
    }
    let memory = field::<u64>(pid::current_task(), offsets.memory).filter(|&it| it != 0)?;
    let (start, end) = (field(memory, offsets.start)?, field(memory, offsets.end)?);
    draft.add_title(|title| title.fill(start, end, &UserMemory))
}
