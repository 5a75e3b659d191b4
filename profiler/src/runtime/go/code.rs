//! What Go's function table and a function's prologue say about a frame-pointer walk.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use profiler_common::Arch;

use super::callers;
use super::table::{GoFunction, GoTable};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::instruction::{Action, Destination};
use crate::binary::rule::{Cfa, FrameRule, Link, Slot, WalkRegisters};
use crate::binary::{
    Binary, Boundary, Elf, FunctionTable, Gap, MAX_FUNCTION_BYTES, Memo, SourceFrame, TableSite,
    UnwindEntry, borrows_frame_pointer, decode, final_call,
};

/// With the check for room on the stack, a prologue is over within this many bytes.
const PROLOGUE_BYTES: u64 = 128;
/// The most assembly of one file that is searched, which bounds the time that its table takes.
const MAX_ASSEMBLY_BYTES: u64 = 16 << 20;
/// Goroutines start in the first, and threads in the others.
const START_FUNCTIONS: &[&str] = &["runtime.goexit", "runtime.mstart", "runtime.rt0_go"];
const PREEMPTING: [&str; 3] = ["runtime.gopreempt_m", "runtime.goschedImpl", "runtime.preemptPark"];
/// The callers of these functions link a frame for them, below the stack pointer.
const DUFFS_DEVICES: [&str; 2] = ["runtime.duffzero", "runtime.duffcopy"];
/// `lea -0x10(%rsp),%rbp`, with which x86-64 code does that just before the call.
const LINKS_DUFFS_FRAME: [u8; 5] = [0x48, 0x8d, 0x6c, 0x24, 0xf0];
const DIRECT_CALL_BYTES: u64 = 5;

pub struct GoCode {
    elf: Arc<Elf>,
    table: OnceLock<Option<GoTable>>,
    cache: Memo<StackEntry<ElfAddress>, Option<TableSite>>,
    gaps: Memo<Gap, Option<ElfAddress>>,
    prologues: Memo<ElfAddress, Prologue>,
}

impl FunctionTable for GoCode {
    fn is_readable(&self) -> bool {
        self.table().is_some()
    }

    fn site(&self, entry: StackEntry<ElfAddress>) -> Option<TableSite> {
        let table = self.table()?;
        self.cache.get(entry, || self.examine(&table.function_at(entry.instruction())?, entry))
    }

    fn source_frames(&self, address: ElfAddress) -> Option<Vec<SourceFrame>> {
        self.table()?.function_at(address)?.frames(address)
    }

    fn missing_caller(&self, gap: Gap) -> Option<ElfAddress> {
        self.gaps.get(gap, || callers::hidden_return_address(gap, &self.elf, self.table()?))
    }

    /// Only assembly that borrows the frame pointer needs rules, and the assembly that it calls.
    fn unwind_entries(&self) -> Box<dyn Iterator<Item = UnwindEntry> + '_> {
        let table = self.table().filter(|_| self.elf.arch() == Arch::X86_64);
        Box::new(table.into_iter().flat_map(|table| self.assembly_entries_of(table)))
    }

    fn clear_caches(&self) {
        self.cache.clear();
        self.gaps.clear();
        self.prologues.clear();
    }
}

impl GoCode {
    pub fn new(elf: Arc<Elf>) -> Self {
        let (cache, gaps, prologues) = (Memo::new(&elf), Memo::new(&elf), Memo::new(&elf));
        Self { elf, table: OnceLock::new(), cache, gaps, prologues }
    }

    /// None unless the file has a table of Go's that can be read.
    pub fn table_of(binary: &Binary) -> Option<&GoTable> {
        (binary.runtime.table()? as &dyn Any).downcast_ref::<Self>()?.table()
    }

    fn table(&self) -> Option<&GoTable> {
        self.table.get_or_init(|| GoTable::parse(self.elf.clone())).as_ref()
    }

    fn assembly_entries_of(&self, table: &GoTable) -> impl Iterator<Item = UnwindEntry> {
        let (mut starts, mut total) = (BTreeSet::new(), 0);
        let is_affordable = |function: &GoFunction<'_>| {
            total += function.range.end.bytes_after(function.range.start);
            total <= MAX_ASSEMBLY_BYTES
        };
        let assembly = table.functions().filter(|it| it.is_assembly).take_while(is_affordable);
        for function in assembly.filter(|it| self.prologue(it).is_borrowed_later) {
            let (start, code) = (function.range.start, code_of(&self.elf, &function));
            starts.insert(start);
            starts.extend(decode(Arch::X86_64, &code, start).filter_map(|it| match it.action {
                Action::Call(Destination::Direct(callee)) => Some(callee),
                _ => None,
            }));
        }
        let functions = starts.into_iter().filter_map(|start| table.function_at(start));
        let on_one_stack = functions.filter(|it| it.is_assembly && !it.writes_stack_pointer);
        on_one_stack.filter_map(|function| self.entry(&function))
    }

    fn entry(&self, function: &GoFunction<'_>) -> Option<UnwindEntry> {
        let (name, prologue) = (function.name()?, self.prologue(function));
        let mut rows = Vec::new();
        for (code, size) in function.stack_sizes() {
            // A rule also changes after each step of the prologue.
            let steps = [prologue.saves, prologue.links].into_iter().flatten().map(|at| at + 1);
            for at in [code.start].into_iter().chain(steps.filter(|at| code.contains(at))) {
                rows.push((at, self.rule(function, &name, &prologue, Place { at, size })?));
            }
        }
        Some(UnwindEntry { range: function.range.clone(), rows, is_signal_frame: false })
    }

    fn prologue(&self, function: &GoFunction<'_>) -> Prologue {
        self.prologues.get(function.range.start, || Prologue::of(&self.elf, function))
    }

    fn examine(
        &self,
        function: &GoFunction<'_>,
        entry: StackEntry<ElfAddress>,
    ) -> Option<TableSite> {
        let (name, at) = (function.name()?, entry.instruction());
        let prologue = self.prologue(function);
        let is_start = START_FUNCTIONS.contains(&&*name);
        let has_called = matches!(entry, StackEntry::ReturnAddress(_));
        let has_duffs_frame = !has_called && self.has_linked_duffs_frame(at);
        let rule = match self.elf.arch() {
            Arch::X86_64 if has_duffs_frame => Some(FrameRule {
                link: Link::Linked,
                ..FrameRule::new(Arch::X86_64, Cfa::Expression, Slot::Elsewhere, Slot::Elsewhere)
            }),
            Arch::Aarch64 if !has_called && self.is_calling_duffs_device(&prologue, at) => Some(
                FrameRule::new(Arch::Aarch64, Cfa::Expression, Slot::Elsewhere, Slot::Elsewhere),
            ),
            Arch::X86_64 if !has_called && let Some(rule) = self.rule_in_epilogue(function, at) => {
                Some(rule)
            }
            _ => (function.stack_size(at))
                .and_then(|size| self.rule(function, &name, &prologue, Place { at, size })),
        };
        let is_linked = rule.is_some_and(|rule| rule.link == Link::Linked);
        let callee = has_called.then(|| self.callee_before(entry.address())).flatten();
        let is_preempting = callee.as_deref().is_some_and(|name| PREEMPTING.contains(&name));
        // After these two the frame pointer leads into a goroutine that may be running elsewhere.
        let boundary = match &*name {
            "runtime.mcall" if has_called => Some(Boundary::CoroutineStart),
            "runtime.mcall" | "runtime.morestack" => Some(Boundary::StackSwitch),
            "runtime.newstack" if is_preempting => Some(Boundary::Preemption),
            "crosscall2" if has_called && prologue.links_again => Some(Boundary::TwoFrames),
            _ if has_duffs_frame => Some(Boundary::TwoFrames),
            _ if callee.as_deref() == Some("runtime.deferreturn") => Some(Boundary::Recovery),
            _ if callee.as_deref() == Some("runtime.gopanic") => Some(Boundary::Panic),
            _ if is_start || !function.writes_stack_pointer => None,
            _ if is_linked => Some(Boundary::OtherStack),
            _ if has_called || prologue.links.is_some() || at == function.range.start => None,
            _ => Some(Boundary::StackSwitch),
        };
        let borrows_frame_pointer = prologue.is_borrowed_later;
        Some(TableSite {
            function: function.range.start,
            rule,
            boundary,
            is_start,
            borrows_frame_pointer,
        })
    }

    fn rule(
        &self,
        function: &GoFunction<'_>,
        name: &str,
        prologue: &Prologue,
        Place { at, size }: Place,
    ) -> Option<FrameRule> {
        let (arch, size) = (self.elf.arch(), i64::from(size));
        let registers = WalkRegisters::of(arch);
        let has_run = |instruction: Option<_>| instruction.is_some_and(|address| address < at);
        // x86-64's call pushes the return address. arm64's prologue stores it at the stack pointer.
        let (offset, return_address) = match arch {
            Arch::X86_64 => (size + 8, -8),
            Arch::Aarch64 => (size, -size),
        };
        let cfa = Cfa::Register { register: registers.stack_pointer, offset };
        let linked = |cfa| FrameRule {
            cfa,
            frame_pointer: Slot::AtCfa(return_address - 8),
            return_address: Slot::AtCfa(return_address),
            link: Link::Linked,
        };
        let untouched = FrameRule::new(arch, cfa, Slot::Unchanged, Slot::AtCfa(return_address));
        let is_set = has_run(prologue.links);
        Some(match arch {
            Arch::X86_64 if DUFFS_DEVICES.contains(&name) => linked(cfa),
            Arch::Aarch64 if DUFFS_DEVICES.contains(&name) => return None,
            // Without the assembler's prologue, nothing says where the register is kept.
            _ if prologue.is_borrowed_later && prologue.links.is_none() => {
                FrameRule::new(arch, cfa, Slot::Elsewhere, Slot::AtCfa(return_address))
            }
            _ if size == 0 => FrameRule::on_entry(arch),
            _ if is_set && function.writes_stack_pointer => {
                let offset = 8 - return_address;
                linked(Cfa::Register { register: registers.frame_pointer, offset })
            }
            _ if is_set && !prologue.is_borrowed_later => linked(cfa),
            // After a bare `push %rbp`, the rule must be the one that the walker knows by the opcode.
            Arch::X86_64 if !is_set && prologue.links.is_some() && size > 8 => untouched,
            Arch::X86_64 if has_run(prologue.saves) => {
                FrameRule { link: Link::Clobbered, ..linked(cfa) }
            }
            _ => untouched,
        })
    }

    /// Before Go 1.21 an x86-64 epilogue restores the frame pointer, and then drops the whole frame.
    fn rule_in_epilogue(&self, function: &GoFunction<'_>, at: ElfAddress) -> Option<FrameRule> {
        let size = function.stack_size(at).filter(|&size| size > 8)?;
        let code = self.elf.bytes(at..at + 16);
        let mut ahead = decode(Arch::X86_64, &code, at);
        let (this, next) = (ahead.next()?, ahead.next()?);
        // `leave` drops a whole frame too, but restores the register itself.
        let drops_frame = this.length > 1 && next.action == Action::Return;
        let register = WalkRegisters::of(Arch::X86_64).stack_pointer;
        let cfa = Cfa::Register { register, offset: i64::from(size) + 8 };
        (drops_frame && !function.is_assembly && function.stack_size(next.address) == Some(0))
            .then(|| FrameRule::new(Arch::X86_64, cfa, Slot::Unchanged, Slot::AtCfa(-8)))
    }

    fn callee_before(&self, return_address: ElfAddress) -> Option<String> {
        let code = self.elf.bytes(return_address.back(8)..return_address);
        match final_call(self.elf.arch(), &code, return_address)? {
            Destination::Direct(to) => self.table()?.function_at(to)?.name(),
            Destination::Slot | Destination::Computed => None,
        }
    }

    /// Whether `at` is the call of one of [`DUFFS_DEVICES`], or the instruction that it returns to.
    fn has_linked_duffs_frame(&self, at: ElfAddress) -> bool {
        let follows_link = |call: ElfAddress| {
            self.elf.bytes(call.back(LINKS_DUFFS_FRAME.len() as u64)..call) == LINKS_DUFFS_FRAME
                && (self.callee_before(call + DIRECT_CALL_BYTES))
                    .is_some_and(|name| DUFFS_DEVICES.contains(&&*name))
        };
        self.elf.arch() == Arch::X86_64
            && (follows_link(at) || follows_link(at.back(DIRECT_CALL_BYTES)))
    }

    /// Around that call x29 is neither the function's nor its caller's.
    fn is_calling_duffs_device(&self, prologue: &Prologue, at: ElfAddress) -> bool {
        let code = self.elf.bytes(at.back(4)..at + 4);
        decode(Arch::Aarch64, &code, at.back(4))
            .any(|it| it.action == Action::SetsFramePointer && Some(it.address) > prologue.links)
    }
}

/// An instruction, and the size of the frame there.
struct Place {
    at: ElfAddress,
    size: u32,
}

/// Where a function saves the frame pointer, and where it links its frame.
#[derive(Clone, Copy)]
struct Prologue {
    saves: Option<ElfAddress>,
    links: Option<ElfAddress>,
    links_again: bool,
    /// The body puts data in the frame pointer, as Go's MD5, SHA-512 and P-256 do.
    is_borrowed_later: bool,
}

impl Prologue {
    fn of(elf: &Elf, function: &GoFunction<'_>) -> Self {
        let start = function.range.start;
        let code = elf.bytes(start..function.range.end.min(start + PROLOGUE_BYTES));
        let places = |action| {
            decode(elf.arch(), &code, start)
                .filter(move |it| it.action == action)
                .map(|it| it.address)
        };
        let mut links = places(Action::SetsFramePointer);
        Self {
            saves: places(Action::SavesFramePointer).next(),
            links: links.next(),
            links_again: links.next().is_some(),
            // The runtime also writes the register where it changes stacks, or starts a thread.
            is_borrowed_later: function.is_assembly
                && !function.writes_stack_pointer
                && elf.arch() == Arch::X86_64
                && borrows_frame_pointer(&code_of(elf, function))
                && !function.name().is_some_and(|name| START_FUNCTIONS.contains(&&*name)),
        }
    }
}

fn code_of(elf: &Elf, function: &GoFunction<'_>) -> Vec<u8> {
    let start = function.range.start;
    elf.bytes(start..function.range.end.min(start + MAX_FUNCTION_BYTES))
}
