//! How a Python interpreter was built, read from its files. The version says nothing about that.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::advice::fix::C_FLAGS;
use crate::sys::confined_dir::ConfinedDir;
use crate::text::{printable, printable_path};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// What undoes each of [`C_FLAGS`].
const OPPOSITE_FLAGS: [&str; 2] = ["-fomit-frame-pointer", "-momit-leaf-frame-pointer"];

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct InterpreterFlags {
    /// The file that the flags were read from.
    pub sysconfig: String,
    pub version: String,
    /// Whether the interpreter's `CFLAGS`, which extensions inherit, have `-fno-omit-frame-pointer`
    /// in effect.
    pub no_omit_frame_pointer: bool,
    pub no_omit_leaf_frame_pointer: bool,
}

/// The interpreter at `path`, an executable or a `libpython`, with its links resolved.
pub fn of_binary(root: &ConfinedDir, path: &Path) -> Vec<InterpreterFlags> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_start_matches("lib").split(".so").next().unwrap_or_default();
    // `lib/x86_64-linux-gnu/libpython3.11.so` is the deepest that it gets.
    let mut found = path.ancestors().skip(2).take(2).map(|prefix| in_prefix(root, prefix, stem));
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

/// The interpreters of an installation or a virtual environment.
pub fn in_directory(root: &ConfinedDir, directory: &Path) -> Vec<InterpreterFlags> {
    in_prefix(root, directory, "python")
}

/// `stem` is the start of the library folder's name, such as `python3.15`.
fn in_prefix(root: &ConfinedDir, prefix: &Path, stem: &str) -> Vec<InterpreterFlags> {
    let environment = text(root, &prefix.join("pyvenv.cfg")).unwrap_or_default();
    let setting = |key: &str| {
        let mut pairs = environment
            .trim_start_matches('\u{feff}')
            .lines()
            .filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
    };
    let base = setting("home").and_then(|home| Path::new(home).parent()).unwrap_or(prefix);
    let libraries =
        |prefix: &Path| ["lib", "lib64"].map(|name| root.list(&prefix.join(name))).concat();
    // An environment's own library folder says which of its base's versions it uses.
    let own = libraries(prefix);
    let is_wanted = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default();
        let is_named = name
            .to_str()
            .and_then(|name| name.strip_prefix(stem))
            .is_some_and(|rest| rest.is_empty() || !stem.contains('.'));
        is_named && own.iter().any(|own| own.file_name() == Some(name))
    };
    let mut found: Vec<_> = libraries(base)
        .into_iter()
        .filter(is_wanted)
        .filter_map(|folder| read(root, base, &folder))
        .collect();
    // `lib64` and conda's `python3.1` are links to the same folder.
    found.sort_by(|one, other| {
        (&one.version, other.sysconfig.len()).cmp(&(&other.version, one.sysconfig.len()))
    });
    found.dedup_by(|one, other| one.version == other.version);
    found
}

fn read(root: &ConfinedDir, prefix: &Path, library: &Path) -> Option<InterpreterFlags> {
    let files = root.list(library);
    // conda adds copies for cross-compiling, under other names.
    let named = |start: &str, end: &str| {
        let is_it =
            |name: &str| name.starts_with(start) && name.ends_with(end) && !name.contains("conda");
        files.iter().find(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_it))
    };
    let path = named("_sysconfigdata_", ".py").or_else(|| named("_sysconfig_vars_", ".json"))?;
    let variables = text(root, path)?;
    let (flags, series) = (variable(&variables, "CFLAGS")?, variable(&variables, "VERSION")?);
    let abi = variable(&variables, "ABIFLAGS").unwrap_or_default();
    let header = text(root, &prefix.join(format!("include/python{series}{abi}/patchlevel.h")))
        .unwrap_or_default();
    let release = header
        .lines()
        .find_map(|line| line.strip_prefix("#define PY_VERSION "))
        .map(|quoted| quoted.trim().trim_matches('"'));
    let [no_omit_frame_pointer, no_omit_leaf_frame_pointer] =
        [0, 1].map(|index| is_in_effect(&flags, C_FLAGS[index], OPPOSITE_FLAGS[index]));
    Some(InterpreterFlags {
        sysconfig: printable_path(path),
        version: printable(format!("{}{abi}", release.unwrap_or(&series))),
        no_omit_frame_pointer,
        no_omit_leaf_frame_pointer,
    })
}

fn text(root: &ConfinedDir, path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&root.read(path, MAX_FILE_BYTES).ok()?).into_owned())
}

fn is_in_effect(flags: &str, flag: &str, opposite: &str) -> bool {
    flags.split_whitespace().rfind(|word| [flag, opposite].contains(word)) == Some(flag)
}

/// A string in a Python or JSON dictionary. Python joins neighbouring literals, and pprint relies on it.
pub fn variable(dictionary: &str, key: &str) -> Option<String> {
    let after_key = |quote| Some(dictionary.split_once(&format!("{quote}{key}{quote}:"))?.1);
    let mut characters = after_key('\'').or_else(|| after_key('"'))?.chars();
    let mut value = String::new();
    while let Some(quote @ ('\'' | '"')) = characters.find(|&c| !c.is_whitespace() && c != '(') {
        loop {
            match characters.next()? {
                // No flag that we look for has an escape in it, and `\t` parts words.
                '\\' => value.extend(characters.next().map(|_| ' ')),
                end if end == quote => break,
                character => value.push(character),
            }
        }
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_value_that_pprint_has_wrapped() {
        let python = "{'BASECFLAGS': 'no', 'CFLAGS': '-O3 -DX=\\'a\\' -fno-omit-'\n   \"frame-pointer\",\n 'Z': 'z'}";
        assert_eq!(variable(python, "CFLAGS").unwrap(), "-O3 -DX= a  -fno-omit-frame-pointer");
        assert_eq!(variable(r#"{"CFLAGS": "-g", "Z": "z"}"#, "CFLAGS").unwrap(), "-g");
        assert_eq!(variable("{'CFLAGS': 'cut off", "CFLAGS"), None);
    }

    #[test]
    fn the_last_flag_wins() {
        let holds = |flags| is_in_effect(flags, C_FLAGS[0], OPPOSITE_FLAGS[0]);
        assert!(holds("-fomit-frame-pointer -O2 -fno-omit-frame-pointer"));
        assert!(!holds("-fno-omit-frame-pointer -fomit-frame-pointer"));
        assert!(!holds("-O2"));
    }
}
