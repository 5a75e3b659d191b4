//! Writes a profile and its summary to all the places that were asked for.

use std::io::BufWriter;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::args::Results;
use super::output::{Format, OutputFile, ProfileOutput};
use super::status::{Status, report_error};
use super::style::say;
use super::summary::{self, Length};
use crate::format::page::{self, PageData, Side};
use crate::format::summary::Run;
use crate::format::{self, firefox, flame_graph, folded, pprof, sample_log, speedscope};
use crate::profile::{Mode, Profile, State, View};
use crate::query::Names;
use crate::query::own::OwnRule;
use crate::query::waits::{self, GilHolder};

pub struct Outputs {
    profiles: Vec<(OutputFile, Format)>,
    summary: Option<OutputFile>,
    min_complete: Option<f64>,
    length: Length,
    by_process: bool,
    full_names: bool,
    own: OwnRule,
}

impl Outputs {
    /// Refuses at once any path that would fail after the work.
    pub fn check(
        wanted: &Results,
        default_graph: Option<&str>,
        has_lines: bool,
        verbose: bool,
    ) -> Result<Self> {
        let default = (default_graph.filter(|_| wanted.output.is_empty()))
            .map(|path| ProfileOutput { path: path.into(), format: Format::FlameGraph });
        let check = |output: &ProfileOutput| Ok((OutputFile::check(&output.path)?, output.format));
        let profiles: Vec<_> =
            wanted.output.iter().chain(&default).map(check).collect::<Result<_>>()?;
        let summary = wanted.summary.as_deref().map(OutputFile::check).transpose()?;
        if let Some(summary) = &summary {
            ensure!(
                !profiles.iter().any(|(profile, _)| profile.is_same_as(summary)),
                "the profile and the summary would both go to {}; give each its own file",
                summary.shown
            );
        }
        Ok(Self {
            profiles,
            summary,
            min_complete: wanted.min_complete,
            length: Length { rows: wanted.display.top, is_full: verbose, has_lines },
            by_process: wanted.processes,
            own: wanted.own.rule(),
            full_names: wanted.display.full_names,
        })
    }

    pub fn add(&mut self, path: &Path, format: Format) -> Result<()> {
        self.profiles.push((OutputFile::check(path)?, format));
        Ok(())
    }

    /// Whether an output shows single samples, and not only their sums.
    pub fn use_log(&self) -> bool {
        self.profiles.iter().any(|(_, format)| format.needs_log() || *format == Format::Page)
    }

    /// Refuses the outputs that need single samples, for a command that has only sums.
    pub fn check_without_log(&self) -> Result<()> {
        let Some((destination, _)) = self.profiles.iter().find(|(_, format)| format.needs_log())
        else {
            return Ok(());
        };
        bail!(
            "{} needs each sample's time and thread, which only a recording has; write it while \
             recording, or write a .folded, which both viewers also open",
            destination.shown
        )
    }

    pub fn are_none(&self) -> bool {
        self.destinations().next().is_none() && self.min_complete.is_none()
    }

    /// Whether an output keeps lines and pids without being asked.
    pub fn keep_detail(&self) -> bool {
        self.profiles.iter().any(|(_, format)| matches!(format, Format::Pprof | Format::Page))
    }

    /// Whether an output keeps the addresses of sampled instructions.
    pub fn keep_instructions(&self) -> bool {
        self.profiles.iter().any(|(_, format)| *format == Format::Pprof)
    }

    pub fn use_stdout(&self) -> bool {
        self.destinations().any(OutputFile::is_stdout)
    }

    /// One failure does not stop the others.
    pub fn write_profile(&self, profile: &Profile, title: &str, notes: &[String]) -> Status {
        // pprof and the page always have a profile's lines, and tell processes apart by their pids.
        // Only pprof has both measures of memory.
        let (whole, is_memory) = (profile, profile.mode.is_memory());
        let one_measure = is_memory.then(|| whole.in_mode(whole.mode));
        let profile = one_measure.as_ref().unwrap_or(whole);
        let has_more_lines = (self.keep_detail() || is_memory) && !self.length.has_lines;
        let changed = (self.by_process || has_more_lines).then(|| {
            let mut changed = profile.view(View { lines: self.length.has_lines, ..View::ALL });
            if self.by_process {
                changed.separate_processes();
            }
            changed
        });
        let shown = changed.as_ref().unwrap_or(profile);
        let names = || Names::of(&[shown], self.full_names);
        let outputs = self.profiles.iter().filter(|(_, format)| is_written(*format, whole));
        let statuses = outputs.map(|(destination, format)| {
            status_of(destination.write(|out| match format {
                Format::FlameGraph => flame_graph::write(shown, &names(), title, out),
                Format::Page => page::write(
                    &PageData::of(&[Side { title, profile, notes }], &names(), &self.own),
                    out,
                ),
                Format::Firefox => firefox::write(shown, &names(), title, out),
                Format::FirefoxGzip => {
                    let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::new(3)));
                    firefox::write(shown, &names(), title, &mut gzip)?;
                    gzip.into_inner()?.try_finish()
                }
                Format::Speedscope => speedscope::write(shown, &names(), title, out),
                Format::Folded => folded::write(shown, out),
                Format::Pprof => pprof::write(whole, out),
                Format::SampleLog => sample_log::write(shown, out),
            }))
        });
        statuses.max().unwrap_or(Status::Done)
    }

    /// The functions that held the GIL, named as the terminal shows them.
    pub fn gil_holders(&self, profile: &Profile) -> Vec<GilHolder> {
        match profile.mode {
            Mode::Wall => {
                let profile = profile.view(View { lines: self.length.has_lines, ..View::ALL });
                waits::gil_holders(&profile, &Names::of(&[&profile], self.full_names))
            }
            _ => Vec::new(),
        }
    }

    pub fn write_summary(&self, profile: &Profile, run: &Run) -> Status {
        let Some(destination) = &self.summary else { return Status::Done };
        status_of(destination.write(|out| format::summary::write(profile, run, out)))
    }

    /// Gives the summary and applies `--min-complete`, once the profile has been written.
    pub fn summarize_and_check(&self, written: Status, profile: &Profile, run: &Run) -> Status {
        let status = written.max(self.write_summary(profile, run));
        let has_lines = self.length.has_lines || profile.mode.is_memory();
        let names = Names::of(&[profile], self.full_names);
        summary::lines(profile, run, &names, Length { has_lines, ..self.length })
            .iter()
            .for_each(say);
        if status == Status::Done {
            self.announce(profile);
        }
        let whole = profile.percent_whole();
        let least = self.min_complete.filter(|&least| whole < least && profile.samples() > 0);
        let Some(least) = least else { return status };
        say(format!(
            "Only {whole:.1}% of the stacks are whole, and --min-complete asks for {least}%."
        ));
        status.max(Status::CheckFailed)
    }

    fn announce(&self, profile: &Profile) {
        let profiles = self.profiles.iter().filter(|(_, format)| is_written(*format, profile));
        let files = profiles.map(|it| &it.0).chain(&self.summary).filter(|it| !it.is_stdout());
        let names: Vec<_> = files.map(|destination| destination.shown.as_str()).collect();
        if !names.is_empty() {
            say(format!("Wrote {}", names.join(", ")));
        }
    }

    fn destinations(&self) -> impl Iterator<Item = &OutputFile> {
        self.profiles.iter().map(|(destination, _)| destination).chain(&self.summary)
    }
}

/// An empty profile does not replace an earlier one. Where nothing is live, pprof still has the rest.
fn is_written(format: Format, profile: &Profile) -> bool {
    let is_shown = |state| state != State::OtherMeasure;
    profile.entries().any(|entry| is_shown(entry.state) && entry.samples > 0)
        || (format == Format::Pprof && profile.heap.has_changed())
}

/// A recording's samples cannot be taken again, so they are kept somewhere if writing has failed.
pub fn save_elsewhere(profile: &Profile) -> Status {
    status_of(save_in_temporary_directory(profile))
}

fn save_in_temporary_directory(profile: &Profile) -> Result<()> {
    let path = tempfile::Builder::new()
        .prefix("fp-profile-")
        .suffix(".folded")
        .tempfile()?
        .into_temp_path()
        .keep()?;
    let destination = OutputFile::check(&path)?;
    destination.write(|out| folded::write(profile, out))?;
    say(format!("The stacks are saved in {}", destination.shown));
    Ok(())
}

fn status_of(result: Result<()>) -> Status {
    result.map_or_else(|error| report_error(&error), |()| Status::Done)
}
