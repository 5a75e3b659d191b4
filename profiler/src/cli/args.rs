//! The command line. Parsing it has no side effects.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};

use super::output::{Format, ProfileOutput};
use crate::symbolize::WORKER_COMMAND;

/// The kernel's clock event fires at most every 10 µs.
const MAX_FREQUENCY_HZ: u32 = 100_000;
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// A sampling CPU profiler that says where its stacks are broken
#[derive(Parser)]
#[command(
    name = "fp-profile",
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    override_usage = "sudo fp-profile [OPTIONS] --pid PID\n       \
        sudo fp-profile [OPTIONS] -- COMMAND [ARG...]\n       \
        sudo fp-profile [OPTIONS] --cgroup PATH | --unit NAME | --all\n       \
        fp-profile <SUBCOMMAND>",
    subcommand_value_name = "SUBCOMMAND",
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 a requested check failed."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    pub record: Record,
}

#[derive(Subcommand)]
pub enum Action {
    /// Sample a target and write its profile (the default)
    Record(Box<Record>),
    /// Say which binaries would break the chain, without running them
    Audit(Audit),
    /// Check what this host allows, and say how to mend the rest
    Doctor,
    #[command(name = WORKER_COMMAND, hide = true)]
    SymbolizeWorker,
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Record {
    /// Profile these processes: all their threads, and children forked from now on
    #[arg(short, long, group = "target", value_delimiter = ',', value_parser = pid, help_heading = "Target")]
    pub pid: Vec<u32>,
    /// Profile a cgroup and those below it
    #[arg(long, group = "target", value_name = "PATH", help_heading = "Target")]
    pub cgroup: Option<PathBuf>,
    /// Profile a systemd unit
    #[arg(long, group = "target", value_name = "NAME", help_heading = "Target")]
    pub unit: Option<String>,
    /// Profile the whole host
    #[arg(long, group = "target", help_heading = "Target")]
    pub all: bool,
    /// Run this command and profile it from its first instruction
    #[arg(last = true, group = "target", help_heading = "Target")]
    pub command: Vec<OsString>,
    /// Under sudo, run the command as root rather than as you
    #[arg(long, conflicts_with_all = ["pid", "cgroup", "unit", "all"], help_heading = "Target")]
    pub as_root: bool,

    /// How long to sample, such as 30, 1.5s or 2m [default: until Ctrl-C or the target exits]
    #[arg(short, long, value_parser = duration, allow_negative_numbers = true, help_heading = "Sampling")]
    pub duration: Option<Duration>,
    /// Samples per second of CPU time
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 99, value_parser = frequency)]
    #[arg(allow_negative_numbers = true, help_heading = "Sampling")]
    pub frequency: u32,
    /// Also measure the CPU time of the kernel side
    #[arg(long, help_heading = "Sampling")]
    pub stats: bool,

    /// FILE.svg, FILE.folded, or - for folded stacks on stdout; may be repeated
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "flamegraph.svg",
        help_heading = "Output"
    )]
    #[arg(value_parser = PathBufValueParser::new().try_map(profile_output))]
    pub output: Vec<ProfileOutput>,
    /// Write the summary as JSON
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub summary: Option<PathBuf>,
    /// Exit with 3 if less than this share of the stacks is whole
    #[arg(long, value_name = "PCT", value_parser = percentage, allow_negative_numbers = true, help_heading = "Output")]
    pub min_complete: Option<f64>,

    /// Add the thread's name as a second frame
    #[arg(long, help_heading = "Frames")]
    pub threads: bool,
    /// Show each frame's source file and line
    #[arg(long, help_heading = "Frames")]
    pub lines: bool,
    /// Leave out inlined functions, and so read no DWARF
    #[arg(long, help_heading = "Frames")]
    pub no_inline: bool,
    /// Leave out kernel frames
    #[arg(long, help_heading = "Frames")]
    pub no_kernel: bool,
    /// Also look for debug files here; may be repeated
    #[arg(long, value_name = "DIR", help_heading = "Frames")]
    pub debug_dir: Vec<PathBuf>,

    /// Log what the agent and its eBPF program do
    #[arg(short, long)]
    pub verbose: bool,
    /// For tests of collisions
    #[arg(long, hide = true, value_parser = clap::value_parser!(u32).range(1..=65_536))]
    pub stack_slots: Option<u32>,
    /// For tests of overload
    #[arg(long, hide = true)]
    pub ring_bytes: Option<u32>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("input").required(true).multiple(true)))]
#[command(
    after_help = "Exit status: 0 none breaks, 1 an input could not be read, 2 wrong usage, 3 a file breaks."
)]
pub struct Audit {
    /// ELF executables and libraries, directories, and .whl files
    #[arg(group = "input", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Audit all that these running processes have mapped
    #[arg(short, long, group = "input", value_delimiter = ',', value_parser = pid)]
    pub pid: Vec<u32>,
    /// Also audit the libraries that each file needs
    #[arg(long)]
    pub deps: bool,
    /// The share of a file's call sites that must be in a linked frame
    #[arg(long, value_name = "PCT", default_value_t = 99.0, value_parser = percentage, allow_negative_numbers = true)]
    pub min_linked: f64,
    /// Also exit with 3 for a file that gives no evidence
    #[arg(long)]
    pub strict: bool,
    /// Accept files whose name or path matches: they are reported, but fail nothing; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<globset::Glob>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// List harmless functions too
    #[arg(long)]
    pub all_functions: bool,
    /// List every file, and name the functions that break the chain
    #[arg(short, long)]
    pub verbose: bool,
}

fn pid(text: &str) -> Result<u32, &'static str> {
    let pid = text.trim().parse().ok().filter(|&pid: &i32| pid > 0);
    pid.map(i32::cast_unsigned)
        .ok_or("give a process id such as 1234, or several as in `pgrep -d, NAME`")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    (duration.filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION))
        .ok_or("give a time above zero and up to a year, such as 30, 30s, 1.5s or 2m")
}

fn frequency(text: &str) -> Result<u32, String> {
    (text.parse().ok().filter(|hertz| (1..=MAX_FREQUENCY_HZ).contains(hertz)))
        .ok_or(format!("give a whole number of Hz from 1 to {MAX_FREQUENCY_HZ}, such as 99"))
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a percentage from 0 to 100")
}

fn profile_output(path: PathBuf) -> Result<ProfileOutput, &'static str> {
    let format = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "svg" => Format::FlameGraph,
        Some(extension) if extension == "folded" => Format::Folded,
        None if path.as_os_str() == "-" => Format::Folded,
        _ => {
            return Err(
                "the name must end in .svg or .folded, or be - for folded stacks on stdout",
            );
        }
    };
    Ok(ProfileOutput { path, format })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, milliseconds) in
            [("30", 30_000), ("30s", 30_000), ("1.5s", 1500), ("2m", 120_000), ("0.5", 500)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)));
        }
        for text in ["0", "0s", "-1", "nan", "inf", "soon", "", "1e12"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
