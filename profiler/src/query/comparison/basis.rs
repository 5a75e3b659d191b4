//! What two profiles are compared by.

use serde::Serialize;
use strum::IntoStaticStr;

use crate::profile::{Mode, Profile};

const MEBIBYTE: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    /// Seconds, for the same work done twice
    Time,
    /// Time for each second of the recording, for a service under the same load
    Cores,
    /// Percent of the profile's samples, for different loads or machines
    Share,
    /// MiB, for memory
    Bytes,
}

impl Basis {
    /// Time for two commands, else cores, or else share if a profile does not say how long it is.
    pub fn usual(profiles: [&Profile; 2]) -> Self {
        if profiles[1].mode.is_memory() {
            return Self::Bytes;
        }
        let are_commands = profiles.iter().all(|profile| profile.command_runs > 0);
        let wanted = if are_commands { Self::Time } else { Self::Cores };
        if profiles.iter().all(|it| wanted.weight(it).is_some()) { wanted } else { Self::Share }
    }

    /// What one of the profile's samples stands for. None if the profile does not say.
    pub fn weight(self, profile: &Profile) -> Option<f64> {
        let periods = f64::from(profile.frequency_hz) * f64::from(profile.command_runs.max(1));
        match self {
            Self::Time => (periods > 0.0).then(|| 1.0 / periods),
            Self::Cores => profile.threads_for(1),
            Self::Bytes => Some(1.0 / MEBIBYTE / f64::from(profile.command_runs.max(1))),
            Self::Share => Some(100.0 / profile.samples().max(1) as f64),
        }
    }

    pub fn unit(self, mode: Mode) -> &'static str {
        match self {
            Self::Time => "s",
            Self::Cores if mode == Mode::Cpu => "cores",
            Self::Cores => "threads",
            Self::Share => "%",
            Self::Bytes => "MiB",
        }
    }

    pub fn label(self) -> &'static str {
        self.into()
    }
}
