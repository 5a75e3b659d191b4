//! `fp-profile audit`

use std::time::Duration;

use anyhow::Result;
use globset::GlobSet;

use super::args::AuditArguments;
use super::audit_table;
use super::status::Status;
use super::style::{BAD, FAINT, live_line, paint, print, say};
use crate::audit::{self, AuditOptions, AuditReport, FileVerdict, Inputs, Listing};

pub fn run(arguments: &AuditArguments) -> Result<Status> {
    let options = AuditOptions {
        min_percent_linked: arguments.min_linked,
        ignore: GlobSet::new(&arguments.ignore)?,
        listing: match (arguments.all_functions, arguments.json || arguments.verbose) {
            (true, _) => Listing::All,
            (false, true) => Listing::Harmful,
            (false, false) => Listing::None,
        },
    };
    let bar = live_line("Auditing {wide_bar} {pos}/{len} files, {elapsed}");
    bar.enable_steady_tick(Duration::from_millis(250));
    let inputs = gather(arguments);
    bar.set_length(inputs.files.len() as u64);
    let report = audit::run(inputs, &options, || bar.inc(1))?;
    bar.finish_and_clear();

    if arguments.json {
        print(&[serde_json::to_string_pretty(&report)?])?;
    } else {
        print(&audit_table::lines(&report, arguments.verbose || arguments.all_functions))?;
    }
    for (remarks, label) in
        [(&report.passed_over, paint(FAINT, "skipped:")), (&report.errors, paint(BAD, "error:"))]
    {
        remarks
            .iter()
            .for_each(|remark| say(format!("{label} {}: {}", remark.path, remark.message)));
    }
    Ok(status(&report, arguments.strict))
}

fn gather(arguments: &AuditArguments) -> Inputs {
    let mut inputs = Inputs::default();
    arguments.paths.iter().for_each(|path| inputs.add_path(path));
    if arguments.deps {
        inputs.add_dependencies();
    }
    arguments.pid.iter().for_each(|&pid| inputs.add_process(pid));
    inputs
}

fn status(report: &AuditReport, strict: bool) -> Status {
    let least = if strict { FileVerdict::Ok } else { FileVerdict::NoEvidence };
    if !report.errors.is_empty() {
        Status::Failed
    } else if (strict && report.files.is_empty())
        || report.files.iter().any(|file| !file.ignored && file.verdict < least)
    {
        Status::CheckFailed
    } else {
        Status::Done
    }
}
