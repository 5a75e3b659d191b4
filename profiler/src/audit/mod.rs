//! Says, without running anything, which binaries would break a frame-pointer walk.

mod function;
mod inputs;
mod libraries;
mod options;
pub mod python;
mod report;
pub mod scan;
mod wheel;

use std::cmp::Reverse;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use self::inputs::Input;
pub use self::inputs::Inputs;
pub use self::options::{AuditOptions, Listing};
pub use self::python::InterpreterFlags;
pub use self::report::{AuditReport, FileReport, FileVerdict, Remark};
use self::wheel::Wheel;
use crate::advice::{Advice, Package};
use crate::binary::{self, Binary, Elf, Source};
use crate::process::Unusable;
use crate::profile::language::PYTHON;
use crate::runtime;
use crate::sys::confined_dir::ConfinedDir;
use crate::sys::regular_file::open_regular;
use crate::text::printable_path;

/// Calls `on_done` for each input. One that fails does not stop the others.
pub fn run(
    inputs: Inputs,
    options: &AuditOptions,
    on_done: impl Fn() + Sync,
) -> Result<AuditReport> {
    let auditor = Auditor { host: ConfinedDir::host()?, options };
    let outcomes: Vec<_> = inputs
        .files
        .par_iter()
        .with_max_len(1)
        .map(|input| auditor.input(input))
        .inspect(|_| on_done())
        .collect();
    let mut report = AuditReport {
        schema: 1,
        files: Vec::new(),
        python: auditor.interpreters(&inputs),
        errors: inputs.errors,
        passed_over: inputs.passed_over,
    };
    for outcome in outcomes.into_iter().flatten() {
        match outcome {
            Ok(file) => report.files.push(file),
            Err(error) => report.errors.push(error),
        }
    }
    report.files.sort_by_key(|file| {
        (file.ignored, file.verdict, Reverse(file.call_sites - file.call_sites_linked))
    });
    Ok(report)
}

struct Auditor<'a> {
    host: ConfinedDir,
    options: &'a AuditOptions,
}

type Outcome = Result<FileReport, Remark>;

impl Auditor<'_> {
    fn input(&self, input: &Input) -> Vec<Outcome> {
        let (path, audited) = match input {
            Input::Wheel(path) => {
                return self
                    .wheel(path)
                    .unwrap_or_else(|error| vec![Err(Remark::new(path, error))]);
            }
            Input::Elf { path, was_named } => (path, self.installed(path, *was_named)),
            Input::Mapped(file) if matches!(file.binary(), Err(Unusable::NotElf)) => {
                return Vec::new();
            }
            Input::Mapped(file) => {
                let descriptor =
                    file.source().context("it is deleted or private; run the audit with sudo");
                let root = file.root.as_ref().unwrap_or(&self.host);
                let package = |elf: &Elf| Package::of_installed(root, &file.path, elf);
                (
                    &file.path,
                    descriptor.and_then(|it| {
                        self.elf(
                            it.file().descriptor().try_clone()?,
                            &file.path,
                            &file.path,
                            true,
                            package,
                        )
                    }),
                )
            }
        };
        audited.map_err(|error| Remark::new(path, error)).transpose().into_iter().collect()
    }

    fn installed(&self, path: &Path, was_named: bool) -> Result<Option<FileReport>> {
        let resolved = path.canonicalize()?;
        let package = |elf: &Elf| Package::of_installed(&self.host, &resolved, elf);
        self.elf(open_regular(path)?, path, &resolved, was_named, package)
    }

    fn wheel(&self, path: &Path) -> Result<Vec<Outcome>> {
        let mut wheel = Wheel::open(open_regular(path)?)?;
        let mut outcomes = Vec::new();
        for index in 0..wheel.member_count() {
            let member = wheel.name(index)?;
            let shown: std::path::PathBuf =
                path.iter().chain(member.iter().filter(|part| *part != "/")).collect();
            let audited = wheel.unpack(index).and_then(|file| match file {
                Some(file) => {
                    self.elf(file, &shown, &member, false, |_| Some(wheel.package(&member)))
                }
                None => Ok(None),
            });
            outcomes.extend(audited.map_err(|error| Remark::new(&shown, error)).transpose());
        }
        Ok(outcomes)
    }

    /// None for an ELF file that is never run, such as an object file, unless it `was_named`.
    fn elf(
        &self,
        file: File,
        shown: &Path,
        resolved: &Path,
        was_named: bool,
        package: impl FnOnce(&Elf) -> Option<Package>,
    ) -> Result<Option<FileReport>> {
        let source = Source::from(file);
        let binary = match Binary::open(source.clone(), runtime::HOOKS) {
            Err(binary::Error::NotElf) => {
                bail!("not an ELF file; name an executable, a library, a directory or a wheel")
            }
            opened => opened?,
        };
        let layout = &binary.elf.layout;
        let is_debug_file = layout
            .sections
            .iter()
            .any(|section| section.name == ".text" && section.kind == object::elf::SHT_NOBITS);
        if !layout.is_linked || is_debug_file {
            ensure!(
                !was_named,
                "an object, core or debug file; audit the executable or library instead"
            );
            return Ok(None);
        }
        ensure!(layout.fits_in(source.len()?), binary::Error::CutOff);
        let scan = scan::scan(&binary)?;
        let advice = Advice::new(package(&binary.elf).as_ref(), resolved, &binary.elf);
        Ok(Some(FileReport::new(printable_path(shown), &binary, &scan, advice, self.options)))
    }

    fn interpreters(&self, inputs: &Inputs) -> Vec<InterpreterFlags> {
        let of_input = |input: &Input| match input {
            Input::Elf { path, .. } if PYTHON.is_interpreter(path) => {
                Some(python::of_binary(&self.host, &path.canonicalize().ok()?))
            }
            Input::Mapped(file) if PYTHON.is_interpreter(&file.path) => {
                Some(python::of_binary(file.root.as_ref()?, &file.path))
            }
            _ => None,
        };
        let in_directories =
            inputs.directories.iter().map(|directory| python::in_directory(&self.host, directory));
        let found: std::collections::BTreeSet<_> =
            inputs.files.iter().filter_map(of_input).chain(in_directories).flatten().collect();
        found.into_iter().collect()
    }
}
