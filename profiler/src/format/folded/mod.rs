//! Folded stacks: `process;root;…;leaf count`.

mod read;
mod table;

use std::io::{self, Write};

pub use self::read::read;
pub(super) use self::table::{Table, too_large};
use crate::profile::{Frame, Marker, Profile, Role, Scale, State, TASKS};
use crate::text::file_name;

const SUFFIXES: [&str; 4] = ["_[k]", "_[i]", "_[j]", "_[w]"];

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    Table::of([profile], label).write(out)
}

/// `stack before after`, as other flame graph tools read it. Before is scaled to after's total.
pub fn write_diff([before, after]: [&Profile; 2], out: impl Write) -> io::Result<()> {
    let mut scale = Scale::by(after.samples() as f64 / before.samples() as f64);
    let mut table = Table::of([before, after], label);
    for (_, [before, _]) in table.rows.iter_mut().filter(|(_, [before, _])| *before > 0) {
        *before = scale.next(*before);
    }
    table.write(out)
}

pub(super) fn suffix(frame: &Frame) -> &'static str {
    match frame.role {
        Role::Kernel => "_[k]",
        _ if frame.is_inlined => "_[i]",
        Role::Jit => "_[j]",
        _ => "",
    }
}

/// The frame as text that every reader of the format takes for one frame of its kind.
pub(super) fn label(frame: &Frame) -> String {
    let suffix = suffix(frame);
    let mut text = match &frame.line {
        Some(line) => format!("{} ({}:{})", frame.name, file_name(&line.file), line.number),
        None => frame.title().into_owned(),
    };
    text = text.trim().replace(';', ":");
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
    if let Some((name, number)) = text.rsplit_once(' ')
        && is_number(number)
        && suffix.is_empty()
    {
        // `worker 7 12` would be a differential line.
        text = format!("{name}_{number}");
    }
    let reads_as_marker = frame.role != Role::Marker && Marker::of_text(&text).is_some();
    let reads_as_state =
        frame.role != Role::State && (text == TASKS || State::of_frame(&text).is_some());
    if text.is_empty() || reads_as_marker || reads_as_state || text.starts_with('#') {
        text.insert(0, '_');
    }
    if suffix.is_empty() && SUFFIXES.iter().any(|suffix| text.ends_with(suffix)) {
        text.push('_');
    }
    text + suffix
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_syntax() {
        let cases = [
            ("<[u8; 4]>::len", "<[u8: 4]>::len"),
            ("worker 7", "worker_7"),
            ("# note", "_# note"),
            ("  ", "_"),
            ("[truncated]", "_[truncated]"),
            ("[waiting: GIL]", "_[waiting: GIL]"),
            ("fake_[k]", "fake_[k]_"),
        ];
        for (name, expected) in cases {
            assert_eq!(label(&Frame::new(Role::Native, name)), expected);
        }
    }
}
