//! Writes a store's files so that a crash leaves none half written.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

const PARTIAL: &str = ".partial-";

/// The file is there whole or not at all, even after a power cut.
pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = (tempfile::Builder::new().prefix(PARTIAL))
        .permissions(Permissions::from_mode(0o640))
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.as_file_mut().write_all(contents)?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

/// Removes the files that a daemon was writing when it was killed.
pub(super) fn remove_partial_files(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes()) {
            // A partial file is harmless if it stays.
            let _ = fs::remove_file(entry.path());
        }
    }
}
