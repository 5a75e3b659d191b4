//! Builds, tests and demonstrates fp-profile. See `docs/development.md`.

mod ebpf;
mod host;
mod tools;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Rebuild the committed eBPF object
    BuildEbpf {
        /// Change nothing, and fail if the committed object is stale
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::BuildEbpf { check: false } => ebpf::update(),
        Task::BuildEbpf { check: true } => ebpf::check(),
    }
}
