//! The libraries that a file asks the loader for.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::elf::{DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, DT_STRTAB};

use super::file::Elf;
use crate::address::ElfAddress;
use crate::binary::error::Error;

const MAX_STRING_BYTES: u64 = 1 << 16;
const MAX_ENTRIES: usize = 4096;

#[derive(Default)]
pub struct Dependencies {
    /// The loader itself, if the file names one, and then the libraries.
    pub needed: Vec<PathBuf>,
    /// Colon-separated directories. They hold for the libraries' own needs too, unless there is a
    /// `run_path`.
    pub rpath: Option<PathBuf>,
    pub run_path: Option<PathBuf>,
}

impl Elf {
    pub fn dependencies(&self) -> Result<Dependencies, Error> {
        let Some(dynamic) = &self.layout.dynamic else { return Ok(Dependencies::default()) };
        let table = self.read(dynamic)?;
        let (words, _) = table.as_chunks();
        let entries: Vec<_> = (words.as_chunks().0.iter())
            .map(|&[tag, value]| (i64::from_le_bytes(tag), u64::from_le_bytes(value)))
            .take_while(|&(tag, _)| tag != DT_NULL)
            .take(MAX_ENTRIES)
            .collect();
        let values =
            |wanted| entries.iter().filter(move |(tag, _)| *tag == wanted).map(|&(_, value)| value);
        let text_at = |start: ElfAddress| {
            let bytes = self.bytes(start..start + MAX_STRING_BYTES);
            Some(PathBuf::from(OsStr::from_bytes(
                CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes(),
            )))
        };
        let strings = values(DT_STRTAB).next().map(ElfAddress);
        let texts = |tag| values(tag).filter_map(|offset| text_at(strings? + offset));
        let loader = self.layout.interpreter.and_then(|extent| text_at(extent.address));
        Ok(Dependencies {
            needed: loader.into_iter().chain(texts(DT_NEEDED)).collect(),
            rpath: texts(DT_RPATH).next(),
            run_path: texts(DT_RUNPATH).next(),
        })
    }
}
