//! Builds, tests and demonstrates fp-profile. See `docs/development.md`.

mod agent;
mod arch;
mod bench;
mod chain;
mod demo;
mod ebpf;
mod fuzz;
mod host;
mod package;
mod record_walks;
mod test;
mod tools;
mod vm;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use self::arch::Arch;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Profile a bundled workload with a broken stack, into flamegraph.svg
    Demo,
    /// Install what the tests need, then run every check
    Test {
        /// Also run the slow tests and every guest
        #[arg(long)]
        full: bool,
    },
    /// Measure the cost of fp-profile, beside other profilers
    Bench {
        /// [default: all]
        #[arg(value_name = "PART")]
        parts: Vec<bench::Part>,
        /// Have `runtime-truth` measure only this runtime
        #[arg(long)]
        runtime: Option<String>,
        /// OpenTelemetry's eBPF profiler, built elsewhere
        #[arg(long, value_name = "PROGRAM")]
        opentelemetry: Option<PathBuf>,
    },
    /// Fuzz the parsers, the judge and the walkers
    Fuzz {
        #[arg(value_name = "TARGET", value_parser = fuzz::TARGETS, default_values = fuzz::TARGETS)]
        targets: Vec<String>,
        /// How long to fuzz each target
        #[arg(long, default_value_t = 60)]
        seconds: u32,
    },
    /// Make a .deb, tarballs, wheels and a container image, in target/package
    Package {
        /// [default: amd64 and arm64, or only arm64 on such a machine]
        #[arg(value_name = "ARCH")]
        arches: Vec<Arch>,
    },
    /// Rebuild the committed eBPF objects
    BuildEbpf {
        /// Change nothing, and fail if a committed object is stale
        #[arg(long)]
        check: bool,
    },
    /// Rebuild the committed page of the viewer
    BuildWeb {
        /// Change nothing, and fail if the committed page is stale
        #[arg(long)]
        check: bool,
    },
    /// Record the snapshots of the replay tests again
    RecordWalks {
        #[arg(value_name = "RUNTIME", value_parser = record_walks::RUNTIMES, default_values = record_walks::RUNTIMES)]
        runtimes: Vec<String>,
    },
    /// Run the guest tests on other kernels, under emulation
    Vm {
        /// The guests to boot [default: all]
        #[arg(value_name = "GUEST")]
        guests: Vec<vm::Guest>,
        /// Only download the emulator, the kernels and the Debian packages
        #[arg(long)]
        fetch: bool,
        /// Fail a guest that runs for longer than this
        #[arg(long, value_name = "SECONDS", default_value_t = vm::TIMEOUT.as_secs())]
        timeout: u64,
        /// Test filters, and other arguments for the test binary
        #[arg(last = true, value_name = "FILTER")]
        test_args: Vec<String>,
    },
}

fn main() -> ExitCode {
    // Returning the error would bury a failed check under a backtrace.
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Test { full } => test::run(full),
        Task::Bench { parts, runtime, opentelemetry } => {
            bench::run(&parts, runtime.as_deref(), opentelemetry.as_deref())
        }
        Task::Fuzz { targets, seconds } => fuzz::run(&targets, seconds),
        Task::Package { arches } => {
            package::build(&if arches.is_empty() { Arch::buildable() } else { arches }).map(drop)
        }
        Task::BuildEbpf { check: false } => ebpf::update(),
        Task::BuildEbpf { check: true } => ebpf::check(),
        Task::BuildWeb { check: false } => web::update(),
        Task::BuildWeb { check: true } => web::check(),
        Task::RecordWalks { runtimes } => record_walks::run(&runtimes),
        Task::Vm { guests, fetch, timeout, test_args } => {
            let guests = if guests.is_empty() { vm::Guest::ALL } else { &guests };
            if fetch {
                return vm::fetch(guests);
            }
            vm::run(guests, &test_args, Duration::from_secs(timeout))
        }
    }
}
