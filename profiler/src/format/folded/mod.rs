//! Folded stacks: `process;root;…;leaf count`.

mod languages;
mod read;
mod table;

use std::io::{self, Write};

pub(super) use self::read::UNKNOWN_FILE;
pub use self::read::read;
pub(super) use self::table::{FoldedTable, too_large};
use crate::profile::{Frame, Marker, Profile, Role, Scale, State, TASK_ROOTS};
use crate::text::file_name;

const SUFFIXES: [&str; 4] = ["_[k]", "_[i]", "_[j]", "_[w]"];

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    FoldedTable::of([profile], label).write(out)
}

/// `stack before after`, as other flame graph tools read it. The counts before are multiplied by `factor`.
pub fn write_diff([before, after]: [&Profile; 2], factor: f64, out: impl Write) -> io::Result<()> {
    let mut scale = Scale::by(factor);
    let mut table = FoldedTable::of([before, after], label);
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
    let reads_as_state = frame.role != Role::State
        && (TASK_ROOTS.contains(&&*text) || State::of_frame(&text).is_some());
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
    use crate::profile::{Verdict, golden};

    fn text(profile: &Profile) -> String {
        let mut text = Vec::new();
        write(profile, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn each_kind_of_frame_has_its_form() {
        let expected = "\
            api;[truncated];bridge;work 8\n\
            api;main;[caller missing];hop;bridge;work 5\n\
            api;main;bridge;work 12\n\
            api;main;read;read_[k] 10\n\
            api;main;walk;walk;add_[i] 30\n\
            worker;total (cart.py:7) 9\n\
            worker;total (cart.py:7);[waiting: lock] 6\n\
            worker;total (cart.py:7);get (api.py);[waiting: network] 20\n";
        assert_eq!(text(&golden::profile("shop")), expected);
    }

    #[test]
    fn stacks_come_back_with_their_breaks_and_states() {
        for (name, profile) in golden::profiles() {
            let again = read(&text(&profile)).unwrap();
            assert_eq!(text(&again), text(&profile), "{name}");
            let counts = |it: &Profile| {
                let broken = [Verdict::Skipped, Verdict::Truncated].map(|one| it.samples_with(one));
                (it.mode, it.samples_in(State::Running), broken)
            };
            assert_eq!(counts(&again), counts(&profile), "{name}");
        }
    }

    #[test]
    fn a_root_with_samples_of_its_own_is_a_function() {
        let profile = read("main;work 50\nmain 30\napp;app 1").unwrap();
        let roots = Vec::from_iter(profile.stacks().map(|(mut it, _)| it.next().unwrap().role));
        assert_eq!(roots, [Role::Native, Role::Native, Role::Process]);
    }

    #[test]
    fn a_task_is_no_thread_whatever_its_reason() {
        let mut profile = read(
            "app;main;[waiting: lock] 3\n\
             app;[goroutines];a;b;c;d;[waiting: lock] 50\n\
             app;[tasks];f;[waiting: await] 700",
        )
        .unwrap();
        let lock = State::Waiting(crate::profile::Reason::Lock);
        assert_eq!([profile.samples_in(lock), profile.thread_samples_in(lock)], [53, 3]);
        profile.limit_depth(5);
        assert!(text(&profile).contains("app;[goroutines];[too deep];d;[waiting: lock] 50\n"));
        assert_eq!(profile.thread_samples(), 3);
    }

    #[test]
    fn a_line_without_a_whole_count_is_refused_by_its_number() {
        for (last_line, error) in [
            ("app;ma", "line 2 is not a folded stack"),
            ("app;main ", "line 2 is not a folded stack"),
            ("app;main -1", "line 2 is not a folded stack"),
            ("app;main 0.5", "line 2 has the count 0.5"),
        ] {
            let found = read(&format!("app;main 3\n{last_line}")).err().unwrap().to_string();
            assert!(found.starts_with(error), "{found}");
        }
    }

    #[test]
    fn a_difference_is_scaled_and_is_no_profile() {
        let [before, after] = ["a;b 1\na;c 3", "a;b 6\na;d 2"].map(|text| read(text).unwrap());
        let mut text = Vec::new();
        write_diff([&before, &after], 2.0, &mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert_eq!(text, "a;b 2 6\na;c 6 0\na;d 0 2\n");
        assert!(read(&text).err().unwrap().to_string().contains("two counts"));
    }

    #[test]
    fn a_name_cannot_pass_for_syntax() {
        let cases = [
            ("<[u8; 4]>::len", "<[u8: 4]>::len"),
            ("worker 7", "worker_7"),
            ("# note", "_# note"),
            ("  ", "_"),
            ("[truncated]", "_[truncated]"),
            ("[waiting: GIL]", "_[waiting: GIL]"),
            ("[goroutines]", "_[goroutines]"),
            ("fake_[k]", "fake_[k]_"),
        ];
        for (name, expected) in cases {
            assert_eq!(label(&Frame::new(Role::Native, name)), expected);
        }
    }
}
