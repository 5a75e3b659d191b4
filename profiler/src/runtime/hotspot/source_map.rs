//! The source map of JSR 45, by which Kotlin numbers inlined lines past the end of the calling file.
//!
//! ```text
//! *F
//! + 2 Util.kt      file 2, with its path on the next line
//! *L
//! 2#2,4:6          4 lines of file 2, from its line 2, are numbered from 6
//! ```

use std::sync::Arc;

use foldhash::HashMap;

use crate::profile::SourceLine;
use crate::text::printable;

/// How every source map starts.
pub const HEADER: &str = "SMAP\n";

#[derive(Default)]
pub struct SourceMap(Vec<Run>);

/// Consecutive lines of one file.
struct Run {
    file: Arc<str>,
    first_line: u32,
    lines: u32,
    first_number: u32,
    numbers_per_line: u32,
}

impl SourceMap {
    /// Reads the default stratum. None if the text is not a whole source map.
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.strip_prefix(HEADER)?.lines();
        let stratum = format!("*S {}", lines.nth(1)?);
        lines.find(|line| *line == stratum)?;
        let (mut files, mut runs, mut section, mut file) =
            (HashMap::default(), Vec::new(), "", "0");
        loop {
            let line = lines.next()?;
            if line == "*E" || line.starts_with("*S") {
                return Some(Self(runs));
            } else if line.starts_with('*') {
                section = line;
            } else if section == "*F" {
                let with_path = line.strip_prefix("+ ");
                let (id, name) = with_path.unwrap_or(line).split_once(' ')?;
                files.insert(id, Arc::<str>::from(printable(name)));
                if with_path.is_some() {
                    lines.next();
                }
            } else if section == "*L" {
                let (input, output) = line.split_once(':')?;
                let (input, count) = input.split_once(',').unwrap_or((input, "1"));
                let (first_number, step) = output.split_once(',').unwrap_or((output, "1"));
                let first_line;
                (first_line, file) = input.split_once('#').unwrap_or((input, file));
                runs.push(Run {
                    file: files.get(file)?.clone(),
                    first_line: first_line.parse().ok()?,
                    lines: count.parse().ok()?,
                    first_number: first_number.parse().ok()?,
                    numbers_per_line: step.parse().ok()?,
                });
            }
        }
    }

    /// The line that a number in a method's table stands for.
    pub fn line(&self, number: u32) -> Option<SourceLine> {
        self.0.iter().find_map(|run| {
            let index = number.checked_sub(run.first_number)?.checked_div(run.numbers_per_line)?;
            let number = run.first_line.checked_add(index).filter(|_| index < run.lines)?;
            Some(SourceLine { file: run.file.clone(), number })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KOTLIN: &str = "SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Main.kt\nMainKt\n+ 2 Util.kt\nUtilKt\n\
        *L\n1#1,5:1\n2#2,4:6\n9:10,2\n*S KotlinDebug\n*F\n+ 1 Main.kt\nMainKt\n*L\n3#1:6,4\n*E\n";

    #[test]
    fn numbers_past_the_end_are_lines_of_another_file() {
        let map = SourceMap::parse(KOTLIN).unwrap();
        let line = |number| map.line(number).map(|it| format!("{}:{}", it.file, it.number));
        let expected = ["Main.kt:5", "Util.kt:2", "Util.kt:4", "Util.kt:9"];
        assert_eq!([5, 6, 8, 11].map(|number| line(number).unwrap()), expected);
        assert_eq!(line(12), None);
    }

    #[test]
    fn a_map_that_is_cut_is_refused() {
        let end = KOTLIN.find("*S KotlinDebug").unwrap();
        assert!((0..=end).all(|length| SourceMap::parse(&KOTLIN[..length]).is_none()));
    }
}
