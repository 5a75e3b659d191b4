//! A process's command line as one line of text.

use std::path::Path;

use indexmap::IndexSet;

use crate::text::{file_name, printable, shortened};

/// Leaves room in a frame's name for the process's name and pid.
const MAX_CHARACTERS: usize = 960;

/// The text of the bytes in `/proc/PID/cmdline`. None if there is none.
pub(super) fn text_of(bytes: &[u8]) -> Option<String> {
    let words = bytes.split(|&byte| byte == 0).filter(|word| !word.is_empty());
    let line = Vec::from_iter(words.map(printable)).join(" ");
    Some(abridged(line.trim(), MAX_CHARACTERS)).filter(|line| !line.is_empty())
}

/// Fits it in `width` characters, and keeps what most likely tells it from others: a compiler's
/// source file matters more than its directory or its options. A final `…` marks any omission.
pub fn abridged(line: &str, width: usize) -> String {
    let fits = |text: &String| text.chars().count() <= width;
    let (program, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_operand = |word: &&str| !word.starts_with('-');
    let is_file = |word: &&str| is_operand(word) && Path::new(word).extension().is_some();
    let keeping = |is_kept: &dyn Fn(&&str) -> bool, shorten: fn(&str) -> &str| {
        let arguments = rest.split(' ').filter(is_kept).map(shorten);
        let words = IndexSet::<_>::from_iter([file_name(program)].into_iter().chain(arguments));
        Vec::from_iter(words.into_iter().filter(|word| *word != "…")).join(" ") + " …"
    };
    let candidates = [
        line.to_owned(),
        format!("{} {rest}", file_name(program)).trim_end().into(),
        keeping(&is_operand, |word| word),
        keeping(&is_file, |word| word),
    ];
    let shortest = || shortened(&keeping(&is_file, file_name), width);
    candidates.into_iter().find(fits).unwrap_or_else(shortest)
}

#[cfg(test)]
mod tests {
    use super::abridged;

    #[test]
    fn the_source_file_is_the_last_to_go() {
        let line =
            "/usr/lib/cc1plus -quiet -imultiarch x86_64 src/slow.cpp -dumpbase-ext .cpp -o a.s";
        let expected = [
            (100, line),
            (75, "cc1plus -quiet -imultiarch x86_64 src/slow.cpp -dumpbase-ext .cpp -o a.s"),
            (40, "cc1plus x86_64 src/slow.cpp .cpp a.s …"),
            (30, "cc1plus src/slow.cpp a.s …"),
            (18, "cc1plus slow.cpp …"),
        ];
        for (width, text) in expected {
            assert_eq!(abridged(line, width), text);
        }
    }
}
