//! What the listings of source and of machine code have in common.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::annotate::ProfiledProgram;
use crate::cli::args::AnnotateArguments;
use crate::cli::style::{DOUBTFUL, FAINT, STRONG, paint};
use crate::profile::{Frame, Mode, percent};
use crate::query::annotation::Annotation;
use crate::query::function_choice::ChosenFunction;

/// A row with at least this percentage stands out.
const HOT_PERCENT: f64 = 10.0;

pub struct AnnotatedFunction<'a> {
    pub arguments: &'a AnnotateArguments,
    pub function: ChosenFunction<'a>,
    pub samples: Annotation<'a>,
    pub mode: Mode,
    pub recorded: Option<SystemTime>,
}

impl AnnotatedFunction<'_> {
    /// Any of the function's frames, for what they all share.
    pub fn frame(&self) -> &Frame {
        self.function.frames[0]
    }

    pub fn program(&self) -> Result<ProfiledProgram> {
        let Frame { file, build_id, .. } = self.frame();
        let recorded = file.as_deref().filter(|file| file.starts_with('/')).map(Path::new);
        let path = self.arguments.binary.as_deref().or(recorded);
        let path = path.context("the function is not in a file")?;
        ProfiledProgram::open(path, build_id.as_deref(), self.recorded)
    }
}

/// A cell of six columns, which is blank without samples.
pub fn share(samples: u64, of: u64) -> String {
    if samples == 0 { " ".repeat(6) } else { format!("{:5.1}%", percent(samples, of)) }
}

pub fn row(text: &str, samples: u64, of: u64) -> String {
    let text = text.trim_end();
    if percent(samples, of) >= HOT_PERCENT { paint(STRONG, text) } else { text.into() }
}

/// A warning is part of the listing, so that no pipe can part the two.
pub fn warning(text: &str) -> String {
    format!("{} {text}", paint(DOUBTFUL, "warning:"))
}

/// Stands for rows that are left out.
pub fn gap(indent: usize) -> String {
    paint(FAINT, format!("{:indent$}...", ""))
}
