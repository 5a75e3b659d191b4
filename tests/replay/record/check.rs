//! Checks a walk against the program's known calls.
//!
//! A walker alone knows neither inlined calls nor native names. So the calls are checked in the
//! stack that `fp-profile` has made of the same stop, and the walk must agree with that stack.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fp_profile_replay::{Frame, RecordedWalker, Thread};
use fp_profile_tests::truth::{KnownCalls, Tally};

/// The samples of stopped threads.
pub struct SampleLog(Vec<Sampled>);

pub struct Sampled {
    time: Duration,
    tid: u32,
    /// The outermost first, without the process's name.
    names: Vec<String>,
    /// The leaf first.
    addresses: Vec<u64>,
}

impl SampleLog {
    pub fn parse(log: &str) -> Self {
        Self(log.lines().filter_map(Sampled::parse).collect())
    }

    pub fn stack_of(&self, thread: &Thread, held: Range<Duration>) -> Option<&Sampled> {
        self.0.iter().find(|sample| sample.tid == thread.tid && held.contains(&sample.time))
    }
}

impl Sampled {
    fn parse(line: &str) -> Option<Self> {
        let [time, _pid, tid, _state, _weight, stack] = Vec::from_iter(line.splitn(6, ' '))[..]
        else {
            return None;
        };
        let address_in = |frame: &str| {
            u64::from_str_radix(frame.strip_prefix("0x")?.trim_end_matches('!'), 16).ok()
        };
        let frames = Vec::from_iter(stack.strip_suffix(";[waiting: stopped]")?.split(';').skip(1));
        let names = frames.iter().filter(|frame| address_in(frame).is_none());
        Some(Self {
            time: Duration::from_nanos(time.parse().unwrap()),
            tid: tid.parse().unwrap(),
            names: names.map(|&name| name.into()).collect(),
            addresses: frames.iter().rev().filter_map(|frame| address_in(frame)).collect(),
        })
    }

    /// None if the stack is not whole, or has no listed function.
    pub fn check(
        &self,
        walk: &[Frame],
        walker: RecordedWalker,
        calls: &KnownCalls,
    ) -> Option<Result<(), String>> {
        let tally = Tally::of_folded(&format!("process;{self} 1"), Some(calls));
        (tally.checked == 1).then_some(())?;
        let agrees = match walker {
            RecordedWalker::Python => self.has_python_frames(walk),
            RecordedWalker::Php => self.has_php_frames(walk),
            RecordedWalker::Ruby => self.has_ruby_frames(walk),
            RecordedWalker::Native => self.has_addresses(walk),
            RecordedWalker::V8 | RecordedWalker::HotSpot => {
                self.has_addresses(walk) && self.has_functions(walk, calls)
            }
        };
        Some(match (tally.wrong(), agrees) {
            (0, true) => Ok(()),
            (0, false) => Err(self.describe_disagreement(walk)),
            _ => Err(tally.wrong_examples()),
        })
    }

    /// Shows only the frames near the leaf.
    fn describe_disagreement(&self, walk: &[Frame]) -> String {
        const SHOWN: usize = 6;
        let names = Vec::from_iter(self.names.iter().rev().take(SHOWN));
        let addresses = Vec::from_iter(self.addresses.iter().take(SHOWN));
        let walk = Vec::from_iter(walk.iter().take(SHOWN).map(|it| (it.address, &it.name)));
        format!("the stack {names:?} at {addresses:x?} is not the walk {walk:x?}")
    }

    /// The agent hides the interpreter's own frames, which have no source file.
    fn has_python_frames(&self, walk: &[Frame]) -> bool {
        let is_source = |file: &str| file.ends_with(".py") || file.starts_with('<');
        let walked = walk.iter().rev().filter(|frame| is_source(&frame.file));
        let shown = self.names.iter().filter_map(|name| name.strip_suffix(')')?.split_once(" ("));
        let shown = shown.filter(|(_, file)| is_source(file));
        walked.map(|frame| &*frame.name).eq(shown.map(|(function, _)| function))
    }

    /// The agent adds classes to the names, names closures and files, and turns a chain of `yield from` round.
    fn has_php_frames(&self, walk: &[Frame]) -> bool {
        let shown =
            self.names.iter().filter_map(|name| Some(name.strip_suffix(')')?.split_once(" (")?.0));
        let shown = shown.filter_map(|function| function.rsplit("::").next());
        let walked = walk.iter().map(|frame| &*frame.name);
        let [shown, walked] = [Vec::from_iter(shown), Vec::from_iter(walked)].map(|mut names| {
            names.iter_mut().filter(|name| name.ends_with('}')).for_each(|name| *name = "");
            names.sort_unstable();
            names
        });
        shown == walked
    }

    /// The agent adds the class to each label, and leaves out a leaf whose evaluation has not begun.
    fn has_ruby_frames(&self, walk: &[Frame]) -> bool {
        let shown = self.names.iter().filter(|name| name.ends_with(".rb)") || name.ends_with(">)"));
        let is_same = |(frame, name): (&Frame, &String)| {
            frame.name.split(" in ").all(|part| name.contains(part))
        };
        walk.len().checked_sub(shown.clone().count()).is_some_and(|left_out| left_out <= 1)
            && walk.iter().rev().zip(shown).all(is_same)
    }

    /// The judge ends a stack at its thread's start, and may restore the caller of a frameless leaf.
    fn has_addresses(&self, walk: &[Frame]) -> bool {
        let walked = Vec::from_iter(walk.iter().map(|frame| frame.address));
        let mut unrestored = self.addresses.clone();
        unrestored.remove(1);
        walked.starts_with(&self.addresses) || walked.starts_with(&unrestored)
    }

    /// The stack has the walk's listed functions in order, with inlined calls between them.
    fn has_functions(&self, walk: &[Frame], calls: &KnownCalls) -> bool {
        // V8's walker may find a stale function for a leaf in a built-in, which the agent ignores.
        let is_in_built_in = self.names.last().is_some_and(|leaf| leaf.starts_with("Builtins_"));
        let named = walk.iter().skip(is_in_built_in.into()).rev().filter(|it| !it.name.is_empty());
        let in_class = |frame: &Frame| format!("{}.{}", frame.file.replace('/', "."), frame.name);
        let named = Vec::from_iter(named.map(in_class));
        let mut walked = named.iter().filter_map(|name| calls.listed_name(name));
        let mut shown = self.names.iter().filter_map(|name| calls.listed_name(name));
        !named.is_empty() && walked.all(|name| shown.any(|it| it == name))
    }
}

impl fmt::Display for Sampled {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.names.join(";"))
    }
}
