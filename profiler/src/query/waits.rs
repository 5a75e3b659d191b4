//! Where threads and tasks wait, and who keeps them from the GIL. Each table has its largest row first.

use serde::Serialize;

use super::names::Names;
use super::own::{OwnCode, OwnRule};
use super::tables::ranked;
use crate::profile::{Entry, Frame, FrameId, Profile, Role, State, label};
use crate::text::file_name;

/// Every wait ends in one of these, so a stack without own code is known by the frame above them.
const C_LIBRARIES: [&str; 9] = [
    "libc.so",
    "libc-2",
    "libpthread",
    "ld-",
    "libstdc++",
    "libc++",
    "libgcc",
    "libgomp",
    "[vdso]",
];

/// The waits that have the same reason, in the same place.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitPlace<'a> {
    pub process: &'a str,
    pub reason: State,
    /// The innermost function of the program's own. None if the stack has no user frames.
    pub function: Option<String>,
    /// The function that `function` waits in, if that is another one.
    pub callee: Option<String>,
    /// Whether the waiting threads did not run during the recording, or during a window of a store.
    pub never_ran: bool,
    pub samples: u64,
}

#[derive(Serialize)]
pub struct GilHolder {
    pub function: String,
    pub samples: u64,
}

pub fn by_function<'a>(
    profile: &'a Profile,
    names: &Names<'_>,
    rule: &OwnRule,
) -> Vec<WaitPlace<'a>> {
    let own = rule.apply(profile);
    let waits =
        profile.entries().filter(|entry| matches!(entry.state, State::Waiting(_))).map(|entry| {
            let (function, callee) = place(profile, &own, entry);
            let wait = WaitPlace {
                process: profile.process_name(entry.stack),
                reason: entry.state,
                function: function.map(|frame| names.frame(frame)),
                callee: callee.map(|frame| names.function(frame)),
                never_ran: entry.labels.has(label::NEVER_RAN),
                samples: 0,
            };
            (wait, entry.samples)
        });
    ranked(waits).into_iter().map(|(wait, samples)| WaitPlace { samples, ..wait }).collect()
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
/// The frames of a runtime say more than native ones, if there are any.
pub(super) fn place<'a>(
    profile: &'a Profile,
    own: &OwnCode<'_>,
    entry: Entry<'_>,
) -> (Option<&'a Frame>, Option<&'a Frame>) {
    let frame = |id: &FrameId| profile.frame(*id);
    let frames = entry.stack.frames.iter().rev().copied();
    let user =
        Vec::from_iter(frames.filter(|id| frame(id).is_code() && frame(id).role != Role::Kernel));
    let managed = Vec::from_iter(user.iter().copied().filter(|id| frame(id).language.is_some()));
    let innermost_own = |ids: &[FrameId]| {
        let known = ids.iter().position(|&id| own.is_own(id));
        known.or_else(|| ids.iter().position(|&id| !own.is_library(id)))
    };
    if let Some(innermost) = managed.first() {
        // A library's own task is best known by its outermost coroutine.
        let otherwise =
            if profile.task_root(entry.stack).is_some() { managed.len() - 1 } else { 0 };
        let depth = innermost_own(&managed).unwrap_or(otherwise);
        return (Some(frame(&managed[depth])), (depth > 0).then(|| frame(innermost)));
    }
    let is_telling = |id: &FrameId| {
        let file = file_name(frame(id).file.as_deref().unwrap_or_default());
        !C_LIBRARIES.iter().any(|prefix| file.starts_with(prefix))
    };
    let depth = innermost_own(&user).or_else(|| user.iter().position(is_telling)).unwrap_or(0);
    (user.get(depth).map(frame), depth.checked_sub(1).map(|callee| frame(&user[callee])))
}
