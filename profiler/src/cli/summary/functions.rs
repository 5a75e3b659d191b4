//! The hottest functions: of the program's own, of each language, and of all code.

use super::rows::{Length, SHARE_WIDTH, WIDTH, section, share};
use crate::cli::style::{DOUBTFUL, FAINT, paint};
use crate::format::summary::Run;
use crate::profile::{Frame, Language, Marker, Profile, language, percent};
use crate::query::Names;
use crate::query::own::{OwnFunction, OwnRule};
use crate::query::tables::{self, FunctionCounts};
use crate::text::file_name;

/// The rows of the table of all code. Two tables have half as many each.
const FUNCTIONS: usize = 10;
/// The rows of a table beside those of waits.
const FEWEST_FUNCTIONS: usize = 3;
/// The rows of each of the two tables below the own functions, so that three tables fit a screen.
const FUNCTIONS_OF_THREE_TABLES: usize = 2;
/// A library call is named if it takes this percentage of a function's samples.
const NOTABLE_CALL: f64 = 20.0;
/// A row with fewer samples says how many it has.
const CHANCE_SAMPLES: u64 = 5;
const LINES_PER_FUNCTION: usize = 3;
const FILE_WIDTH: usize = 30;

/// A function's name, and the name of its binary.
type RowKey<'a> = (String, &'a str);

pub struct FunctionTables<'a> {
    /// Only the samples that were taken on a CPU.
    pub profile: &'a Profile,
    /// Whether the summary also has tables of waits.
    pub is_beside_waits: bool,
    /// Whether the table of the program's own functions comes first.
    pub is_below_own: bool,
    pub names: &'a Names<'a>,
    pub length: Length,
}

impl<'a> FunctionTables<'a> {
    pub fn of_own_code(&self, rule: &OwnRule) -> Vec<String> {
        let functions = rule.apply(self.profile).functions(|frame| self.key(frame));
        let rows = functions.iter().take(self.most_rows(FUNCTIONS / 2)).flat_map(|function| {
            let OwnFunction { counts, callee } = function;
            let share = |&((ref name, _), samples): &(RowKey<'_>, u64)| {
                let share = percent(samples, counts.own);
                let is_known = Marker::of_text(name).is_none();
                (is_known && share >= NOTABLE_CALL).then(|| format!(", {share:.0}% in {name}"))
            };
            self.rows_of(counts, &callee.as_ref().and_then(share).unwrap_or_default())
        });
        let heading = self.heading("Own function");
        section(&format!("{heading}; self includes the libraries that it calls"), rows.collect())
    }

    pub fn of_each_language(&self, run: &Run) -> Vec<Vec<String>> {
        let languages = language::ALL.iter().filter(|language| language.has_own_table);
        languages.map(|&language| self.of_language(language, run)).collect()
    }

    pub fn of_all_code(&self) -> Vec<String> {
        let has_table = |frame: &Frame| frame.language.is_some_and(|it| it.has_own_table);
        let is_shared = self.profile.stacks().any(|(mut frames, _)| frames.any(has_table));
        let usual = match [is_shared, self.is_below_own] {
            [true, true] => FUNCTIONS_OF_THREE_TABLES,
            [false, false] => FUNCTIONS,
            _ => FUNCTIONS / 2,
        };
        let mut lines = section(&self.heading("Function"), self.rows(Frame::is_code, usual));
        let is_time = !self.profile.mode.is_memory();
        let doubt =
            tables::uncertainty(self.profile.samples()).filter(|_| is_time && !lines.is_empty());
        lines.extend(
            doubt.map(|it| paint(DOUBTFUL, format!("{it}; sample for longer, or raise -F."))),
        );
        lines
    }

    fn of_language(&self, language: Language, run: &Run) -> Vec<String> {
        let usual = if self.is_below_own { FUNCTIONS_OF_THREE_TABLES } else { FUNCTIONS / 2 };
        let mut rows = self.rows(|frame| frame.source_language() == Some(language), usual);
        if self.length.is_full {
            rows.extend(builds(language, run));
        }
        let heading = self.heading(&format!("{} function", language.label));
        section(&format!("{heading}; self includes the native code that it calls"), rows)
    }

    fn heading(&self, what: &str) -> String {
        format!("  self   total  {what}{}", if self.is_beside_waits { " on a CPU" } else { "" })
    }

    fn most_rows(&self, usual: usize) -> usize {
        self.length.rows_or(if self.is_beside_waits { FEWEST_FUNCTIONS } else { usual })
    }

    fn key(&self, frame: &'a Frame) -> RowKey<'a> {
        let file = frame.file.as_deref().filter(|_| frame.language.is_none());
        (self.names.function(frame), file_name(file.unwrap_or_default()))
    }

    fn rows(&self, is_wanted: impl Fn(&Frame) -> bool, usual: usize) -> Vec<String> {
        let functions = tables::functions(self.profile, |it| is_wanted(it).then(|| self.key(it)));
        let shown = functions.iter().filter(|it| it.own > 0).take(self.most_rows(usual));
        shown.flat_map(|function| self.rows_of(function, "")).collect()
    }

    /// The function's row with `call` after its name, and then those of its lines.
    fn rows_of(&self, function: &FunctionCounts<'_, RowKey<'_>>, call: &str) -> Vec<String> {
        let (names, length, all) = (self.names, self.length, self.profile.samples());
        let (name, file) = &function.key;
        // A frame without a name is already called after its file.
        let file = length.fit(if name.starts_with(file) { "" } else { file }, FILE_WIDTH);
        let is_chance = function.own < CHANCE_SAMPLES && all >= tables::FEW_SAMPLES;
        let mode = self.profile.mode;
        let count =
            (is_chance || mode.is_memory()).then(|| format!("({})", mode.amount(function.own)));
        let remarks = [file].into_iter().chain(count).filter(|remark| !remark.is_empty());
        let remarks = String::from_iter(remarks.map(|remark| format!("  {remark}")));
        let room = WIDTH - 2 * SHARE_WIDTH - remarks.chars().count();
        let call = length.fit(call, room.saturating_sub(name.chars().count()).max(room / 2));
        let name = length.fit(name, room.saturating_sub(call.chars().count()));
        let remarks = if remarks.is_empty() { remarks } else { paint(FAINT, remarks) };
        let (own, total) = (share(function.own, all), share(function.total, all));
        let mut rows = vec![format!("{own}{total}{name}{call}{remarks}")];

        let leaves = function.leaves.iter().filter(|_| length.has_lines);
        let lines = leaves.filter_map(|&(it, samples)| Some((names.line(it)?, samples)));
        for (line, samples) in tables::ranked(lines).into_iter().take(LINES_PER_FUNCTION) {
            let (own, line) = (share(samples, all), length.fit(&line, WIDTH - 2 * SHARE_WIDTH - 2));
            rows.push(paint(FAINT, format!("{own}{:SHARE_WIDTH$}  {line}", "")));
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
