//! The arguments of `annotate`.

use std::path::PathBuf;

use clap::Args;

use super::memory::MeasureFlags;

#[derive(Args)]
pub struct AnnotateArguments {
    /// The function, as the summary names it, or the end of that name
    pub function: String,
    /// pprof files, as `-o FILE.pb.gz` writes them; - is stdin
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Show the function's machine code instead of its source
    #[arg(long)]
    pub asm: bool,
    /// Look for source files under this folder first; may be repeated
    #[arg(long, value_name = "DIR")]
    pub source_dir: Vec<PathBuf>,
    /// The executable or library that has the function, if it is no longer at its recorded path
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,
    /// Leave out the rows that are further than this from any with samples
    #[arg(short = 'C', long, value_name = "N", default_value_t = 10)]
    pub context: u16,
    #[command(flatten)]
    pub measure: MeasureFlags,
}
