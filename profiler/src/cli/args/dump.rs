//! The arguments of `fp-profile dump`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::own::OwnFlags;
use super::targets::Targets;

#[derive(Args)]
#[command(
    group(ArgGroup::new("target").required(true)),
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 a deadlock with --fail-on-deadlock."
)]
pub struct DumpArguments {
    #[command(flatten)]
    pub targets: Targets,
    /// Print JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Exit with 3 if there is a deadlock
    #[arg(long, help_heading = "Output")]
    pub fail_on_deadlock: bool,
    #[command(flatten)]
    pub own: OwnFlags,
    /// Leave out asyncio tasks and goroutines
    #[arg(long, help_heading = "Frames")]
    pub no_tasks: bool,
    /// Also look for debug files here; may be repeated
    #[arg(long, value_name = "DIR", help_heading = "Frames")]
    pub debug_dir: Vec<PathBuf>,
    /// Log what fp-profile and its eBPF program do
    #[arg(short, long)]
    pub verbose: bool,
}
