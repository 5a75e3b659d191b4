//! The guests, and what each is made of.

use std::fmt;

use clap::ValueEnum;

use crate::arch::Arch;

/// An emulated machine.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Guest {
    #[value(name = "5.10")]
    Linux5_10,
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
    #[value(name = "6.18")]
    Linux6_18,
    #[value(name = "6.1-arm64")]
    Arm64,
    Systemd,
    #[value(name = "6.1-runtimes")]
    Runtimes,
    #[value(name = "6.1-arm64-runtimes")]
    Arm64Runtimes,
    /// For the benchmark. It has no tests of its own.
    #[value(name = "6.12-mixed", hide = true)]
    MixedHost,
}

impl Guest {
    pub const ALL: &[Self] = &[
        Self::Linux5_10,
        Self::Linux6_1,
        Self::Linux6_12,
        Self::Linux6_18,
        Self::Arm64,
        Self::Systemd,
        Self::Runtimes,
        Self::Arm64Runtimes,
    ];

    pub fn arch(self) -> Arch {
        if matches!(self, Self::Arm64 | Self::Arm64Runtimes) { Arch::Arm64 } else { Arch::Amd64 }
    }

    /// A guest's files take its memory, twice over while it boots.
    pub fn memory(self) -> &'static str {
        match self {
            Self::Arm64Runtimes => "5G",
            Self::MixedHost => "10G",
            _ => "2G",
        }
    }

    /// The kernel series, and the Debian suite that has it.
    pub fn kernel(self) -> (&'static str, &'static str) {
        match self {
            Self::Linux5_10 => ("5.10", "bullseye-security"),
            Self::Linux6_1 | Self::Systemd | Self::Runtimes => ("6.1", "bookworm"),
            Self::Arm64 | Self::Arm64Runtimes => ("6.1", "bookworm"),
            Self::Linux6_12 | Self::MixedHost => ("6.12", "trixie"),
            Self::Linux6_18 => ("6.18", "trixie-backports"),
        }
    }
}

impl fmt::Display for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
