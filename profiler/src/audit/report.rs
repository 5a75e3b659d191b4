//! The result of an audit, which is also its JSON. Fields may be added, never changed.

use std::cell::LazyCell;
use std::sync::Arc;

use serde::Serialize;

use super::function::{AuditedFunction, Class};
use super::python::InterpreterFlags;
use super::scan::Scan;
use super::{AuditOptions, Listing};
use crate::advice::{Advice, fix};
use crate::binary::{Aliases, Binary};
use crate::profile::percent;
use crate::text::file_name;

const MAX_PERCENT_TRUNCATING: f64 = 1.0;

#[derive(Serialize)]
pub struct AuditReport {
    pub schema: u32,
    /// The audited files, worst first.
    pub files: Vec<FileReport>,
    pub errors: Vec<Remark>,
    /// Entries of a directory that were skipped, although the user may have meant them.
    pub passed_over: Vec<Remark>,
    pub python: Vec<InterpreterFlags>,
}

#[derive(Serialize)]
pub struct Remark {
    pub path: String,
    pub message: String,
}

/// A file's verdict, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileVerdict {
    Breaks,
    NoEvidence,
    Ok,
}

#[derive(Serialize)]
pub struct FileReport {
    pub path: String,
    pub verdict: FileVerdict,
    pub ignored: bool,
    pub package: Option<Arc<str>>,
    /// None if the verdict is `ok`.
    pub fix: Option<Arc<str>>,
    pub call_sites: u64,
    pub call_sites_linked: u64,
    pub function_count: u64,
    pub functions_truncating: u64,
    pub functions: Vec<FunctionReport>,
}

#[derive(Serialize)]
pub struct FunctionReport {
    pub name: String,
    pub class: Class,
    pub assembly: bool,
}

impl FileReport {
    pub fn new(
        path: String,
        binary: &Binary,
        scan: &Scan,
        advice: Advice,
        options: &AuditOptions,
    ) -> Self {
        let functions = &scan.functions;
        let total = |count: fn(&AuditedFunction) -> u64| functions.iter().map(count).sum();
        let is_listed = |function: &&AuditedFunction| match options.listing {
            Listing::None => false,
            Listing::Harmful => !function.class.is_harmless(),
            Listing::All => true,
        };
        let aliases = LazyCell::new(|| binary.elf.aliases(|names| binary.elf.read(names).ok()));
        let listed = functions.iter().filter(is_listed).map(|function| FunctionReport {
            name: name(function, aliases.as_ref(), file_name(&path)),
            class: function.class,
            assembly: function.is_assembly,
        });
        let mut report = Self {
            verdict: FileVerdict::Ok,
            ignored: options.ignore.is_match(&path) || options.ignore.is_match(file_name(&path)),
            package: advice.package,
            fix: None,
            call_sites: total(|function| function.call_sites),
            call_sites_linked: total(|function| function.call_sites_linked),
            function_count: functions.len() as u64,
            functions_truncating: total(|function| (function.class == Class::Truncates).into()),
            functions: listed.collect(),
            path,
        };
        if !scan.is_representative {
            (report.verdict, report.fix) = (FileVerdict::NoEvidence, Some(fix::NO_EVIDENCE.into()));
        } else if !passes(functions.iter(), options) {
            let is_all_assembly =
                passes(functions.iter().filter(|function| !function.is_assembly), options);
            report.verdict = FileVerdict::Breaks;
            report.fix = Some(if is_all_assembly { fix::ASSEMBLY.into() } else { advice.fix });
        }
        report
    }

    pub fn percent_linked(&self) -> f64 {
        if self.call_sites == 0 { 100.0 } else { percent(self.call_sites_linked, self.call_sites) }
    }
}

fn passes<'a>(
    functions: impl Iterator<Item = &'a AuditedFunction>,
    options: &AuditOptions,
) -> bool {
    let (mut count, mut truncating, mut calls, mut linked) = (0, 0, 0, 0);
    for function in functions {
        count += 1;
        truncating += u64::from(function.class == Class::Truncates);
        calls += function.call_sites;
        linked += function.call_sites_linked;
    }
    (calls == 0 || percent(linked, calls) >= options.min_percent_linked)
        && percent(truncating, count) <= MAX_PERCENT_TRUNCATING
}

/// The function's name, as a profile would show it.
fn name(function: &AuditedFunction, aliases: Option<&Aliases<Vec<u8>>>, file: &str) -> String {
    let symbols = aliases.and_then(|aliases| aliases.at(function.range.start));
    symbols.map_or_else(|| format!("{file}+{:#x}", function.range.start.0), |it| it.best_name())
}
