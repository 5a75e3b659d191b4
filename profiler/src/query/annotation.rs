//! One function's samples, by line and by instruction.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::address::ElfAddress;
use crate::profile::{Frame, Profile, SourceLine};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlaceSamples {
    /// Samples that were taken there.
    pub own: u64,
    /// Samples that were taken there, or in what was called or inlined there.
    pub total: u64,
}

pub struct InstructionSamples<'a> {
    pub samples: u64,
    /// The function's line, which for an instruction of an inlined callee is that of the call.
    pub line: Option<&'a SourceLine>,
}

#[derive(Default)]
pub struct Annotation<'a> {
    pub function: PlaceSamples,
    /// The sampled lines of each source file.
    pub files: BTreeMap<&'a str, BTreeMap<u32, PlaceSamples>>,
    pub without_line: PlaceSamples,
    /// The sampled instructions, with those of inlined callees.
    pub instructions: BTreeMap<ElfAddress, InstructionSamples<'a>>,
    /// Samples in the function's instructions that do not say in which.
    pub without_address: u64,
}

impl<'a> Annotation<'a> {
    /// `frames` are those of the function. A recursive sample counts once for each line that it has.
    pub fn of(profile: &'a Profile, frames: &[&Frame]) -> Self {
        let frames = HashSet::from_iter(frames.iter().copied());
        let is_chosen = profile.by_frame(|frame| frames.contains(frame));
        let (mut found, mut seen) = (Self::default(), HashSet::default());
        for entry in profile.entries() {
            let code = entry.stack.frames.iter().rev().filter(|&&id| profile.frame(id).is_code());
            let count = |place: &mut PlaceSamples, depth| {
                place.own += if depth == 0 { entry.samples } else { 0 };
                place.total += entry.samples;
            };
            seen.clear();
            for (depth, &id) in code.clone().enumerate().filter(|it| is_chosen[*it.1]) {
                let line = profile.frame(id).line.as_ref();
                if seen.is_empty() {
                    count(&mut found.function, depth);
                }
                if seen.insert(line) {
                    count(found.place(line), depth);
                }
            }
            let inlined = code.clone().take_while(|&&id| profile.frame(id).is_inlined).count();
            let chosen = code.clone().take(inlined + 1).find(|&&id| is_chosen[id]);
            let Some(&chosen) = chosen else { continue };
            let Some(address) = code.clone().nth(inlined).and_then(|&id| profile.frame(id).address)
            else {
                found.without_address += entry.samples;
                continue;
            };
            let new = InstructionSamples { samples: 0, line: profile.frame(chosen).line.as_ref() };
            found.instructions.entry(address).or_insert(new).samples += entry.samples;
        }
        found
    }

    fn place(&mut self, line: Option<&'a SourceLine>) -> &mut PlaceSamples {
        match line {
            Some(line) => self.files.entry(&line.file).or_default().entry(line.number).or_default(),
            None => &mut self.without_line,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Labels, Role, SampleKey, Stack, State, Verdict};

    #[test]
    fn recursion_counts_once_and_inlined_code_is_the_callers_instruction() {
        let at = |name: &str, number| Frame {
            line: Some(SourceLine { file: "a.c".into(), number }),
            ..Frame::new(Role::Native, name)
        };
        let sampled =
            |number, address| Frame { address: Some(ElfAddress(address)), ..at("f", number) };
        let mut profile = Profile::default();
        for (frames, samples) in [
            (vec![at("f", 5), at("f", 5), sampled(3, 16)], 10),
            (vec![sampled(4, 32), Frame { is_inlined: true, ..at("g", 1) }], 4),
            (vec![at("f", 5), at("h", 9)], 2),
            (vec![at("h", 9)], 100),
        ] {
            let frames = Vec::from_iter(frames.into_iter().map(|frame| profile.intern(frame)));
            let stack = profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &frames });
            let labels = profile.intern_labels(&Labels::new());
            profile.add(SampleKey { stack, labels, pid: None, state: State::Running }, samples);
        }
        let frames = Vec::from_iter(profile.frames().filter(|frame| &*frame.name == "f"));
        let found = Annotation::of(&profile, &frames);
        assert_eq!(found.function, PlaceSamples { own: 10, total: 16 });
        let lines =
            Vec::from_iter(found.files["a.c"].iter().map(|(&at, it)| (at, it.own, it.total)));
        assert_eq!(lines, [(3, 10, 10), (4, 0, 4), (5, 0, 12)]);
        let instructions =
            Vec::from_iter(found.instructions.iter().map(|(at, it)| (at.0, it.samples)));
        assert_eq!((instructions, found.without_address), (vec![(16, 10), (32, 4)], 0));
    }
}
