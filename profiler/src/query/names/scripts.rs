//! Enough of each script's path to tell it from the others.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::profile::{Language, Profile, language};
use crate::text::file_name;

/// By default, every path is cut to its file's name.
#[derive(Default)]
pub struct ScriptPaths<'a> {
    /// For each file name, how many parts of its path a file outside the libraries needs.
    parts: HashMap<&'a str, usize>,
}

impl<'a> ScriptPaths<'a> {
    /// Two profiles may be of the same code in two places, so only paths within one must differ.
    pub fn of(profiles: &[&'a Profile]) -> Self {
        let mut parts = HashMap::default();
        for profile in profiles {
            let mut by_name = BTreeMap::<_, BTreeSet<_>>::new();
            for frame in profile.frames().filter(|frame| frame.is_script()) {
                // Folded stacks have only the file's name, so that is all that can be compared.
                let Some(path) = frame.file.as_deref() else {
                    if Language::of_folded_frame(&frame.name).is_some() {
                        return Self::default();
                    }
                    continue;
                };
                by_name.entry(file_name(path)).or_default().insert(path);
            }
            for (name, paths) in by_name {
                let distinct =
                    |count| BTreeSet::from_iter(paths.iter().map(|it| cut(it, count))).len();
                let least = if name.starts_with("__") { 2 } else { 1 };
                let needed = (least..).find(|&count| distinct(count) == distinct(usize::MAX));
                let known = parts.entry(name).or_insert(least);
                *known = needed.unwrap_or(least).max(*known);
            }
        }
        Self { parts }
    }

    pub fn short<'p>(&self, path: &'p str) -> &'p str {
        self.parts.get(file_name(path)).map_or(file_name(path), |&count| cut(path, count))
    }
}

/// A library's file goes by the path that it is imported under, and any other by its last parts.
fn cut(path: &str, parts: usize) -> &str {
    let last_parts =
        || path.rmatch_indices('/').nth(parts - 1).map_or(path, |(at, _)| &path[at + 1..]);
    language::ALL.iter().find_map(|language| language.import_path(path)).unwrap_or_else(last_parts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Frame;

    fn with_files(paths: &[&str]) -> Profile {
        let mut profile = Profile::default();
        for &path in paths {
            profile.intern(Frame::in_language(language::PYTHON, "f").in_file(path));
        }
        profile
    }

    #[test]
    fn files_of_one_name_are_told_apart() {
        let cases = [
            ("/usr/lib/python3.11/re/__init__.py", "re/__init__.py"),
            ("/env/lib/python3.14t/json/__init__.py", "json/__init__.py"),
            ("/env/lib/python3.15/site-packages/pydantic/main.py", "pydantic/main.py"),
            ("/srv/shop/main.py", "main.py"),
            ("/srv/shop/__init__.py", "shop/__init__.py"),
            ("/srv/shop/cart/views.py", "cart/views.py"),
            ("/srv/shop/user/views.py", "user/views.py"),
            ("/usr/lib/python3.11/types.py", "types.py"),
            ("/srv/shop/types.py", "shop/types.py"),
            ("<frozen os>", "<frozen os>"),
        ];
        let profile = with_files(&cases.map(|(path, _)| path));
        let paths = ScriptPaths::of(&[&profile]);
        assert_eq!(cases.map(|(path, _)| paths.short(path)), cases.map(|(_, short)| short));
    }

    #[test]
    fn two_checkouts_of_one_file_have_one_name() {
        let (before, after) = (with_files(&["/v1/app.py"]), with_files(&["/v2/app.py"]));
        assert_eq!(ScriptPaths::of(&[&before, &after]).short("/v2/app.py"), "app.py");
    }
}
