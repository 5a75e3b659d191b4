//! The hottest functions: of each language, and of all code.

use super::rows::{Length, SHARE_WIDTH, WIDTH, section, share};
use crate::cli::style::{FAINT, paint};
use crate::format::summary::Run;
use crate::profile::{Frame, Language, Profile, language};
use crate::query::{Names, tables};
use crate::text::file_name;

/// The rows of the table of all code. Beside a language's table, each has half as many.
const FUNCTIONS: usize = 10;
const FUNCTIONS_BESIDE_WAITS: usize = 3;
const LINES_PER_FUNCTION: usize = 3;
const FILE_WIDTH: usize = 30;

pub struct FunctionTables<'a> {
    /// Only the samples that were taken on a CPU.
    pub profile: &'a Profile,
    /// Whether the summary also has tables of waits.
    pub is_beside_waits: bool,
    pub names: &'a Names<'a>,
    pub length: Length,
}

impl<'a> FunctionTables<'a> {
    pub fn of_each_language(&self, run: &Run) -> Vec<Vec<String>> {
        let languages = language::ALL.iter().filter(|language| language.has_own_table);
        languages.map(|&language| self.of_language(language, run)).collect()
    }

    pub fn of_all_code(&self) -> Vec<String> {
        let has_table = |frame: &Frame| frame.language.is_some_and(|it| it.has_own_table);
        let is_shared = self.profile.stacks().any(|(mut frames, _)| frames.any(has_table));
        let rows = self.rows(Frame::is_code, if is_shared { FUNCTIONS / 2 } else { FUNCTIONS });
        section(&self.heading("Function"), rows)
    }

    fn of_language(&self, language: Language, run: &Run) -> Vec<String> {
        let mut rows = self.rows(|frame| frame.source_language() == Some(language), FUNCTIONS / 2);
        if self.length.is_full {
            rows.extend(builds(language, run));
        }
        let heading = self.heading(&format!("{} function", language.label));
        section(&format!("{heading}; self includes the native code that it calls"), rows)
    }

    fn heading(&self, what: &str) -> String {
        format!("  self   total  {what}{}", if self.is_beside_waits { " on a CPU" } else { "" })
    }

    fn rows(&self, is_wanted: impl Fn(&Frame) -> bool, usual: usize) -> Vec<String> {
        let Self { profile, names, length, is_beside_waits } = *self;
        let most = length.rows_or(if is_beside_waits { FUNCTIONS_BESIDE_WAITS } else { usual });
        let key = |frame: &'a Frame| {
            let file = frame.file.as_deref().filter(|_| frame.language.is_none());
            is_wanted(frame).then(|| (names.function(frame), file_name(file.unwrap_or_default())))
        };
        let (functions, all) = (tables::functions(profile, key), profile.samples());
        let mut rows = Vec::new();
        for function in functions.iter().filter(|it| it.own > 0).take(most) {
            let (name, file) = &function.key;
            // A frame without a name is already called after its file.
            let file = length.fit(if name.starts_with(file) { "" } else { file }, FILE_WIDTH);
            let name = length.fit(name, WIDTH - 2 * SHARE_WIDTH - 2 - file.chars().count());
            let file = if file.is_empty() { file } else { paint(FAINT, format!("  {file}")) };
            let (own, total) = (share(function.own, all), share(function.total, all));
            rows.push(format!("{own}{total}{name}{file}"));

            let leaves = function.leaves.iter().filter(|_| length.has_lines);
            let lines = leaves.filter_map(|&(it, samples)| Some((names.line(it)?, samples)));
            for (line, samples) in tables::ranked(lines).into_iter().take(LINES_PER_FUNCTION) {
                let (own, line) =
                    (share(samples, all), length.fit(&line, WIDTH - 2 * SHARE_WIDTH - 2));
                rows.push(paint(FAINT, format!("{own}{:SHARE_WIDTH$}  {line}", "")));
            }
        }
        rows
    }
}

/// Says for each build of the language's runtime whether it keeps frame pointers.
fn builds(language: Language, run: &Run) -> impl Iterator<Item = String> {
    run.runtimes.iter().filter_map(move |runtime| {
        let build = runtime.known_interpreter().filter(|build| build.language == language)?;
        let keeps = if build.keeps_frame_pointers { "keeps" } else { "does not keep" };
        Some(format!("{runtime} {keeps} frame pointers  {}", paint(FAINT, &runtime.file)))
    })
}
