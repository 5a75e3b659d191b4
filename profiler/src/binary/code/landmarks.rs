//! The few functions that the judge knows by name. One search finds them all, and keeps only their bounds.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::address::ElfAddress;
use crate::binary::elf::{Elf, SymbolKind};

/// The most landmarks of one kind. A real file has one or two, and some are costly to decode.
const MAX_OF_A_KIND: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Landmark {
    /// Where a program starts. In a library, these are ordinary names.
    ProgramStart,
    LibcStartMain,
    /// Any other function of the C or C++ library that calls `main` or a thread's function.
    LibraryStart,
    /// Any program may have a function of this name too.
    StartThread,
    /// `std::thread::_M_start_thread`, which passes its unexported entry function to `pthread_create`.
    CppThreadLauncher,
    Clone,
    LoaderHook,
    GreenletModule,
}

impl Landmark {
    fn of(symbol: &[u8]) -> Option<Self> {
        if symbol.starts_with(b"_Z") {
            let is_launcher = symbol.starts_with(b"_ZNSt6thread15_M_start_thread");
            return is_launcher.then_some(Self::CppThreadLauncher);
        }
        Some(match &symbol[..memchr::memchr(b'@', symbol).unwrap_or(symbol.len())] {
            b"main" | b"_start" | b"_start_c" => Self::ProgramStart,
            b"__libc_start_main" => Self::LibcStartMain,
            b"__libc_start_main_impl"
            | b"__libc_start_call_main"
            | b"libc_start_main_stage2"
            | b"execute_native_thread_routine" => Self::LibraryStart,
            b"start_thread" => Self::StartThread,
            b"__clone" => Self::Clone,
            b"_dl_debug_state" | b"_dl_rtld_di_serinfo" => Self::LoaderHook,
            b"PyInit__greenlet" => Self::GreenletModule,
            _ => return None,
        })
    }
}

pub struct Landmarks {
    elf: Arc<Elf>,
    found: OnceLock<Vec<(Landmark, Range<ElfAddress>)>>,
}

impl Landmarks {
    pub fn new(elf: Arc<Elf>) -> Self {
        Self { elf, found: OnceLock::new() }
    }

    pub fn all(&self) -> &[(Landmark, Range<ElfAddress>)] {
        self.found.get_or_init(|| {
            let mut found = Vec::new();
            for symbol in self.elf.find(SymbolKind::Functions, |name| Landmark::of(name).is_some())
            {
                let Some(kind) = Landmark::of(symbol.name.as_bytes()) else { continue };
                let (alike, new) =
                    (found.iter().filter(|(it, _)| *it == kind), (kind, symbol.range));
                if alike.count() < MAX_OF_A_KIND && !found.contains(&new) {
                    found.push(new);
                }
            }
            found
        })
    }

    pub fn has(&self, wanted: Landmark) -> bool {
        self.all().iter().any(|&(kind, _)| kind == wanted)
    }

    pub fn is_in(&self, wanted: Landmark, address: ElfAddress) -> bool {
        self.all().iter().any(|(kind, range)| *kind == wanted && range.contains(&address))
    }
}
