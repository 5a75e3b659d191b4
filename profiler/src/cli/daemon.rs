//! `fp-profile daemon`, which prints only its log.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use log::{Level, LevelFilter};

use super::args::DaemonArguments;
use super::status::Status;
use super::style::say;
use crate::daemon::{self, DEFAULT_CONFIG};
use crate::sampler::KERNEL_LOG_TARGET;
use crate::text::printable_path;

pub async fn run(arguments: &DaemonArguments) -> Result<Status> {
    let config = arguments.config.as_deref();
    if arguments.check {
        let scope = daemon::check(config)?;
        match config.or(Some(Path::new(DEFAULT_CONFIG)).filter(|default| default.exists())) {
            Some(path) => say(format!("{} is valid. It profiles {scope}.", printable_path(path))),
            None => say(format!("There is no {DEFAULT_CONFIG}, so the defaults apply.")),
        }
    } else {
        start_logging(if arguments.verbose { LevelFilter::Debug } else { LevelFilter::Info });
        daemon::run(config).await?;
    }
    Ok(Status::Done)
}

fn start_logging(level: LevelFilter) {
    // The journal adds the time itself, and reads a priority off the front of each line.
    let is_journal = std::env::var_os("JOURNAL_STREAM").is_some();
    env_logger::Builder::new()
        .filter_module("fp_profile", level)
        .filter_module(KERNEL_LOG_TARGET, level)
        .format(move |out, record| {
            let (priority, word) = match record.level() {
                Level::Error => (3, "error: "),
                Level::Warn => (4, "warning: "),
                Level::Info => (6, ""),
                Level::Debug | Level::Trace => (7, ""),
            };
            if is_journal {
                writeln!(out, "<{priority}>{}", record.args())
            } else {
                writeln!(out, "{:.3} {word}{}", jiff::Timestamp::now(), record.args())
            }
        })
        .init();
}
