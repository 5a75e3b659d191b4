//! The ELF files inside a `.whl`.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::elf::ELFMAG;
use zip::ZipArchive;

use crate::advice::{self, Package};

const MAX_UNPACKED_BYTES: u64 = 4 << 30;
const MAX_MEMBER_BYTES: u64 = 2 << 30;
const MAX_MEMBERS: usize = 100_000;
const MAX_DESCRIPTION_BYTES: u64 = 64 << 10;

pub struct Wheel {
    archive: ZipArchive<BufReader<File>>,
    /// `NAME-VERSION`
    stem: String,
    description: Vec<u8>,
}

impl Wheel {
    pub fn open(file: File) -> Result<Self> {
        let too_large = |bytes: u64, what, limit: u64| {
            let (size, limit) = (bytes as f64 / f64::from(1 << 30), limit >> 30);
            format!(
                "the wheel is too large: {what} {size:.1} GiB, and the limit is {limit} GiB; unpack it and audit the directory"
            )
        };
        let packed = file.metadata()?.len();
        ensure!(packed <= MAX_UNPACKED_BYTES, too_large(packed, "it is", MAX_UNPACKED_BYTES));
        let mut archive = ZipArchive::new(BufReader::new(file))
            .ok()
            .context("not a zip archive, or cut off; download the wheel again")?;
        ensure!(
            archive.len() <= MAX_MEMBERS,
            "the wheel has over {MAX_MEMBERS} files; unpack it and audit the directory"
        );
        let (mut total, mut described_by) = (0, None);
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index)?;
            ensure!(
                member.size() <= MAX_MEMBER_BYTES,
                too_large(member.size(), "a file in it is", MAX_MEMBER_BYTES)
            );
            total += member.size();
            let name = String::from_utf8_lossy(member.name_raw());
            if let Some(stem) =
                name.strip_suffix(".dist-info/WHEEL").filter(|stem| !stem.contains('/'))
            {
                described_by = Some((index, stem.to_owned()));
            }
        }
        ensure!(total <= MAX_UNPACKED_BYTES, too_large(total, "it unpacks to", MAX_UNPACKED_BYTES));
        let mut wheel = Self { archive, stem: "PROJECT".into(), description: Vec::new() };
        if let Some((index, stem)) = described_by {
            wheel
                .archive
                .by_index(index)?
                .take(MAX_DESCRIPTION_BYTES)
                .read_to_end(&mut wheel.description)?;
            wheel.stem = stem;
        }
        Ok(wheel)
    }

    pub fn member_count(&self) -> usize {
        self.archive.len()
    }

    pub fn name(&mut self, index: usize) -> Result<PathBuf> {
        Ok(String::from_utf8_lossy(self.archive.by_index_raw(index)?.name_raw())
            .into_owned()
            .into())
    }

    /// Unpacks a member into a file that has no name. None if the member is not an ELF file.
    pub fn unpack(&mut self, index: usize) -> Result<Option<File>> {
        let member = self.archive.by_index(index)?;
        // The size that was checked is only what the archive claims.
        let claimed = member.size();
        let mut member = member.take(claimed + 1);
        let mut magic = Vec::new();
        member.by_ref().take(ELFMAG.len() as u64).read_to_end(&mut magic)?;
        if magic != ELFMAG {
            return Ok(None);
        }
        let mut file = tempfile::tempfile()
            .context("cannot unpack it; point TMPDIR at a writable directory")?;
        let size =
            io::copy(&mut magic.as_slice().chain(member), &mut file).context("cannot unpack it")?;
        ensure!(size == claimed, "its size is not what the archive says; download the wheel again");
        Ok(Some(file))
    }

    pub fn package(&self, member: &Path) -> Package {
        advice::wheel::package(&self.stem, &self.description, member)
    }
}
