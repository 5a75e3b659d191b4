//! The licences of all that is linked into the packaged binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use xshell::cmd;

use crate::host;

const PREAMBLE: &str = "fp-profile is linked with the GNU C Library (LGPL-2.1-or-later, \
    https://sourceware.org/glibc/), Rust's standard library (MIT OR Apache-2.0), and these crates,\n\
    none of them changed. The source of each is at its address.\n\n";
const GLIBC_LICENCE: &str = "/usr/share/common-licenses/LGPL-2.1";

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    repository: Option<String>,
    /// None for our own.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// A list of the crates, then each distinct licence text once.
pub fn third_party() -> Result<String> {
    let sh = host::shell()?;
    let tree = cmd!(sh, "cargo tree -p fp-profile -e normal,no-proc-macro --prefix none").read()?;
    let linked: BTreeSet<_> = tree.lines().filter_map(|line| line.split(" (").next()).collect();
    let metadata: Metadata =
        serde_json::from_str(&cmd!(sh, "cargo metadata --format-version 1").read()?)?;

    let mut notices = PREAMBLE.to_owned();
    let mut texts = BTreeMap::from([(sh.read_file(GLIBC_LICENCE)?, vec!["glibc"])]);
    for package in metadata.packages.iter().filter(|package| package.source.is_some()) {
        let Package { name, version, license, repository, .. } = package;
        if linked.contains(format!("{name} v{version}").as_str()) {
            let [license, address] = [license, repository].map(|it| it.as_deref().unwrap_or("-"));
            writeln!(notices, "{name} {version}, {license}, {address}")?;
            for text in licence_texts(&package.manifest_path.with_file_name(""))? {
                texts.entry(text).or_default().push(name);
            }
        }
    }
    for (text, names) in texts {
        write!(notices, "\n======== {}\n\n{text}", names.join(", "))?;
    }
    Ok(notices)
}

fn licence_texts(folder: &Path) -> Result<Vec<String>> {
    let is_licence = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        path.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start))
    };
    let files = host::shell()?.read_dir(folder)?.into_iter().filter(is_licence);
    files.map(|path| Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())).collect()
}
