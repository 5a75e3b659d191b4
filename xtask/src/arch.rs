//! The instruction sets, and what each tool calls them.

use std::env::consts::ARCH;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub fn of_host() -> Self {
        if ARCH == Self::Arm64.machine() { Self::Arm64 } else { Self::Amd64 }
    }

    /// The architectures that this machine can build for.
    pub fn buildable() -> Vec<Self> {
        if Self::of_host() == Self::Amd64 {
            vec![Self::Amd64, Self::Arm64]
        } else {
            vec![Self::Arm64]
        }
    }

    /// The name as `uname -m` prints it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// The name in Debian's packages, Go and OCI images.
    pub fn debian(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// The prefix of the cross compiler, and the name of the library folder.
    pub fn triplet(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64-linux-gnu",
            Self::Arm64 => "aarch64-linux-gnu",
        }
    }

    /// The dynamic loader's file name.
    pub fn loader(self) -> &'static str {
        match self {
            Self::Amd64 => "ld-linux-x86-64.so.2",
            Self::Arm64 => "ld-linux-aarch64.so.1",
        }
    }
}
