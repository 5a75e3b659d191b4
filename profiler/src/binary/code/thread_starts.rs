//! Recognizes the functions that threads start in, with or without symbols.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use profiler_common::Arch;

use super::decode::{SystemCalls, final_call};
use super::functions::Functions;
use super::instruction::{Action, Destination};
use super::landmarks::{Landmark, Landmarks};
use super::memo::Memo;
use super::runtime_code::RuntimeCode;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::elf::Elf;

/// Start-up functions are short, so longer ones are not decoded.
const MAX_START_UP_BYTES: u64 = 8192;
/// No start-up function calls more functions than this, or takes the addresses of more.
const MAX_REFERENCES: usize = 64;
const MAX_CALLS_OF_ENTRY: usize = 8;
/// The entry point's size when it has neither a symbol nor an unwind entry.
const ENTRY_BYTES: u64 = 64;
/// The size of musl's `pthread_exit` when it has neither.
const PTHREAD_EXIT_BYTES: u64 = 1024;
/// A move and a call.
const PASS_RESULT_BYTES: u64 = 8;

pub struct ThreadStarts {
    elf: Arc<Elf>,
    functions: Arc<Functions>,
    runtime: Arc<RuntimeCode>,
    landmarks: Arc<Landmarks>,
    start_functions: OnceLock<Vec<Range<ElfAddress>>>,
    is_loader: OnceLock<bool>,
    cache: Memo<StackEntry<ElfAddress>, bool>,
}

impl ThreadStarts {
    pub fn new(
        elf: Arc<Elf>,
        functions: Arc<Functions>,
        runtime: Arc<RuntimeCode>,
        landmarks: Arc<Landmarks>,
    ) -> Self {
        let (start_functions, is_loader) = Default::default();
        Self {
            cache: Memo::new(&elf),
            elf,
            functions,
            runtime,
            landmarks,
            start_functions,
            is_loader,
        }
    }

    pub fn clear_cache(&self) {
        self.cache.clear();
    }

    /// Whether a stack that ends at `entry` has reached its thread's start.
    pub fn contains(&self, entry: StackEntry<ElfAddress>) -> bool {
        if let Some(site) = self.runtime.site(entry) {
            return site.is_start;
        }
        let address = entry.instruction();
        // The parent runs `clone` too, but only the new thread makes a call from it.
        let is_called_by_clone = || {
            matches!(entry, StackEntry::ReturnAddress(_))
                && self.landmarks.is_in(Landmark::Clone, address)
        };
        self.cache.get(entry, || {
            let start_functions = self.start_functions.get_or_init(|| self.find_start_functions());
            start_functions.iter().any(|function| function.contains(&address))
                || self
                    .functions
                    .range_at(address)
                    .is_some_and(|function| self.is_pthread_entry(function))
                || is_called_by_clone()
                || self.is_musl_thread_start(entry)
        })
    }

    /// The entry point's function, and the constructor loops that it passes to glibc before 2.34.
    pub fn start_up_code(&self) -> Vec<Range<ElfAddress>> {
        let Some(entry) = self.entry_function() else { return Vec::new() };
        let mut code = self.functions_referenced(entry.clone());
        // `main` is the first argument, which x86-64 loads last.
        if self.elf.arch() == Arch::Aarch64 {
            code.reverse();
        }
        code.pop();
        code.push(entry);
        code
    }

    /// The function that the kernel enters. Some libraries name an entry that is not one.
    fn entry_function(&self) -> Option<Range<ElfAddress>> {
        let entry = self.elf.layout.entry?;
        let function = self.functions.range_at(entry).unwrap_or(entry..entry + ENTRY_BYTES);
        let is_program = self.elf.layout.interpreter.is_some()
            || self.is_loader()
            || !self.functions.actions(function.clone()).contains(&Action::Return);
        is_program.then_some(function)
    }

    /// Whether this is the dynamic loader, which runs before `_start`.
    pub fn is_loader(&self) -> bool {
        *self.is_loader.get_or_init(|| {
            let layout = &self.elf.layout;
            layout.interpreter.is_none()
                && layout.section(".gnu.version_d").is_some()
                && self.landmarks.has(Landmark::LoaderHook)
        })
    }

    fn find_start_functions(&self) -> Vec<Range<ElfAddress>> {
        let mut found = Vec::new();
        let entry = self.entry_function();
        for (landmark, function) in self.landmarks.all().iter().cloned() {
            match landmark {
                Landmark::LibcStartMain => {
                    found.extend(self.main_callers(function.clone()));
                    found.push(function);
                }
                Landmark::LibraryStart => found.push(function),
                Landmark::ProgramStart if entry.is_some() => found.push(function),
                Landmark::StartThread if self.exits_thread(function.clone()) => {
                    found.push(function)
                }
                Landmark::CppThreadLauncher => found.extend(self.functions_referenced(function)),
                _ => {}
            }
        }
        if let Some(entry) = entry {
            // `_start` passes `main` to `__libc_start_main`, which a static program calls directly.
            // The loader passes only `_dl_fini`, which runs at the exit.
            if !self.is_loader() {
                found.extend(self.functions_referenced(entry.clone()));
            }
            let is_static = self.elf.layout.interpreter.is_none() && !self.is_loader();
            for callee in self
                .callees(entry.clone())
                .into_iter()
                .filter(|_| is_static)
                .take(MAX_CALLS_OF_ENTRY)
            {
                found.extend(self.main_callers(callee.clone()));
                found.extend(self.never_returns(&callee).then_some(callee));
            }
            found.push(entry);
        }
        found
    }

    /// `__libc_start_call_main`: it calls through a pointer and never returns.
    fn main_callers(&self, start_main: Range<ElfAddress>) -> Vec<Range<ElfAddress>> {
        let mut callees = self.callees(start_main);
        callees.retain(|callee| {
            self.never_returns(callee)
                && self
                    .short_function(callee.clone())
                    .contains(&Action::Call(Destination::Computed))
        });
        callees
    }

    /// glibc's `start_thread`: it registers the thread's robust futexes, runs it and ends it.
    fn is_pthread_entry(&self, function: Range<ElfAddress>) -> bool {
        // Decoding every culprit would cost more than all the rest of judging.
        let system_call: &[u8] =
            if self.elf.arch() == Arch::X86_64 { &[0x0f, 0x05] } else { &[1, 0, 0, 0xd4] };
        if function.end.bytes_after(function.start) > MAX_START_UP_BYTES
            || memmem::find(&self.elf.bytes(function.clone()), system_call).is_none()
        {
            return false;
        }
        let actions = self.short_function(function);
        let calls = SystemCalls::of(self.elf.arch());
        let signs = [
            Action::SystemCall,
            Action::Loads(calls.set_robust_list),
            Action::Call(Destination::Computed),
            Action::Loads(calls.exit),
        ];
        signs.iter().all(|sign| actions.contains(sign))
    }

    /// musl's `start` calls the thread's function through a pointer, and passes the result straight
    /// to `pthread_exit`. Unlike a program's own code, it has no unwind entry.
    fn is_musl_thread_start(&self, entry: StackEntry<ElfAddress>) -> bool {
        let (StackEntry::ReturnAddress(at), arch) = (entry, self.elf.arch()) else { return false };
        if self.functions.has_unwind_entry(entry.instruction())
            || final_call(arch, &self.elf.bytes(at.back(8)..at), at) != Some(Destination::Computed)
        {
            return false;
        }
        let ahead = self.functions.actions(at..at + PASS_RESULT_BYTES);
        let Some(Action::Call(Destination::Direct(exit))) =
            ahead.into_iter().find(|&action| action != Action::Other)
        else {
            return false;
        };
        let code = self.functions.range_at(exit).unwrap_or(exit..exit + PTHREAD_EXIT_BYTES);
        let (actions, calls) = (self.short_function(code), SystemCalls::of(arch));
        [Action::SystemCall, Action::Loads(calls.set_robust_list), Action::Loads(calls.exit)]
            .iter()
            .all(|sign| actions.contains(sign))
    }

    fn exits_thread(&self, function: Range<ElfAddress>) -> bool {
        let (actions, exit) =
            (self.short_function(function), SystemCalls::of(self.elf.arch()).exit);
        actions.contains(&Action::Loads(exit)) && actions.contains(&Action::SystemCall)
    }

    fn never_returns(&self, function: &Range<ElfAddress>) -> bool {
        !self.elf.is_plt(function.start)
            && !self.short_function(function.clone()).contains(&Action::Return)
    }

    fn callees(&self, function: Range<ElfAddress>) -> Vec<Range<ElfAddress>> {
        let callee = |action| match action {
            Action::Call(Destination::Direct(address)) => self.functions.range_at(address),
            _ => None,
        };
        self.short_function(function).into_iter().filter_map(callee).take(MAX_REFERENCES).collect()
    }

    /// The functions whose address this one takes.
    fn functions_referenced(&self, function: Range<ElfAddress>) -> Vec<Range<ElfAddress>> {
        let taken = |action| {
            Some(ElfAddress(match action {
                Action::Loads(value) => value,
                Action::LoadsFrom(slot) => {
                    u64::from_le_bytes(self.elf.bytes(slot..slot + 8).try_into().ok()?)
                }
                _ => return None,
            }))
        };
        let starting_at =
            |address| self.functions.range_at(address).filter(|it| it.start == address);
        let addresses = self.short_function(function).into_iter().filter_map(taken);
        addresses.take(MAX_REFERENCES).filter_map(starting_at).collect()
    }

    fn short_function(&self, function: Range<ElfAddress>) -> Vec<Action> {
        self.functions
            .actions(function.start..function.end.min(function.start + MAX_START_UP_BYTES))
    }
}
