//! The executable mappings of one address space.
//!
//! Every fork, rename and mapping makes a new snapshot of a process, and a JIT compiler can have
//! tens of thousands of mappings. So a copy shares all but its changes with the original.

use std::ops::Range;
use std::sync::Arc;

use imbl::OrdMap;

use super::file::MappedFile;

#[derive(Clone)]
pub struct FileMapping {
    pub file: Arc<MappedFile>,
    /// An address minus this is an offset in the file.
    pub bias: u64,
}

impl PartialEq for FileMapping {
    fn eq(&self, other: &Self) -> bool {
        (self.file.id, self.bias) == (other.file.id, other.bias)
    }
}

#[derive(Clone, PartialEq)]
pub enum Mapping {
    File(FileMapping),
    /// Generated code, with the file that was there before, of which the code may yet turn out to be a copy.
    Generated(Option<FileMapping>),
    /// Memory that has replaced this file, but was empty or unreadable when we looked.
    Undecided(FileMapping),
}

#[derive(Clone, Default)]
pub struct Mappings {
    /// Apart from the rest, as they are few and often listed.
    files: Ranges,
    generated: Ranges,
    /// Stays set once they are decided.
    pub has_had_undecided: bool,
}

impl Mappings {
    pub fn at(&self, address: u64) -> Option<(Range<u64>, &Mapping)> {
        self.files.at(address).or_else(|| self.generated.at(address))
    }

    pub fn has(&self, range: &Range<u64>, mapping: &Mapping) -> bool {
        self.at(range.start).is_some_and(|(held, other)| held.end >= range.end && other == mapping)
    }

    pub fn len(&self) -> usize {
        self.files.0.len() + self.generated.0.len()
    }

    pub fn has_generated(&self) -> bool {
        !self.generated.0.is_empty()
    }

    /// Whether `range` follows right after generated code, and takes the place of no file.
    pub fn is_growth_of_generated(&self, range: &Range<u64>) -> bool {
        self.generated.at(range.start.wrapping_sub(1)).is_some()
            && self.within(range).all(|(_, mapping)| *mapping == Mapping::Generated(None))
    }

    /// None leaves the range unknown.
    pub fn set(&mut self, range: Range<u64>, mapping: Option<Mapping>) {
        self.files.remove(&range);
        self.generated.remove(&range);
        self.has_had_undecided |= matches!(mapping, Some(Mapping::Undecided(_)));
        match mapping {
            Some(mapping @ Mapping::File(_)) => self.files.insert(range, mapping),
            Some(mapping) => self.generated.insert(range, mapping),
            None => {}
        }
    }

    /// The mappings that overlap `range`, cut to that range.
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, &Mapping)> {
        let all = self.files.overlapping(range).chain(self.generated.overlapping(range));
        all.map(|(held, mapping)| (held.start.max(range.start)..held.end.min(range.end), mapping))
    }

    /// The mappings of files, in order of address.
    pub fn files(&self) -> impl Iterator<Item = (Range<u64>, &FileMapping)> {
        self.files.0.iter().filter_map(|(&start, (end, mapping))| match mapping {
            Mapping::File(file) => Some((start..*end, file)),
            Mapping::Generated(_) | Mapping::Undecided(_) => None,
        })
    }

    /// The address after the last one.
    pub fn end(&self) -> u64 {
        let end = |ranges: &Ranges| ranges.0.get_max().map_or(0, |(_, (end, _))| *end);
        end(&self.files).max(end(&self.generated))
    }

    /// Keeps only those that `other` has too.
    pub fn intersect(&mut self, other: &Self) {
        for (range, mapping) in self.clone().within(&(0..u64::MAX)) {
            if !other.has(&range, mapping) {
                self.set(range, None);
            }
        }
    }
}

/// Ranges that do not overlap, by their start, with their end.
#[derive(Clone, Default)]
struct Ranges(OrdMap<u64, (u64, Mapping)>);

impl Ranges {
    fn at(&self, address: u64) -> Option<(Range<u64>, &Mapping)> {
        let (&start, (end, mapping)) = self.0.get_prev(&address)?;
        (address < *end).then_some((start..*end, mapping))
    }

    fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, &Mapping)> {
        let first = self.at(range.start).map_or(range.start, |(held, _)| held.start);
        self.0.range(first..range.end).map(|(&start, (end, mapping))| (start..*end, mapping))
    }

    fn remove(&mut self, range: &Range<u64>) {
        let overlapping = Vec::from_iter(self.overlapping(range).map(|(held, _)| held.start));
        for start in overlapping {
            let Some((end, mapping)) = self.0.remove(&start) else { continue };
            if start < range.start {
                self.0.insert(start, (range.start, mapping.clone()));
            }
            if end > range.end {
                self.0.insert(range.end, (end, mapping));
            }
        }
    }

    /// Into a free range. It merges with neighbours that are the same.
    fn insert(&mut self, mut range: Range<u64>, mapping: Mapping) {
        for beside in [range.start.wrapping_sub(1), range.end] {
            if let Some((held, _)) = self.at(beside).filter(|(_, other)| **other == mapping) {
                self.0.remove(&held.start);
                range = range.start.min(held.start)..range.end.max(held.end);
            }
        }
        self.0.insert(range.start, (range.end, mapping));
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::process::Unusable;

    #[test]
    fn agrees_with_a_plain_array_and_leaves_copies_alone() {
        let file = Arc::new(MappedFile::new(
            Path::new("a"),
            None,
            Err(Unusable::Unreadable),
            crate::binary::RuntimeHooks::NONE,
        ));
        let of_file = |bias| Some(Mapping::File(FileMapping { file: file.clone(), bias }));
        let kinds = [None, Some(Mapping::Generated(None)), of_file(0), of_file(1)];
        let mut random = fastrand::Rng::with_seed(1);
        let mut history = vec![(Mappings::default(), [0; 200])];
        for _ in 0..2000 {
            let (mut mappings, mut plain) = history.last().unwrap().clone();
            let (start, kind) = (random.usize(..190), random.usize(..kinds.len()));
            let end = start + random.usize(1..10);
            mappings.set(start as u64..end as u64, kinds[kind].clone());
            plain[start..end].fill(kind);
            history.push((mappings, plain));
        }
        for (mappings, plain) in history {
            let mut start = 0;
            for run in plain.chunk_by(|one, other| one == other) {
                let range = start..start + run.len() as u64;
                let expected = kinds[run[0]].as_ref().map(|mapping| (range.clone(), mapping));
                assert!(range.clone().all(|address| mappings.at(address) == expected));
                start = range.end;
            }
        }
    }
}
