//! Writes a profile and its summary to all the places that were asked for.

use std::path::Path;

use anyhow::{Result, ensure};

use super::output::{Destination, Format, ProfileOutput};
use super::style::say;
use super::{Status, report_error};
use crate::format::summary::{self, Run};
use crate::format::{flame_graph, folded};
use crate::profile::Profile;

pub struct Outputs {
    profiles: Vec<(Destination, Format)>,
    summary: Option<Destination>,
}

impl Outputs {
    /// Refuses a path now that would fail after the sampling.
    pub fn check(profiles: &[ProfileOutput], summary: Option<&Path>) -> Result<Self> {
        let check = |output: &ProfileOutput| Ok((Destination::check(&output.path)?, output.format));
        let profiles: Vec<_> = profiles.iter().map(check).collect::<Result<_>>()?;
        let summary = summary.map(Destination::check).transpose()?;
        if let Some(summary) = &summary {
            ensure!(
                !profiles.iter().any(|(profile, _)| profile.is_same_as(summary)),
                "the profile and the summary would both go to {}; give each its own file",
                summary.shown
            );
        }
        Ok(Self { profiles, summary })
    }

    pub fn use_stdout(&self) -> bool {
        self.destinations().any(Destination::is_stdout)
    }

    /// One failure does not stop the others. An empty profile does not replace an earlier one.
    pub fn write_profile(&self, profile: &Profile, title: &str) -> Status {
        let outputs = self.profiles.iter().filter(|_| profile.samples() > 0);
        let statuses = outputs.map(|(destination, format)| {
            status_of(destination.write(|out| match format {
                Format::FlameGraph => flame_graph::write(profile, title, out),
                Format::Folded => folded::write(profile, out),
            }))
        });
        let status = statuses.max().unwrap_or(Status::Done);
        if status == Status::Failed {
            status_of(rescue(profile));
        }
        status
    }

    pub fn write_summary(&self, profile: &Profile, run: &Run) -> Status {
        let Some(destination) = &self.summary else { return Status::Done };
        status_of(destination.write(|out| summary::write(profile, run, out)))
    }

    pub fn announce(&self) {
        let files = self.destinations().filter(|destination| !destination.is_stdout());
        let names: Vec<_> = files.map(|destination| destination.shown.as_str()).collect();
        if !names.is_empty() {
            say(format!("\nWrote {}", names.join(", ")));
        }
    }

    fn destinations(&self) -> impl Iterator<Item = &Destination> {
        self.profiles.iter().map(|(destination, _)| destination).chain(&self.summary)
    }
}

/// The samples cannot be taken again, so they are kept somewhere.
fn rescue(profile: &Profile) -> Result<()> {
    let path = tempfile::Builder::new()
        .prefix("fp-profile-")
        .suffix(".folded")
        .tempfile()?
        .into_temp_path()
        .keep()?;
    let destination = Destination::check(&path)?;
    destination.write(|out| folded::write(profile, out))?;
    say(format!("The stacks are saved in {}", destination.shown));
    Ok(())
}

fn status_of(result: Result<()>) -> Status {
    result.map_or_else(|error| report_error(&error), |()| Status::Done)
}
