//! What the judge needs to know about the code that a stack entry points into.

use crate::address::{RuntimeAddress, StackEntry};
use crate::binary::rule::{FrameRule, Register};
use crate::binary::{Binary, Boundary, BuiltInFrame, Gap, ReachedBy};
use crate::process::{Location, Locator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindInfo {
    Described(FrameRule),
    /// No unwind data, as in JIT code.
    Undescribed,
    /// The code is in a file that we cannot read.
    Opaque,
    SignalTrampoline,
    /// Not mapped, or not an address that a call returns to.
    Implausible,
}

/// What it means for a stack to end at some entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndRole {
    ThreadStart,
    /// The dynamic loader, below its entry point. The loader is never blamed.
    Loader,
    Ordinary,
}

pub trait CodeLookup {
    fn unwind_info(&self, entry: StackEntry) -> UnwindInfo;
    /// What the instructions of undescribed code say, or a runtime's function table.
    fn derived_rule(&self, entry: StackEntry) -> Option<FrameRule>;
    /// None unless the undescribed `leaf` is in a file with a runtime's built-ins.
    fn built_in_frame(&self, leaf: StackEntry) -> Option<BuiltInFrame>;
    fn role(&self, entry: StackEntry) -> EndRole;
    /// Why no walk may pass `entry`, if there is a reason.
    fn boundary(&self, entry: StackEntry) -> Option<Boundary>;
    /// The caller of a frameless `entry`, if the code of its neighbours in the walk proves it.
    fn missing_caller(
        &self,
        callee: Option<StackEntry>,
        entry: StackEntry,
        next: StackEntry,
    ) -> Option<StackEntry>;
    /// Whether `entry` is in the program's start function, and `caller` in a library's.
    fn is_main(&self, entry: StackEntry, caller: StackEntry) -> bool;
    /// Whether the function at `entry` is known never to link a frame.
    fn is_frameless(&self, entry: StackEntry) -> bool;
    /// Whether the call before `entry` names a function that links a frame.
    fn calls_linking_function(&self, entry: StackEntry) -> bool;
    /// Whether the call before `caller` names the function at `leaf`.
    fn calls(&self, caller: StackEntry, leaf: StackEntry) -> bool;
    /// Whether `entry` is in a file, and follows a call that names no function.
    fn calls_by_pointer(&self, entry: StackEntry) -> bool;
    /// Whether the function at `entry` has no instruction by which it could return.
    fn never_returns(&self, entry: StackEntry) -> bool;
    /// Whether the function at `entry` is known never to change `register`.
    fn preserves_register(&self, entry: StackEntry, register: Register) -> bool;
}

impl CodeLookup for Locator<'_> {
    fn unwind_info(&self, entry: StackEntry) -> UnwindInfo {
        match self.locate(entry) {
            Location::Binary { binary, entry, .. } => {
                let site = binary.sites.at(entry);
                match (site.reached_by, site.rule) {
                    (ReachedBy::SignalReturn, _) => UnwindInfo::SignalTrampoline,
                    // Go plants `goexit` under each goroutine without calling from it.
                    (ReachedBy::Impossible, None) if binary.thread_starts.contains(entry) => {
                        UnwindInfo::Undescribed
                    }
                    (ReachedBy::Impossible, _) => UnwindInfo::Implausible,
                    (_, rule) => rule.map_or(UnwindInfo::Undescribed, UnwindInfo::Described),
                }
            }
            Location::Generated => UnwindInfo::Undescribed,
            Location::Opaque { .. } => UnwindInfo::Opaque,
            Location::Unmapped => UnwindInfo::Implausible,
        }
    }

    fn derived_rule(&self, entry: StackEntry) -> Option<FrameRule> {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return None;
        };
        match binary.runtime.site(entry) {
            Some(site) => site.rule,
            None => {
                binary.derived.rule_at(entry.instruction()).or_else(|| binary.flow.rule_at(entry))
            }
        }
    }

    fn built_in_frame(&self, leaf: StackEntry) -> Option<BuiltInFrame> {
        let Location::Binary { binary, entry, .. } = self.locate(leaf) else { return None };
        Some(binary.runtime.built_ins()?.frame_at(entry.address()))
    }

    fn role(&self, entry: StackEntry) -> EndRole {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return EndRole::Ordinary;
        };
        if binary.thread_starts.contains(entry) {
            EndRole::ThreadStart
        } else if binary.thread_starts.is_loader() {
            EndRole::Loader
        } else {
            EndRole::Ordinary
        }
    }

    fn boundary(&self, entry: StackEntry) -> Option<Boundary> {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else { return None };
        match binary.runtime.site(entry) {
            Some(site) => site.boundary,
            None => binary.greenlet.boundary_at(entry.instruction()),
        }
    }

    fn missing_caller(
        &self,
        callee: Option<StackEntry>,
        entry: StackEntry,
        next: StackEntry,
    ) -> Option<StackEntry> {
        let Location::Binary { file, binary, entry: in_file } = self.locate(entry) else {
            return None;
        };
        let site = |entry| match self.locate(entry) {
            Location::Binary { file: other, entry, .. } if other.id == file.id => {
                Some(binary.sites.at(entry))
            }
            _ => None,
        };
        let frameless = binary.runtime.site(in_file)?.function;
        let caller = if let ReachedBy::Call(to) = site(next)?.reached_by { to } else { None };
        let gap = Gap { callee: callee.and_then(|it| site(it)?.function), frameless, caller };
        let bias = entry.address().0.wrapping_sub(in_file.address().0);
        Some(StackEntry::ReturnAddress(RuntimeAddress(
            bias.wrapping_add(binary.runtime.table()?.missing_caller(gap)?.0),
        )))
    }

    fn is_main(&self, entry: StackEntry, caller: StackEntry) -> bool {
        let starting_file = |entry| match self.locate(entry) {
            Location::Binary { file, binary, entry } => {
                binary.thread_starts.contains(entry).then_some((file.id, binary))
            }
            _ => None,
        };
        let is_library = |binary: &Binary| binary.elf.layout.section(".gnu.version_d").is_some();
        starting_file(entry)
            .zip(starting_file(caller))
            .is_some_and(|((one, binary), (other, _))| one != other && !is_library(binary))
    }

    fn is_frameless(&self, entry: StackEntry) -> bool {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return false;
        };
        binary.sites.at(entry).function.and_then(|start| binary.functions.links_frame(start))
            == Some(false)
    }

    fn calls_linking_function(&self, entry: StackEntry) -> bool {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return false;
        };
        let ReachedBy::Call(Some(callee)) = binary.sites.at(entry).reached_by else { return false };
        binary.functions.links_frame(callee) == Some(true)
    }

    fn calls(&self, caller: StackEntry, leaf: StackEntry) -> bool {
        let Location::Binary { file, binary, entry: caller } = self.locate(caller) else {
            return false;
        };
        let Location::Binary { file: leaf_file, entry: leaf, .. } = self.locate(leaf) else {
            return false;
        };
        let function = binary.sites.at(leaf).function.filter(|_| file.id == leaf_file.id);
        function.is_some() && binary.sites.at(caller).reached_by == ReachedBy::Call(function)
    }

    fn calls_by_pointer(&self, entry: StackEntry) -> bool {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return false;
        };
        binary.sites.at(entry).reached_by == ReachedBy::Call(None)
    }

    fn never_returns(&self, entry: StackEntry) -> bool {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return false;
        };
        binary.sites.at(entry).function.is_some_and(|start| binary.functions.never_returns(start))
    }

    fn preserves_register(&self, entry: StackEntry, register: Register) -> bool {
        let Location::Binary { binary, entry, .. } = self.locate(entry) else {
            return false;
        };
        binary
            .sites
            .at(entry)
            .function
            .is_some_and(|start| binary.functions.preserves_register(start, register))
    }
}
