//! Works out the language of each frame, which folded stacks do not store.
//!
//! A script's frame has its file. A method's name has none, and reads like one of Go or C#, so it
//! also has to share a stack with a frame that only its runtime has.

use foldhash::{HashMap, HashSet};

use crate::profile::{Language, language};

/// What a frame's text says by itself.
#[derive(Clone, Copy)]
enum Clue {
    Certain(Language),
    /// The name has the form of the language's methods.
    Method(Language),
    /// A native frame of the language's runtime.
    Runtime(Language),
    /// A script whose file has no known ending, such as Node's `loader` or `<frozen os>`.
    Script,
    /// As `Script`, but with a line, so that the file may also be a header of C++.
    ScriptOrHeader,
    None,
}

/// The language of each of `labels`, which have no suffixes. A stack is a list of indexes into them.
pub fn of_labels<'a>(
    labels: &[&str],
    stacks: impl Iterator<Item = &'a [u32]>,
) -> Vec<Option<Language>> {
    let clues = Vec::from_iter(labels.iter().map(|label| clue(label)));
    let certain = |clue: &Clue| if let Clue::Certain(it) = *clue { Some(it) } else { None };
    let mut found = Vec::from_iter(clues.iter().map(certain));
    let scripts = HashSet::from_iter(found.iter().flatten().copied().filter(|it| it.is_script));
    let only_script = scripts.iter().next().copied().filter(|_| scripts.len() == 1);
    let mut present = Vec::new();
    for stack in stacks {
        present.clear();
        for &index in stack {
            if let Clue::Certain(it) | Clue::Runtime(it) = clues[index as usize]
                && !present.contains(&it)
            {
                present.push(it);
            }
        }
        let script = present.iter().copied().find(|it| it.is_script);
        for index in stack.iter().map(|&index| index as usize) {
            found[index] = found[index].or(match clues[index] {
                Clue::Method(language) => present.contains(&language).then_some(language),
                Clue::Script => script.or(only_script),
                Clue::ScriptOrHeader => script,
                _ => None,
            });
        }
    }
    // One function may have several entries: inlined or not, and below a marker or not.
    let known = labels.iter().zip(found).filter_map(|(&label, language)| Some((label, language?)));
    let known = HashMap::from_iter(known);
    labels.iter().map(|label| known.get(label).copied()).collect()
}

fn clue(label: &str) -> Clue {
    if let Some(language) = Language::of_folded_frame(label) {
        return Clue::Certain(language);
    }
    for &language in language::ALL {
        let starts_with_any = |starts: &[&str]| starts.iter().any(|it| label.starts_with(it));
        if starts_with_any(language.runtime_frames) {
            return Clue::Runtime(language);
        }
        if language.package_separator.is_some()
            && let Some(class) = class_of(label)
        {
            let is_certain = starts_with_any(language.library_names)
                || (starts_with_any(&["com.", "org."]) && class.matches('.').count() > 1)
                || (class.contains('/') && !class.contains('.'));
            return if is_certain { Clue::Certain(language) } else { Clue::Method(language) };
        }
    }
    let Some((name, place)) = label.strip_suffix(')').and_then(|it| it.rsplit_once(" (")) else {
        return Clue::None;
    };
    let is_file = |file: &str| {
        let is_stand_in = file.starts_with(['<', '[']) && file.ends_with(['>', ']']);
        is_stand_in || file.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
    };
    match place.rsplit_once(':') {
        _ if name.contains("::") => Clue::None,
        None if is_file(place) => Clue::Script,
        Some((file, line)) if is_file(file) && line.parse::<u32>().is_ok() => Clue::ScriptOrHeader,
        _ => Clue::None,
    }
}

/// The class with its package, if the label reads `a.b.Class.method` or `a/b/Class.method`.
/// async-profiler may add a signature or a line.
fn class_of(label: &str) -> Option<&str> {
    let name = label.split('(').next()?;
    let name =
        name.rsplit_once(':').filter(|it| it.1.parse::<u32>().is_ok()).map_or(name, |it| it.0);
    let (class, method) = name.rsplit_once('.')?;
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "_$-".contains(it))
    };
    let simple = class.rsplit(['.', '/']).next()?;
    // C's `ZIP_Read.cold` is no method.
    let is_class =
        simple.starts_with(char::is_uppercase) && (simple != class || !simple.contains('_'));
    let is_method =
        is_word(method.trim_matches(['<', '>'])) && !method.starts_with(char::is_numeric);
    (is_method && class.split(['.', '/']).all(is_word) && (is_class || class.contains('$')))
        .then_some(class)
}

#[cfg(test)]
mod tests {
    use crate::format::folded::read;

    /// The first letters of each frame's language, or `-`, for each stack.
    fn languages(text: &str) -> Vec<String> {
        let profile = read(text).unwrap();
        let stacks = profile.stacks().map(|(frames, _)| {
            let short = frames.map(|it| it.language.map_or("-", |it| &it.otlp_type[..2]));
            Vec::from_iter(short).join(" ")
        });
        stacks.collect()
    }

    #[test]
    fn scripts_are_known_by_their_files_and_their_neighbours() {
        let text = "node;node::Start(int, char**);load (loader);f (a.mjs);g (b.ts:3)_[i] 1\n\
                    node;run (node:fs:12);wrap (loader:7);std::f (vector:9);f (a.c:3) 1\n\
                    node;compile (realm) 1\n\
                    app;size (vector:9);call(void (*)(int)) 1";
        assert_eq!(languages(text), ["- - v8 v8 v8", "- v8 v8 - -", "- v8", "- - -"]);
        assert_eq!(languages("py;walk (<frozen os>);f (a.py) 1"), ["- cp cp"]);
    }

    #[test]
    fn methods_are_told_from_go_and_c() {
        let text = "java;JavaMain;Shop.main;Shop.cold_[i];ZIP_Read.cold;Zip.part.0;libc.so.6 1\n\
                    java;[truncated];Shop.main 1\n\
                    java;[truncated];com.shop.Upload.<init> 1\n\
                    api;runtime.main;main.Cart.Total;net/http.HandlerFunc.ServeHTTP;os/exec.Run 1";
        assert_eq!(languages(text), ["- - jv jv - - -", "- - jv", "- - jv", "- - - - -"]);
    }

    #[test]
    fn async_profilers_tiers_are_one_function() {
        let text = "java/lang/Thread.run_[0];Main$$Lambda$1/0x01.run_[j];a/Upload.part_[1] 1\n\
                    java/lang/Thread.run_[j];a/Upload.part_[j];vtable stub_[j] 2";
        assert_eq!(languages(text), ["jv jv jv", "jv jv -"]);
        assert_eq!(read(text).unwrap().frame_count(), 4);
    }
}
