//! Go. Its frames are all in its file, so `binary/go/` reads them, for the judge and the symbolizer.

use super::found::FoundRuntime;
use crate::binary::{Binary, Elf};
use crate::process::MappedFile;
use crate::text::printable;

/// In `.go.buildinfo`, where the version follows its length from Go 1.18.
const VERSION_OFFSET: usize = 32;

pub fn find(file: &MappedFile, binary: &Binary) -> Option<FoundRuntime> {
    binary.elf.is_go().then(|| FoundRuntime {
        name: "Go",
        version: version(&binary.elf).unwrap_or_else(|| "of an unknown version".into()),
        file: file.shown_path.clone(),
        needs: binary
            .go
            .table()
            .is_none()
            .then_some("a function table like that of Go 1.18 to 1.27"),
    })
}

fn version(elf: &Elf) -> Option<String> {
    let section = elf.small_section(".go.buildinfo")?;
    let (&length, text) = section.get(VERSION_OFFSET..)?.split_first()?;
    Some(printable(text.get(..length.into())?.strip_prefix(b"go")?))
}
