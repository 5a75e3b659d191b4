//! The stages that run the walkers of `profiler-common`.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use bytemuck::Pod;
use profiler_common::unwind::{Cursor, Tables};
use profiler_common::{Placement, RuntimeWalker, Stage};

use crate::maps::settings;
use crate::scratch::{Scratch, Slot};
use crate::stages::{self, Trigger};
use crate::{announce, stack_copy};

/// Room for the state of any walker.
type WalkerState = [u64; 256];

/// The state of each [`Stage`], for each [`Slot`] that walks.
#[map]
static WALKER_STATES: PerCpuArray<WalkerState> = PerCpuArray::with_max_entries(1, 0);

/// The stage that walks the user stack with the tables of `--repair`.
#[inline(always)]
pub fn repair<T: Trigger>(trigger: &T) -> Option<()> {
    let (scratch, cursor) = (Scratch::of(T::SLOT)?, state::<Cursor>(T::SLOT, Stage::Repair)?);
    // A child often waits before the agent has heard of it, and still has its parent's mappings.
    let parent = scratch.draft.record.parent;
    if parent != 0 && scratch.page(0).is_none() {
        scratch.tables_of = parent.into();
    }
    cursor.add_frames(scratch);
    if matches!(T::SLOT, Slot::Tick) && settings().copies_stacks != 0 {
        stack_copy::send_if_needed(cursor, scratch);
    }
    stages::walk_interpreter(trigger, scratch);
    Some(())
}

/// The stage of a runtime's walker.
#[inline(always)]
pub fn run<W: RuntimeWalker, T: Trigger>(trigger: &T) -> Option<()> {
    let placement = const { W::WALKER.facts().placement };
    let scratch = Scratch::of(T::SLOT)?;
    let walker = state::<W>(T::SLOT, Stage::Walker(W::WALKER))?;
    let announcement = announce::prepare(T::SLOT, scratch)?;
    if let Some(assignment) = stages::assignment(scratch.draft.record.pid, placement) {
        assignment.walk_with(walker, scratch, announcement);
    }
    match placement {
        Placement::Replacing => stages::walk_interpreter(trigger, scratch),
        Placement::Interleaved => stages::submit(trigger, scratch),
    }
    Some(())
}

#[inline(always)]
fn state<S: Pod>(slot: Slot, stage: Stage) -> Option<&'static mut S> {
    const { assert!(size_of::<S>() <= size_of::<WalkerState>() && align_of::<S>() <= 8) };
    let state = WALKER_STATES.get_ptr_mut(slot as u32 * Stage::COUNT + stage.index())?;
    // SAFETY: any bytes are a valid `S`, which fits. See `Slot` for why no one else has them.
    Some(unsafe { &mut *state.cast() })
}
