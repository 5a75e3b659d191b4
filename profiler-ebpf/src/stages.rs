//! How a sample passes from program to program.
//!
//! ```text
//!   trigger          native walker                interpreter
//!
//!   tick, wait --+-> a replacing walker ------+-> an interleaved walker --+-> submit -> explain
//!                +-> repair ------------------+---------------------------+
//!                `-> the kernel's own walk ---'
//! ```
//!
//! A thread that ends a long wait is sampled through the stages of waits too.
//!
//! A walker takes long to verify, and a kernel refuses a program that so much as names a feature
//! that it lacks. So each walker is a program of its own, which the agent loads when it is needed.
//! A tail call of a stage that is not loaded does nothing, and the next choice is taken. On Linux 5.10
//! no walker loads, and the trigger does it all.
//!
//! The kernel's walk and [`submit`] are not programs. That saves the usual sample any tail call,
//! and before Linux 6.0 arm64 refuses one in a program that has functions, as each walker does. For
//! the same reason a trigger must call no function, not even `memset`, which a test of the agent checks.

use core::hint::black_box;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, ProgramArray};
use profiler_common::{Assignment, AssignmentKey, Placement, Stage, Trouble};

use crate::maps::settings;
use crate::scratch::{Scratch, Slot};
use crate::{budget, explain, ring};

#[map]
pub static TICK_STAGES: ProgramArray = ProgramArray::with_max_entries(Stage::COUNT, 0);
#[map]
pub static WAIT_STAGES: ProgramArray = ProgramArray::with_max_entries(Stage::COUNT, 0);
#[map]
static ASSIGNMENTS: HashMap<AssignmentKey, Assignment> = HashMap::with_max_entries(1, 0);

/// The context of a tick or of a wait, and what differs between the two.
pub trait Trigger: EbpfContext {
    const SLOT: Slot;

    /// The stages of this program type.
    fn stages() -> &'static ProgramArray;

    /// Has the kernel walk the user stack, by frame pointers.
    fn walk_in_kernel(&self, scratch: &mut Scratch);

    /// Comes last, whether or not a sample was sent.
    fn conclude(scratch: &mut Scratch);
}

/// The process's walker of that placement.
#[inline(always)]
pub fn assignment(pid: u32, placement: Placement) -> Option<&'static Assignment> {
    // SAFETY: the map is preallocated, so the value stays readable if it is deleted meanwhile.
    unsafe { ASSIGNMENTS.get(AssignmentKey::new(pid, placement)) }
}

/// Goes on with a sample that lacks only its user stack and its interpreter's frames.
#[inline(always)]
pub fn walk_user_stack(trigger: &impl Trigger, scratch: &mut Scratch) {
    jump_to_walker(trigger, scratch, Placement::Replacing);
    jump(trigger, scratch, Stage::Repair.index());
    trigger.walk_in_kernel(scratch);
    walk_interpreter(trigger, scratch);
}

/// Goes on with a sample that has its user stack.
#[inline(always)]
pub fn walk_interpreter(trigger: &impl Trigger, scratch: &mut Scratch) {
    jump_to_walker(trigger, scratch, Placement::Interleaved);
    submit(trigger, scratch);
}

/// Sends a sample that has all its frames.
#[inline(always)]
pub fn submit<T: Trigger>(trigger: &T, scratch: &mut Scratch) {
    budget::charge(T::SLOT, &scratch.draft);
    if ring::send(scratch.draft.finish()).is_none() {
        scratch.draft.mark(Trouble::RingFull);
    }
    end(trigger, scratch);
}

/// Ends the work on a sample, which may have been given up.
#[inline(always)]
pub fn end<T: Trigger>(trigger: &T, scratch: &mut Scratch) {
    T::conclude(scratch);
    jump_to_explain(trigger, scratch);
}

/// The stage that logs one trouble, and starts anew for the next. A loop would have the verifier go
/// through each message again in every round.
#[inline(always)]
pub fn explain<T: Trigger>(trigger: &T) {
    if let Some(scratch) = Scratch::of(T::SLOT) {
        explain::take_trouble(&mut scratch.draft);
        jump_to_explain(trigger, scratch);
    }
}

#[inline(always)]
fn jump_to_walker(trigger: &impl Trigger, scratch: &mut Scratch, placement: Placement) {
    if let Some(assignment) = assignment(scratch.draft.record.pid, placement) {
        jump(trigger, scratch, assignment.stage_index());
    }
}

#[inline(always)]
fn jump_to_explain(trigger: &impl Trigger, scratch: &mut Scratch) {
    if settings().explains != 0 && scratch.draft.troubles != 0 {
        jump(trigger, scratch, Stage::Explain.index());
    }
}

/// Returns only if that stage is not loaded.
#[inline(always)]
fn jump<T: Trigger>(trigger: &T, scratch: &mut Scratch, stage_index: u32) {
    // The compiler does not know that the next program reads the scratch, and could delay a write.
    black_box(scratch);
    // SAFETY: the stage is of the caller's program type, and nothing is left to be dropped.
    unsafe { T::stages().tail_call(trigger, stage_index) };
}
