//! The walkers of language runtimes, and what the kernel side and the agent must know about each.

use crate::runtime::{hotspot, v8};
use crate::{Arch, python};

/// A walker that knows the frames of one language runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Walker {
    /// Walks CPython, with a [`python::Process`] for its layout.
    Python,
    /// Walks Node's engine, with a [`v8::Layout`] for its layout.
    V8,
    /// Walks the JVM, with a [`hotspot::Layout`] for its layout.
    HotSpot,
}

/// How a runtime's frames relate to the native stack. A process can have one walker of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Placement {
    /// An interpreter keeps a list of frames, which the agent puts among the native ones.
    Interleaved,
    /// The runtime's frames are on the native stack, so its walker replaces the native walker.
    Replacing,
}

/// A row of the table of walkers.
#[derive(Clone, Copy, Debug)]
pub struct WalkerFacts {
    /// The walker's eBPF programs are called `tick_NAME` and `wait_NAME`.
    pub stage_name: &'static str,
    /// How the walker's frames relate to the native stack.
    pub placement: Placement,
    /// The size of what the agent tells the walker about a process.
    pub layout_bytes: usize,
    /// The instruction sets that the walker knows.
    pub arches: &'static [Arch],
    /// Whether the walker is loaded before sampling starts. A script can be over in less time than
    /// the verifier takes.
    pub is_preloaded: bool,
    /// Whether the runtime's generated code may keep data in the frame pointer.
    pub has_frameless_code: bool,
}

impl Walker {
    /// Every walker, each at the index of its discriminant.
    pub const ALL: [Self; 3] = [Self::Python, Self::V8, Self::HotSpot];

    /// The table of walkers.
    #[inline(always)]
    pub const fn facts(self) -> WalkerFacts {
        match self {
            Self::Python => WalkerFacts {
                stage_name: "python",
                placement: Placement::Interleaved,
                layout_bytes: size_of::<python::Process>(),
                arches: &[Arch::X86_64, Arch::Aarch64],
                is_preloaded: true,
                has_frameless_code: false,
            },
            Self::V8 => WalkerFacts {
                stage_name: "v8",
                placement: Placement::Replacing,
                layout_bytes: size_of::<v8::Layout>(),
                arches: &[Arch::X86_64],
                is_preloaded: false,
                has_frameless_code: false,
            },
            Self::HotSpot => WalkerFacts {
                stage_name: "hotspot",
                placement: Placement::Replacing,
                layout_bytes: size_of::<hotspot::Layout>(),
                arches: &[Arch::X86_64],
                is_preloaded: false,
                has_frameless_code: true,
            },
        }
    }

    /// How records and maps refer to the walker. Never zero.
    #[inline(always)]
    pub const fn number(self) -> u32 {
        self as u32 + 1
    }

    /// The walker with this [number](Self::number).
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|walker| walker.number() == number)
    }

    /// Whether the walker knows the instruction set that this code was compiled for.
    pub fn supports_host(self) -> bool {
        self.facts().arches.contains(&Arch::HOST)
    }
}
