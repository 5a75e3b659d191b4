//! The judge on made-up code, in which an address's digits say what is there.

use bytemuck::Zeroable;
use profiler_common::unwind::Rule;
use profiler_common::{Arch, Registers};

use super::code_lookup::{CodeLookup, EndRole, UnwindInfo};
use super::judge::{Judge, NullEnd};
use super::leaf_state::LeafState;
use super::steps::{Judged, Step};
use crate::address::StackEntry;
use crate::binary::Boundary;
use crate::binary::rule::{Cfa, FrameRule, Register, Slot, WalkRegisters};

const LINKED: u64 = 0x100;
const UNTOUCHED: u64 = 0x200;
const CLOBBERS: u64 = 0x300;
const JIT: u64 = 0x400;
const SIGNAL: u64 = 0x500;
/// A function with data in the frame pointer, like Debian's `__libc_start_call_main`.
const START: u64 = 0x600;
/// `push %rbp` has run and `mov %rsp,%rbp` has not.
const PROLOGUE: u64 = 0x700;
/// `pop %rbp` has run, and the rule still names its slot.
const EPILOGUE: u64 = 0x800;
/// A function whose frame's address is in `%rax`, which only `UNTOUCHED` preserves.
const ON_RAX: u64 = 0x900;
const COROUTINE_START: u64 = LINKED + 0xc0;
const STACK_SWITCH: u64 = LINKED + 0xc1;
const RECOVERY: u64 = LINKED + 0xc2;
const PANIC: u64 = LINKED + 0xc3;
const GARBAGE: u64 = 0x2a;

const SP: u64 = 0x7000;
const FP: u64 = 0x7100;

struct Program(Arch);

impl CodeLookup for Program {
    fn unwind_info(&self, entry: StackEntry) -> UnwindInfo {
        let roles = WalkRegisters::of(self.0);
        let saved = |register, offset| {
            let cfa = Cfa::Register { register, offset };
            UnwindInfo::Described(FrameRule::new(self.0, cfa, Slot::AtCfa(-16), Slot::AtCfa(-8)))
        };
        match entry.address().0 & !0xff {
            LINKED => saved(roles.frame_pointer, 16),
            UNTOUCHED => UnwindInfo::Described(FrameRule::on_entry(self.0)),
            CLOBBERS | START | PROLOGUE => saved(roles.stack_pointer, 16),
            EPILOGUE => saved(roles.stack_pointer, 8),
            ON_RAX => saved(0, 8),
            JIT => UnwindInfo::Undescribed,
            SIGNAL => UnwindInfo::SignalTrampoline,
            _ => UnwindInfo::Implausible,
        }
    }

    fn derived_rule(&self, _: StackEntry) -> Option<FrameRule> {
        None
    }

    fn built_in_frame(&self, _: StackEntry) -> Option<crate::binary::BuiltInFrame> {
        None
    }

    fn role(&self, entry: StackEntry) -> EndRole {
        if entry.address().0 == START { EndRole::ThreadStart } else { EndRole::Ordinary }
    }

    fn boundary(&self, entry: StackEntry) -> Option<Boundary> {
        match entry.address().0 {
            COROUTINE_START => Some(Boundary::CoroutineStart),
            STACK_SWITCH => Some(Boundary::StackSwitch),
            RECOVERY => Some(Boundary::Recovery),
            PANIC => Some(Boundary::Panic),
            _ => None,
        }
    }

    fn missing_caller(
        &self,
        _: Option<StackEntry>,
        _: StackEntry,
        _: StackEntry,
    ) -> Option<StackEntry> {
        None
    }

    fn is_main(&self, _: StackEntry, _: StackEntry) -> bool {
        false
    }

    fn is_frameless(&self, entry: StackEntry) -> bool {
        [UNTOUCHED, CLOBBERS].contains(&entry.address().0)
    }

    fn calls_linking_function(&self, _: StackEntry) -> bool {
        false
    }

    fn calls(&self, caller: StackEntry, _: StackEntry) -> bool {
        caller.address().0 == ON_RAX
    }

    fn calls_by_pointer(&self, entry: StackEntry) -> bool {
        entry.address().0 == LINKED
    }

    fn never_returns(&self, entry: StackEntry) -> bool {
        entry.address().0 == CLOBBERS
    }

    fn preserves_register(&self, entry: StackEntry, _: Register) -> bool {
        entry.address().0 == UNTOUCHED
    }
}

struct Case<'a> {
    arch: Arch,
    walk: &'a [u64],
    stack_top: &'a [u64],
    link_register: u64,
    has_registers: bool,
    hit_limit: bool,
    is_tagged: bool,
    has_frameless_jit: bool,
    met_unreadable_stack: bool,
    null_end: Option<NullEnd>,
}

fn walk(walk: &[u64]) -> Case<'_> {
    Case {
        arch: Arch::X86_64,
        walk,
        stack_top: &[],
        link_register: 0,
        has_registers: true,
        hit_limit: false,
        is_tagged: false,
        has_frameless_jit: false,
        met_unreadable_stack: false,
        null_end: None,
    }
}

impl Case<'_> {
    /// The judged stack, leaf first, with `!` after a culprit.
    fn judged(&self) -> String {
        let (mut registers, roles) = (Registers::zeroed(), WalkRegisters::of(self.arch));
        let values = [
            (roles.stack_pointer, SP),
            (roles.frame_pointer, FP),
            (roles.return_address, self.link_register),
        ];
        for (register, value) in values {
            registers.0[Registers::index_of_dwarf_register(self.arch, register).unwrap()] = value;
        }
        let stack_top = bytemuck::cast_slice(self.stack_top);
        let leaf_state = LeafState {
            arch: self.arch,
            registers: &registers,
            stack_top,
            address_mask: (1 << 48) - 1,
        };
        let judge = Judge {
            arch: self.arch,
            code: &Program(self.arch),
            leaf_state: self.has_registers.then_some(leaf_state),
            walk: self.walk,
            runtime_frames: &[],
            hit_limit: self.hit_limit,
            is_tagged: self.is_tagged,
            has_frameless_jit: self.has_frameless_jit,
            met_unreadable_stack: self.met_unreadable_stack,
            null_end: self.null_end,
            has_lost_stack_pointer: false,
            judged: Judged::default(),
        };
        let words = judge.run().steps.into_iter().map(|step| match step {
            Step::Frame { entry, blame } => {
                format!("{:x}{}", entry.address().0, blame.map_or("", |_| "!"))
            }
            Step::Marker(marker) => marker.text().into(),
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn what_follows_the_thread_start_is_dropped() {
    assert_eq!(walk(&[LINKED, LINKED + 1, START, LINKED + 2]).judged(), "100 101 600");
}

#[test]
fn what_follows_a_clobbered_register_is_dropped_however_plausible() {
    assert_eq!(walk(&[LINKED, CLOBBERS, LINKED + 1, START]).judged(), "100 300! [truncated]");
}

#[test]
fn a_frameless_caller_leaves_a_gap() {
    let judged = walk(&[LINKED, UNTOUCHED, LINKED + 1, START]).judged();
    assert_eq!(judged, "100 200! [caller missing] 101 600");
}

#[test]
fn a_lone_return_address_after_a_gap_may_be_stale() {
    assert_eq!(walk(&[LINKED, UNTOUCHED, CLOBBERS]).judged(), "100 200! [truncated]");
    assert_eq!(walk(&[LINKED, UNTOUCHED, LINKED + 1, GARBAGE]).judged(), "100 200! [truncated]");
}

#[test]
fn a_frameless_leaf_gets_its_caller_back_and_the_caller_is_judged() {
    let with_caller = |caller| Case { stack_top: &[caller], ..walk(&[UNTOUCHED, START]) }.judged();
    assert_eq!(with_caller(LINKED), "200 100 600");
    assert_eq!(with_caller(CLOBBERS), "200 300! [truncated]");
    assert_eq!(with_caller(GARBAGE), "200! [caller missing] 600");
}

#[test]
fn a_stub_that_called_the_leaf_has_its_caller_on_the_stack() {
    let above =
        |word| Case { stack_top: &[UNTOUCHED + 1, word], ..walk(&[UNTOUCHED, START]) }.judged();
    assert_eq!(above(ON_RAX), "200 201 900! [truncated]");
    assert_eq!(above(LINKED), "200 201! [caller missing] 600");
}

#[test]
fn a_saved_frame_pointer_is_intact_while_it_equals_its_slot() {
    let with_slot = |slot| Case { stack_top: &[slot, LINKED], ..walk(&[PROLOGUE, START]) }.judged();
    assert_eq!(with_slot(FP), "700 100 600");
    assert_eq!(with_slot(FP + 64), "700! [truncated]");
}

#[test]
fn a_slot_below_the_stack_pointer_has_been_popped() {
    assert_eq!(Case { stack_top: &[LINKED], ..walk(&[EPILOGUE, START]) }.judged(), "800 100 600");
}

#[test]
fn an_arm64_leaf_has_its_caller_in_x30_under_a_signature() {
    let link_register = 0x003b_0000_0000_0000 | LINKED;
    let case =
        Case { arch: Arch::Aarch64, link_register, ..walk(&[UNTOUCHED, LINKED + 1, SIGNAL]) };
    assert_eq!(case.judged(), "200 100 101 500 [unverified]");
}

#[test]
fn some_breaks_are_nobodys_fault() {
    assert_eq!(walk(&[JIT, JIT + 1, GARBAGE]).judged(), "400 401 [unverified]");
    assert_eq!(
        walk(&[LINKED, SIGNAL, LINKED + 1, START]).judged(),
        "100 500 [caller missing] 101 600"
    );
    assert_eq!(
        Case { hit_limit: true, ..walk(&[LINKED, UNTOUCHED]) }.judged(),
        "100 200 [too deep]"
    );
    assert_eq!(
        Case { has_registers: false, ..walk(&[UNTOUCHED, START]) }.judged(),
        "200 [caller missing] 600"
    );
    assert_eq!(walk(&[]).judged(), "[unverified]");
}

#[test]
fn the_last_function_before_unreadable_memory_is_not_blamed() {
    let judged = |entries| Case { met_unreadable_stack: true, ..walk(entries) }.judged();
    assert_eq!(judged(&[UNTOUCHED]), "200 [unverified]");
    assert_eq!(judged(&[LINKED, CLOBBERS]), "100 300 [unverified]");
}

#[test]
fn nothing_above_a_greenlet_is_its_caller() {
    assert_eq!(walk(&[LINKED, COROUTINE_START, LINKED + 1, START]).judged(), "100 1c0");
    assert_eq!(walk(&[STACK_SWITCH, LINKED, START]).judged(), "1c1 [unverified]");
}

#[test]
fn the_frames_of_a_recovered_panic_are_nobodys_callers() {
    assert_eq!(walk(&[LINKED, PANIC, RECOVERY, START]).judged(), "100 1c3 1c2 600");
    assert_eq!(walk(&[LINKED, RECOVERY, PANIC, START]).judged(), "100 1c2 [unverified]");
    let goes_round = Case { hit_limit: true, ..walk(&[LINKED, RECOVERY, LINKED, RECOVERY]) };
    assert_eq!(goes_round.judged(), "100 1c2 [unverified]");
}

/// `entry`, as the walker of `--repair` gives it when it has used the rule of `callee`.
fn by_rule_of(callee: u64, entry: u64) -> u64 {
    let callee = StackEntry::ReturnAddress(crate::address::RuntimeAddress(callee));
    let UnwindInfo::Described(rule) = Program(Arch::X86_64).unwind_info(callee) else {
        panic!("no rule")
    };
    entry | u64::from(rule.packed(Arch::X86_64).tag()) << 48
}

#[test]
fn a_table_is_believed_only_where_it_has_the_files_own_rule() {
    let judged =
        |entry| Case { is_tagged: true, ..walk(&[LINKED, CLOBBERS, entry, START]) }.judged();
    assert_eq!(judged(by_rule_of(CLOBBERS, LINKED + 1)), "100 300! 101 600");
    assert_eq!(judged(by_rule_of(UNTOUCHED, LINKED + 1)), "100 300 [unverified]");
    assert_eq!(judged(by_rule_of(CLOBBERS, GARBAGE)), "100 300 [unverified]");
    assert_eq!(judged(LINKED + 1), "100 300! [truncated]");
}

#[test]
fn a_frame_pointer_does_not_lead_on_from_frameless_generated_code() {
    let by_runtime = u64::from(Rule::of_kind(Rule::RUNTIME).tag()) << 48;
    let judged = |entries: &[u64]| {
        Case { is_tagged: true, has_frameless_jit: true, stack_top: &[JIT], ..walk(entries) }
            .judged()
    };
    assert_eq!(judged(&[UNTOUCHED, by_rule_of(UNTOUCHED, JIT), by_runtime | START]), "200 400 600");
    assert_eq!(judged(&[UNTOUCHED, JIT + 1, by_runtime | START]), "200! [caller missing] 401 600");
    assert_eq!(judged(&[LINKED, by_runtime | START]), "100 [unverified]");
}

#[test]
fn a_sampled_register_holds_in_the_leaf_and_in_a_caller_for_which_it_is_preserved() {
    let judged = |below: &[u64]| {
        let entries = [below, &[by_rule_of(ON_RAX, LINKED), START]].concat();
        Case { is_tagged: true, stack_top: &[ON_RAX], ..walk(&entries) }.judged()
    };
    let from_untouched = by_rule_of(UNTOUCHED, ON_RAX);
    assert_eq!(judged(&[ON_RAX]), "900! 100 600");
    assert_eq!(judged(&[UNTOUCHED, from_untouched]), "200 900! 100 600");
    assert_eq!(judged(&[UNTOUCHED, from_untouched + 1]), "200 901! [truncated]");
    assert_eq!(judged(&[LINKED, ON_RAX]), "100 900! [truncated]");
    assert_eq!(judged(&[LINKED, UNTOUCHED, from_untouched]), "100 200! 900! [truncated]");
}

#[test]
fn the_rule_of_generated_code_must_lead_to_a_call_by_pointer() {
    let tag = u64::from(Rule::AFTER_THREE_PUSHES.tag()) << 48;
    let judged =
        |caller: u64| Case { is_tagged: true, ..walk(&[JIT, tag | caller, START]) }.judged();
    assert_eq!(judged(LINKED), "400 100 600");
    assert_eq!([judged(LINKED + 1), judged(JIT)], ["400 [unverified]"; 2]);
}

#[test]
fn a_null_return_address_only_ends_a_stack_in_a_function_that_never_returns() {
    let judged =
        |root, end| Case { is_tagged: true, null_end: Some(end), ..walk(&[LINKED, root]) }.judged();
    assert_eq!(judged(CLOBBERS, NullEnd::ByRule), "100 300");
    assert_eq!(judged(CLOBBERS, NullEnd::ByFramePointer), "100 300! [truncated]");
    assert_eq!(judged(CLOBBERS + 1, NullEnd::ByRule), "100 301! [truncated]");
}
