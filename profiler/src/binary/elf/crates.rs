//! The crates from Cargo's registry that a Rust binary has, whether or not it has DWARF.
//!
//! Each place that can panic has its source file among the constants, such as
//! `…/registry/src/INDEX/serde_json-1.0.1/src/de.rs`.

use foldhash::HashSet;
use memchr::memmem;

use super::file::Elf;

const REGISTRY: &[u8] = b"/registry/src/";
const PIECE_BYTES: u64 = 1 << 20;
/// Holds the index's folder and the crate's.
const PATH_BYTES: usize = 200;
const MAX_CONSTANT_BYTES: u64 = 64 << 20;
const MAX_CRATES: usize = 2048;

impl Elf {
    /// The names as symbols spell them. A crate that never panics is missed.
    pub fn registry_crates(&self) -> HashSet<String> {
        let mut crates = HashSet::default();
        let is_rust = |comment: Vec<u8>| memmem::find(&comment, b"rustc").is_some();
        let constants = self.layout.section(".rodata");
        let Some(constants) =
            constants.filter(|_| self.small_section(".comment").is_none_or(is_rust))
        else {
            return crates;
        };
        for within in (0..constants.size.min(MAX_CONSTANT_BYTES)).step_by(PIECE_BYTES as usize) {
            let length = (PIECE_BYTES + PATH_BYTES as u64).min(constants.size - within);
            let Ok(piece) = self.source.read(constants.offset.0.saturating_add(within), length)
            else {
                break;
            };
            let paths = memmem::find_iter(&piece, REGISTRY).map(|at| &piece[at + REGISTRY.len()..]);
            for name in paths.filter_map(crate_in) {
                if crates.len() < MAX_CRATES {
                    crates.insert(name);
                }
            }
        }
        crates
    }
}

/// `path` starts with the index's folder.
fn crate_in(path: &[u8]) -> Option<String> {
    let folder = path[..path.len().min(PATH_BYTES)].split(|&byte| byte == b'/').nth(1)?;
    let (name_and_major, _) = str::from_utf8(folder).ok()?.split_once('.')?;
    Some(name_and_major.rsplit_once('-')?.0.replace('-', "_"))
}

#[cfg(test)]
mod tests {
    use super::crate_in;

    #[test]
    fn a_crate_is_named_after_its_folder() {
        assert_eq!(crate_in(b"index-1f/regex-syntax-0.8.5/src/a.rs").unwrap(), "regex_syntax");
        assert_eq!(crate_in(b"index-1f/sha-1-0.9.0-rc.1/src/a.rs").unwrap(), "sha_1");
        assert_eq!(crate_in(b"index-1f/regex-syn"), None);
    }
}
