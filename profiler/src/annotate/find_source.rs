//! Finds a source file by the path that a profile has, which may be a container's or only a name.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::WalkDir;

use crate::text::printable_path;

/// How much of one folder is searched.
const MAX_ENTRIES: usize = 200_000;
const MAX_DEPTH: usize = 24;
const LISTED_FILES: usize = 4;

pub struct SourceSearch<'a> {
    /// `--source-dir`
    pub folders: &'a [PathBuf],
}

impl SourceSearch<'_> {
    /// Looks in the given folders, then at the path itself, then under the current folder.
    ///
    /// `package` has the folders that a file without a path is expected in.
    pub fn find(&self, recorded: &Path, package: &Path) -> Result<PathBuf> {
        let wanted = package.join(recorded);
        for folder in self.folders {
            if let Some(found) = best_under(folder, &wanted)? {
                return Ok(found);
            }
        }
        if recorded.is_absolute() && recorded.try_exists().unwrap_or(true) {
            return Ok(recorded.into());
        }
        let Some(found) = best_under(Path::new("."), &wanted)? else {
            bail!("no such file was found; pass the folder that holds it to --source-dir")
        };
        Ok(found)
    }
}

/// The file whose path ends most like `wanted`.
fn best_under(folder: &Path, wanted: &Path) -> Result<Option<PathBuf>> {
    let walk = WalkDir::new(folder).max_depth(MAX_DEPTH).same_file_system(true).into_iter();
    let entries = walk.filter_entry(|it| it.file_name() != ".git").take(MAX_ENTRIES).flatten();
    let named = entries.filter(|it| Some(it.file_name()) == wanted.file_name());
    let mut files =
        Vec::from_iter(named.map(walkdir::DirEntry::into_path).filter(|it| it.is_file()));
    let shared = |path: &PathBuf| {
        let whole = std::path::absolute(path).unwrap_or_default();
        whole.iter().rev().zip(wanted.iter().rev()).take_while(|(one, other)| one == other).count()
    };
    let most = files.iter().map(shared).max();
    files.retain(|path| Some(shared(path)) == most);
    files.sort();
    // `--source-dir` has to be able to choose a file that has a namesake below it.
    let at_top = files.iter().find(|path| folder != "." && path.parent() == Some(folder));
    if files.len() > 1 && at_top.is_none() {
        let listed = Vec::from_iter(files.iter().take(LISTED_FILES).map(|it| printable_path(it)));
        bail!("it may be any of {}; pass its folder to --source-dir", listed.join(", "));
    }
    Ok(at_top.or(files.first()).map(|path| path.strip_prefix(".").unwrap_or(path).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_ending_wins_and_a_tie_is_no_answer() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["src/com/shop", "src/com/bank"] {
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
            std::fs::write(root.path().join(folder).join("Cart.java"), "").unwrap();
        }
        let search = SourceSearch { folders: &[root.path().into()] };
        let find = |file: &str, package: &str| search.find(file.as_ref(), package.as_ref());
        assert!(find("Cart.java", "com/shop").unwrap().ends_with("src/com/shop/Cart.java"));
        assert!(find("/app/bank/Cart.java", "").unwrap().ends_with("src/com/bank/Cart.java"));
        assert!(find("Cart.java", "").unwrap_err().to_string().contains("any of"));
        assert!(find("Till.java", "").unwrap_err().to_string().contains("--source-dir"));
    }
}
