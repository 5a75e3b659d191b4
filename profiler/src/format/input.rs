//! Reads a profile from a file in either format.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use flate2::read::MultiGzDecoder;
use profiler_common::allocation::BYTES_PER_SAMPLE;

use super::{Input, folded, pprof};
use crate::profile::Mode;
use crate::text::{cause, printable_path};

/// The limit on a file's size, and on that of its contents once unpacked.
const MAX_BYTES: u64 = 256 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Either format may be compressed, and goes by many names, so the contents decide. `-` is stdin.
/// `measure` asks for one kind of bytes. Folded stacks do not say what they count, so it is believed.
pub fn read(path: &Path, measure: Option<Mode>) -> Result<Input> {
    let contents = || {
        let bytes = if path == "-" { bounded(io::stdin()) } else { bounded(open(path)?) }?;
        let bytes = if bytes.starts_with(&GZIP_MAGIC) { unpack(&bytes)? } else { bytes };
        if pprof::is_pprof(&bytes) {
            return pprof::read_measure(&bytes, measure);
        }
        let mut profile = folded::read(&String::from_utf8_lossy(&bytes))?;
        if let Some(measure) = measure {
            ensure!(
                !profile.mode.has_waits(),
                "it has waiting time; leave out --memory and --allocated"
            );
            (profile.mode, profile.heap.bytes_per_sample) = (measure, BYTES_PER_SAMPLE);
        }
        Ok(Input { profile, note: None })
    };
    let shown = printable_path(path);
    let input = contents().context(shown.clone())?;
    Ok(Input { note: input.note.map(|note| format!("{shown} {note}")), ..input })
}

/// The contents of a file that can only be gzipped.
pub fn unpack_file(file: File) -> Result<Vec<u8>> {
    unpack(&bounded(file)?)
}

fn unpack(bytes: &[u8]) -> Result<Vec<u8>> {
    bounded(MultiGzDecoder::new(bytes)).map_err(|error| match error.downcast::<io::Error>() {
        Ok(cause) => anyhow!("it is cut off or corrupt ({cause}); copy or record it again"),
        Err(other) => other,
    })
}

fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(|error| anyhow!("{}; check the path", cause(&error)))?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a directory; give files, or read a store with --store");
    ensure!(metadata.len() <= MAX_BYTES, too_large());
    Ok(file)
}

fn bounded(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, too_large());
    Ok(bytes)
}

fn too_large() -> String {
    format!("it holds more than the limit of {} MiB; split it", MAX_BYTES >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::golden;

    fn samples_in(contents: &[u8]) -> Result<u64> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, contents)?;
        Ok(read(file.path(), None)?.profile.samples())
    }

    #[test]
    fn the_contents_decide_the_format_and_a_cut_off_archive_is_refused() {
        let (profile, mut text) = (golden::profile("shop"), Vec::new());
        folded::write(&profile, &mut text).unwrap();
        for plain in [text, pprof::encode(&profile, profile.entries(), pprof::Consumer::Any)] {
            let packed = pprof::compress(&plain).unwrap();
            assert_eq!([samples_in(&plain).unwrap(), samples_in(&packed).unwrap()], [100, 100]);
            for length in GZIP_MAGIC.len()..packed.len() {
                let error = format!("{:#}", samples_in(&packed[..length]).unwrap_err());
                assert!(error.contains("cut off or corrupt"), "{length}: {error}");
            }
        }
    }
}
