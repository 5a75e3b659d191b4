//! Where threads and tasks wait, and who keeps them from the GIL.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::call_paths::{self, Forks, Part, Weighted};
use super::names::Names;
use super::own::{OwnCode, OwnRule};
use super::standing::{Standing, Standings, is_in_c_library, is_request, is_starter, is_user_code};
use super::tables::ranked;
use crate::profile::language::waits::NATIVE;
use crate::profile::{Entry, Frame, FrameId, Profile, Reason, State, label};
use crate::text::file_name;

/// A wait that takes less of one thread's time is brief, and never leads.
const BRIEF_THREADS: f64 = 0.05;
const MAX_CALLERS: usize = 32;
const FOR_CPU: State = State::Waiting(Reason::Cpu);

/// The waits that have the same reason, in the same place, under the same callers.
#[derive(Serialize)]
pub struct WaitRow<'a> {
    #[serde(flatten)]
    pub place: WaitPlace<'a>,
    /// The callers that tell this row from the function's other rows, the nearest first.
    pub callers: Vec<String>,
    pub samples: u64,
    pub idle: bool,
    #[serde(skip)]
    pub is_brief: bool,
    /// What more than half of the waiting was on.
    pub on: Option<&'a str>,
    pub on_samples: u64,
    pub ended_by: Option<EndedBy<'a>>,
}

#[derive(Clone, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitPlace<'a> {
    pub process: &'a str,
    pub reason: State,
    /// The innermost function of the program's own. None if the stack has no user frames.
    pub function: Option<String>,
    /// What `function` has called, if the wait is not in `function` itself.
    pub callee: Option<String>,
    /// Whether the waiting threads did not run during the recording, or during a window of a store.
    pub never_ran: bool,
    /// Whether the stack has an own function.
    pub own: bool,
    /// Whether tasks wait here, and not threads.
    pub task: bool,
    #[serde(skip)]
    standing: Standing,
}

/// Whoever ended most of a row's waiting on [`WaitRow::on`], or else most of all of it.
#[derive(Serialize)]
pub struct EndedBy<'a> {
    pub process: &'a str,
    pub function: Option<&'a str>,
    pub samples: u64,
}

#[derive(Serialize)]
pub struct GilHolder {
    pub function: String,
    pub samples: u64,
}

/// The row that is most likely to matter is first, and the idle ones are last.
pub fn by_function<'a>(
    profile: &'a Profile,
    names: &Names<'_>,
    rule: &OwnRule,
) -> Vec<WaitRow<'a>> {
    let own = rule.apply(profile);
    let standings = Standings::of(profile, &own);
    let mut callers = Callers::default();
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for entry in profile.entries() {
        let Some(standing) = standings.of_wait(entry) else { continue };
        let found = Located::of(profile, &own, entry);
        let place = WaitPlace {
            process: profile.process_name(entry.stack),
            reason: entry.state,
            function: found.function.map(|frame| names.frame(frame)),
            callee: found.callee.map(|frame| names.function(frame)),
            never_ran: entry.labels.has(label::NEVER_RAN),
            own: entry.stack.frames.iter().any(|&id| own.is_own(id)),
            task: profile.task_root(entry.stack).is_some(),
            standing,
        };
        // A thread is preempted wherever it runs, so its callers say nothing about that wait.
        let above = found.above.iter().filter(|&&id| entry.state != FOR_CPU && !own.is_library(id));
        let is_named = found.function.is_some_and(|frame| frame.unnamed.is_none());
        let above = above.filter(|&&id| !is_named || profile.frame(id).unnamed.is_none());
        let path = callers.path(above.copied(), profile, names);
        by_place.entry(place).or_default().push(Weighted {
            path,
            samples: entry.samples,
            item: entry,
        });
    }
    let is_brief = |samples| {
        samples <= 1 || profile.threads_for(samples).is_some_and(|threads| threads < BRIEF_THREADS)
    };
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for (place, waits) in by_place {
        let key = (place.process, place.function.clone(), place.reason == FOR_CPU);
        let parts = call_paths::divide(waits, is_brief).into_iter();
        by_function.entry(key).or_default().extend(parts.map(|part| (place.clone(), part)));
    }
    let mut rows = Vec::new();
    for parts in by_function.values() {
        let forks = Forks::of(parts.iter().map(|(_, part)| &part.path[..]));
        rows.extend(parts.iter().map(|(place, Part { path, items })| {
            let telling = forks.taken_by(path).into_iter().map(|it| callers.names[it].clone());
            let row = WaitRow::of(place.clone(), telling.collect(), items);
            WaitRow { is_brief: is_brief(row.samples), ..row }
        }));
    }
    rows.sort_by_key(|row| {
        let standing = (!row.is_brief).then_some(row.place.standing);
        (row.idle, row.is_brief, row.is_noise(), standing, Reverse(row.samples))
    });
    rows
}

impl<'a> WaitRow<'a> {
    /// One sample is chance, and every thread that wakes waits briefly for a CPU.
    pub fn is_noise(&self) -> bool {
        self.samples <= 1 || (self.is_brief && self.place.reason == FOR_CPU)
    }

    fn of(place: WaitPlace<'a>, callers: Vec<String>, entries: &[Entry<'a>]) -> Self {
        let samples = entries.iter().map(|entry| entry.samples).sum::<u64>();
        let objects =
            entries.iter().filter_map(|it| Some((it.labels.value(label::WAITS_ON)?, it.samples)));
        let on = ranked(objects).into_iter().next().filter(|&(_, on_it)| on_it > samples / 2);
        let (on, on_samples) = on.unzip();
        let is_on_it = |it: &&Entry<'_>| on.is_none() || it.labels.value(label::WAITS_ON) == on;
        let wakers = entries.iter().filter(is_on_it).filter_map(|entry| {
            let process = entry.labels.value(label::ENDED_BY_PROCESS)?;
            Some(((process, entry.labels.value(label::ENDED_BY_FUNCTION)), entry.samples))
        });
        let ended_by = ranked(wakers).into_iter().next();
        Self {
            idle: place.standing == Standing::Idle,
            is_brief: false,
            place,
            callers,
            samples,
            on,
            on_samples: on_samples.unwrap_or(0),
            ended_by: ended_by.map(|((process, function), samples)| EndedBy {
                process,
                function,
                samples,
            }),
        }
    }
}

/// Numbers the callers by their names, so that the lines of one function are one caller.
#[derive(Default)]
struct Callers {
    names: IndexSet<String, RandomState>,
    of_frames: HashMap<FrameId, usize>,
}

impl Callers {
    /// Each caller is in the path once, so the depth of a recursion divides no row.
    fn path(
        &mut self,
        frames: impl Iterator<Item = FrameId>,
        profile: &Profile,
        names: &Names<'_>,
    ) -> Vec<usize> {
        let mut path = Vec::new();
        for id in frames {
            let number = || self.names.insert_full(names.function(profile.frame(id))).0;
            let caller = *self.of_frames.entry(id).or_insert_with(number);
            if path.len() < MAX_CALLERS && !path.contains(&caller) {
                path.push(caller);
            }
        }
        path
    }
}

/// The innermost managed functions of the threads that held the GIL while another thread wanted it.
pub fn gil_holders(profile: &Profile, names: &Names<'_>) -> Vec<GilHolder> {
    let is_holder = |entry: &Entry<'_>| entry.labels.has(label::GIL_HOLDER);
    let functions = profile.entries().filter(is_holder).filter_map(|entry| {
        let mut frames = entry.stack.frames.iter().rev().map(|&id| profile.frame(id));
        Some((names.frame(frames.find(|frame| frame.language.is_some())?), entry.samples))
    });
    ranked(functions)
        .into_iter()
        .map(|(function, samples)| GilHolder { function, samples })
        .collect()
}

/// Finds [`WaitPlace::function`] and [`WaitPlace::callee`].
pub(super) fn place<'a>(
    profile: &'a Profile,
    own: &OwnCode<'_>,
    entry: Entry<'_>,
) -> (Option<&'a Frame>, Option<&'a Frame>) {
    let Located { function, callee, .. } = Located::of(profile, own, entry);
    (function, callee)
}

/// The frame that a wait is known by.
struct Located<'a> {
    function: Option<&'a Frame>,
    callee: Option<&'a Frame>,
    /// The callers of `function`, the nearest first, without its own recursion.
    above: Vec<FrameId>,
}

impl<'a> Located<'a> {
    /// The frames of a runtime say more than native ones, if there are any.
    fn of(profile: &'a Profile, own: &OwnCode<'_>, entry: Entry<'_>) -> Self {
        let frame = |id: &FrameId| profile.frame(*id);
        let user = entry.stack.frames.iter().rev().copied().filter(|id| is_user_code(frame(id)));
        let (managed, native): (Vec<_>, Vec<_>) = user.partition(|id| frame(id).language.is_some());
        let frames = if managed.is_empty() { &native } else { &managed };
        let innermost = |is_it: &dyn Fn(&FrameId) -> bool| frames.iter().position(is_it);
        // A library's own task is best known by the function that it was started with.
        let of_task = || {
            profile.task_root(entry.stack)?;
            frames.iter().rposition(|id| !is_starter(frame(id))).or(frames.len().checked_sub(2))
        };
        let depth = (frames.iter().take(NATIVE.reach))
            .position(|id| is_servers_reason(frame(id)))
            .or_else(|| innermost(&|&id| own.is_own(id)))
            .or_else(|| innermost(&|&id| !own.is_library(id)))
            .or_else(|| innermost(&|id| is_request(frame(id))))
            .or_else(of_task)
            .or_else(|| innermost(&|id| !is_in_c_library(frame(id))))
            .unwrap_or(0);
        let function = frames.get(depth).map(frame);
        let is_other = |id: &FrameId| function.is_some_and(|it| it.title() != frame(id).title());
        Self {
            function,
            callee: depth.checked_sub(1).map(|depth| frame(&frames[depth])),
            above: frames.iter().skip(depth + 1).copied().filter(is_other).collect(),
        }
    }
}

/// Whether the frame has settled the reason in a server, whose deeper frames serve all its waits.
fn is_servers_reason(frame: &Frame) -> bool {
    let file = frame.file.as_deref().map_or("", file_name);
    NATIVE.reasons.iter().any(|rule| rule.server.is_some() && rule.holds_for(&frame.name, file))
}
