//! The walkers of language runtimes, and what the kernel side and the agent must know about each.

use crate::Arch;

/// The table of walkers, as the argument of the macro `$user`. A row has the [`Walker`], the type of
/// its state, the names of its three eBPF programs, and its [`WalkerFacts`].
#[macro_export]
macro_rules! with_walkers {
    ($user:ident) => {
        $user! {
            /// Walks CPython.
            Python: $crate::python::PythonWalker, tick_python, wait_python, probe_python {
                stage_name: "python",
                placement: Placement::Interleaved,
                arches: &[Arch::X86_64, Arch::Aarch64],
                is_preloaded: true,
                has_frameless_code: false,
            }
            /// Walks Node's engine.
            V8: $crate::runtime::v8::V8Walker, tick_v8, wait_v8, probe_v8 {
                stage_name: "v8",
                placement: Placement::Replacing,
                arches: &[Arch::X86_64, Arch::Aarch64],
                is_preloaded: false,
                has_frameless_code: false,
            }
            /// Walks the JVM.
            HotSpot: $crate::runtime::hotspot::HotSpotWalker, tick_hotspot, wait_hotspot, probe_hotspot {
                stage_name: "hotspot",
                placement: Placement::Replacing,
                arches: &[Arch::X86_64, Arch::Aarch64],
                is_preloaded: false,
                has_frameless_code: true,
            }
            /// Walks PHP.
            Php: $crate::php::PhpWalker, tick_php, wait_php, probe_php {
                stage_name: "php",
                placement: Placement::Interleaved,
                arches: &[Arch::X86_64],
                is_preloaded: false,
                has_frameless_code: false,
            }
            /// Walks CRuby.
            Ruby: $crate::ruby::RubyWalker, tick_ruby, wait_ruby, probe_ruby {
                stage_name: "ruby",
                placement: Placement::Interleaved,
                arches: &[Arch::X86_64],
                is_preloaded: false,
                has_frameless_code: false,
            }
        }
    };
}

macro_rules! declare_walkers {
    ($($(#[$doc:meta])* $name:ident: $state:ty, $tick:ident, $wait:ident, $probe:ident { $($facts:tt)* })*) => {
        /// A walker that knows the frames of one language runtime.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Walker {
            $($(#[$doc])* $name,)*
        }

        impl Walker {
            /// Every walker, each at the index of its discriminant.
            pub const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];

            /// The walker's row in the table.
            #[inline(always)]
            pub const fn facts(self) -> WalkerFacts {
                match self {
                    $(Self::$name => WalkerFacts {
                        layout_bytes: size_of::<<$state as crate::RuntimeWalker>::Layout>(),
                        $($facts)*
                    },)*
                }
            }
        }
    };
}

with_walkers!(declare_walkers);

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
    /// The walker's eBPF programs are called `tick_NAME`, `wait_NAME` and `probe_NAME`.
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
