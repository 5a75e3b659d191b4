//! The command line. Parsing it has no side effects.

mod annotate;
mod dump;
mod labels;
mod memory;
mod only;
mod own;
mod sampling;
mod targets;
mod tip;
mod values;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

pub use self::annotate::AnnotateArguments;
pub use self::dump::DumpArguments;
use self::labels::LabelFilters;
use self::memory::{MeasureFlags, MemoryFlags};
pub use self::only::Only;
use self::own::OwnFlags;
use self::sampling::SamplingFlags;
pub use self::targets::Targets;
pub use self::tip::with_tip;
use self::values::{
    address, difference_output, duration, growth, interval, percentage, pid, profile_output, rows,
};
use super::output::ProfileOutput;
use crate::profile::{Mode, View};
use crate::query::TimeSpec;
use crate::query::comparison::Basis;
use crate::sampler::Overrides;
use crate::symbolize::WORKER_COMMAND;

pub const DEFAULT_GRAPH: &str = "flamegraph.svg";

/// A sampling profiler that says where its stacks are broken
#[derive(Parser)]
#[command(
    name = "fp-profile",
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    override_usage = "sudo fp-profile [OPTIONS] --pid PID | --name NAME\n       \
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
    pub record: RecordArguments,
}

#[derive(Subcommand)]
pub enum Action {
    /// Sample a target and write its profile (the default)
    Record(Box<RecordArguments>),
    /// Show the hottest functions live, in the terminal
    Top(TopArguments),
    /// Print what every thread and task is doing now, with the holders of locks, and deadlocks
    Dump(DumpArguments),
    /// Explore files or the service's history in a browser
    View(ViewArguments),
    /// Find binaries that lack frame pointers, without running them
    Audit(AuditArguments),
    /// Make a graph or a profile from the service's history, or from files
    Report(Box<ReportArguments>),
    /// Show a function's source, or its machine code, with each line's share of the samples
    Annotate(AnnotateArguments),
    /// Show what has changed between two profiles
    Diff(DiffArguments),
    /// Profile continuously into a store, as the service does
    Daemon(DaemonArguments),
    /// Print the man page, or a shell's completions
    Generate { what: Generated },
    /// Check what this host allows, and say how to fix what it does not
    Doctor {
        /// Log each eBPF program that is loaded, and why the kernel refuses one
        #[arg(short, long)]
        verbose: bool,
    },
    #[command(name = WORKER_COMMAND, hide = true)]
    SymbolizeWorker,
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct RecordArguments {
    #[command(flatten)]
    pub targets: Targets,
    /// Run this command and profile it from its first instruction
    #[arg(last = true, group = "target", help_heading = "Target")]
    pub command: Vec<OsString>,
    /// Under sudo, run the command as root rather than as you
    #[arg(long, conflicts_with_all = ["pid", "name", "cgroup", "unit", "all"], help_heading = "Target")]
    pub as_root: bool,

    /// How long to sample, such as 30, 1.5s or 2m [default: until Ctrl-C or the target exits]
    #[arg(short, long, value_parser = duration, allow_negative_numbers = true, help_heading = "Sampling")]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub sampling: SamplingFlags,
    /// Sample only the threads that wait
    #[arg(long, group = "waits", help_heading = "Sampling")]
    pub off_cpu: bool,
    /// Expect goroutines or asyncio tasks among the waits, and say so if there are none
    #[arg(long, requires = "waits", conflicts_with = "no_tasks", help_heading = "Sampling")]
    pub tasks: bool,

    /// Also measure the CPU time of the eBPF program
    #[arg(long, help_heading = "Sampling")]
    pub stats: bool,
    #[command(flatten)]
    pub memory: MemoryFlags,

    #[command(flatten)]
    pub results: Results,
    #[command(flatten)]
    pub frames: FrameFlags,
    /// Show the interpreter's native frames instead of Python frames
    #[arg(long, help_heading = "Frames")]
    pub no_python: bool,
    /// Show the interpreter's own calls between the frames of Python, Ruby or PHP
    #[arg(long, conflicts_with = "no_python", help_heading = "Frames")]
    pub interpreter_frames: bool,

    /// Also look for debug files here; may be repeated
    #[arg(long, value_name = "DIR", help_heading = "Frames")]
    pub debug_dir: Vec<PathBuf>,

    /// List every culprit with its full fix, and log what fp-profile and its eBPF program do
    #[arg(short, long, help_heading = None::<&str>)]
    pub verbose: bool,
    /// For the test against another unwinder
    #[arg(long, hide = true)]
    pub addresses: bool,
    /// For tests of the samples' times and threads
    #[arg(long, hide = true)]
    pub sample_log: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl RecordArguments {
    pub fn mode(&self) -> Mode {
        waiting_mode(self.sampling.wall, self.off_cpu).or(self.memory.mode()).unwrap_or(Mode::Cpu)
    }
}

#[derive(Args)]
#[command(
    group(ArgGroup::new("target")),
    after_help = "Without a target, it profiles the whole host. It repairs by default, if the kernel can."
)]
pub struct TopArguments {
    #[command(flatten)]
    pub targets: Targets,
    /// How long to run [default: until q, Ctrl-C or the target exits]
    #[arg(short, long, value_parser = duration, allow_negative_numbers = true, help_heading = "Sampling")]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub sampling: SamplingFlags,
    /// How often the table is renewed
    #[arg(short, long, default_value = "1s", value_parser = interval, allow_negative_numbers = true, help_heading = "Output")]
    pub interval: Duration,
    /// How many rows a table has when stdout is no terminal
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = rows, allow_negative_numbers = true, help_heading = "Output")]
    pub top: usize,
    /// List only this code: own, native, or a language such as python [default: all, or own with --own]
    #[arg(long, value_name = "CODE", help_heading = "Output")]
    pub only: Option<Only>,
    /// Leave out the waits of idle pools, event loops and housekeeping
    #[arg(long, requires = "wall", help_heading = "Output")]
    pub hide_idle: bool,
    #[command(flatten)]
    pub own: OwnFlags,
    /// Log what fp-profile and its eBPF program do. The table is only live if stderr is redirected
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct ViewArguments {
    /// pprof or folded files, also from other tools [default: the service's store]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read this store, which may still be written to
    #[arg(long, value_name = "DIR", conflicts_with = "files")]
    pub store: Option<PathBuf>,
    /// The IP address and port to serve on; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = address)]
    pub listen: SocketAddr,
    /// Only print the URL
    #[arg(long)]
    pub no_open: bool,
    #[command(flatten)]
    pub measure: MeasureFlags,
    #[command(flatten)]
    pub own: OwnFlags,
    #[command(flatten)]
    pub labels: LabelFilters,
}

/// The mode that `--wall` or `--off-cpu` asks for.
pub fn waiting_mode(wall: bool, off_cpu: bool) -> Option<Mode> {
    wall.then_some(Mode::Wall).or(off_cpu.then_some(Mode::OffCpu))
}

#[derive(Args)]
#[command(group(ArgGroup::new("input").required(true).multiple(true)))]
#[command(
    after_help = "Exit status: 0 no file breaks stacks, 1 an input could not be read, 2 wrong usage, 3 a file breaks stacks."
)]
pub struct AuditArguments {
    /// ELF executables and libraries, directories, and .whl files
    #[arg(group = "input", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Audit the files that these running processes have mapped
    #[arg(short, long, group = "input", value_delimiter = ',', value_parser = pid)]
    pub pid: Vec<u32>,
    /// Also audit the libraries that each file needs
    #[arg(long)]
    pub deps: bool,
    /// The share of a file's calls that must be made with a frame pointer set up
    #[arg(long, value_name = "PCT", default_value_t = 99.0, value_parser = percentage, allow_negative_numbers = true)]
    pub min_linked: f64,
    /// Also exit with 3 if a file has too little unwind data and too few symbols, or if there is no ELF file
    #[arg(long)]
    pub strict: bool,
    /// Report files whose name or path matches, but do not fail on them; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<globset::Glob>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also list the functions that do not break stacks
    #[arg(long)]
    pub all_functions: bool,
    /// List every file, and name the functions that break the chain
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Results {
    /// FILE.svg, .html, .folded, .pb.gz, .firefox.json[.gz] or .speedscope.json, or - for folded stacks on stdout; may be repeated [default: flamegraph.svg]
    #[arg(short, long, value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(profile_output))]
    pub output: Vec<ProfileOutput>,
    /// Write the summary as JSON
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Exit with 3 if less than this share of the stacks is complete or repaired
    #[arg(long, value_name = "PCT", value_parser = percentage, allow_negative_numbers = true)]
    pub min_complete: Option<f64>,
    /// Keep processes of one name apart, by pid and command line. Command lines may hold secrets
    #[arg(long)]
    pub processes: bool,
    #[command(flatten)]
    pub own: OwnFlags,
    #[command(flatten)]
    pub display: Display,
}

#[derive(Args)]
pub struct Display {
    /// How many rows each table has
    #[arg(long, value_name = "N", value_parser = rows, allow_negative_numbers = true)]
    pub top: Option<usize>,
    /// Show parameters, template arguments and compiler suffixes in the graph and the terminal
    #[arg(long)]
    pub full_names: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Frames")]
pub struct FrameFlags {
    /// Add the thread's name as a second frame
    #[arg(long)]
    pub threads: bool,
    /// Show each frame's source file and line
    #[arg(long)]
    pub lines: bool,
    /// Leave out inlined functions
    #[arg(long)]
    pub no_inline: bool,
    /// Leave out kernel frames
    #[arg(long)]
    pub no_kernel: bool,
}

impl FrameFlags {
    pub fn view(&self) -> View {
        let Self { threads, lines, no_inline, no_kernel } = *self;
        View { lines, threads, inlined: !no_inline, kernel: !no_kernel, ..View::default() }
    }
}

#[derive(Args)]
pub struct ReportArguments {
    /// pprof or folded files, also from other tools; - is stdin [default: the service's store]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read this store
    #[arg(long, value_name = "DIR", conflicts_with = "files")]
    pub store: Option<PathBuf>,
    /// Print CPU use over time, with the busiest process in each interval
    #[arg(long, conflicts_with = "files")]
    pub timeline: bool,
    /// Read every stack that the store has of a long range, which can take minutes
    #[arg(long, conflicts_with = "files")]
    pub full_resolution: bool,
    /// Show running and waiting time, which a store has with `wall = true`
    #[arg(long)]
    pub wall: bool,
    /// Show only waiting time
    #[arg(long, conflicts_with = "wall")]
    pub off_cpu: bool,
    #[command(flatten)]
    pub measure: MeasureFlags,
    /// List every culprit with its full fix
    #[arg(short, long)]
    pub verbose: bool,
    /// From this time on: 10m, 03:10, "2026-12-25 03:10" or RFC 3339
    #[arg(long, value_name = "TIME", help_heading = "Filters")]
    pub since: Option<TimeSpec>,
    /// Up to this time
    #[arg(long, value_name = "TIME", help_heading = "Filters")]
    pub until: Option<TimeSpec>,
    /// Only these processes
    #[arg(short, long, value_delimiter = ',', value_parser = pid, help_heading = "Filters")]
    pub pid: Vec<u32>,
    /// Only processes of this name; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    pub comm: Vec<String>,
    #[command(flatten)]
    pub labels: LabelFilters,
    #[command(flatten)]
    pub results: Results,
    #[command(flatten)]
    pub frames: FrameFlags,
}

#[derive(Args)]
#[command(
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 a function grew by more than --fail-above."
)]
pub struct DiffArguments {
    /// The earlier profile, as a pprof or folded file
    #[arg(id = "files", value_name = "BEFORE")]
    pub before: PathBuf,
    /// The later profile
    pub after: PathBuf,
    /// FILE.svg, FILE.folded, or - for folded stacks with two counts on stdout; may be repeated
    #[arg(short, long, value_name = "FILE", default_value = "diff.svg")]
    #[arg(value_parser = PathBufValueParser::new().try_map(difference_output))]
    pub output: Vec<ProfileOutput>,
    /// What to compare [default: time for two commands that ran to their end, otherwise cores, share for folded stacks, and bytes for memory]
    #[arg(long, value_name = "WHAT")]
    pub by: Option<Basis>,
    #[command(flatten)]
    pub measure: MeasureFlags,
    /// Exit with 3 if a function's total grew by more than this percentage of itself, and by more than sampling noise explains
    #[arg(long, value_name = "PCT", value_parser = growth, allow_negative_numbers = true)]
    pub fail_above: Option<f64>,
    /// Write each function's change as JSON
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    #[command(flatten)]
    pub display: Display,
    #[command(flatten)]
    pub frames: FrameFlags,
}

#[derive(Args)]
pub struct DaemonArguments {
    /// The config file [default: /etc/fp-profile/config.toml, if there is one]
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Only validate the config
    #[arg(long)]
    pub check: bool,
    /// Also log each window, and more of what the daemon does
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_definition_is_consistent() {
        super::Arguments::command().debug_assert();
    }
}
