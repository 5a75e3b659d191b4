//! Where threads and tasks wait, and who keeps them from the GIL. Each table has its largest row first.

use serde::Serialize;

use super::names::Names;
use super::tables::ranked;
use crate::profile::{Entry, Frame, Profile, Role, State, label};
use crate::text::file_name;

/// Every wait ends in one of these libraries, so they say little about which wait it is.
const RUNTIME_FILES: [&str; 9] = [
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
const RUNTIME_FUNCTIONS: [&str; 12] = [
    "std::",
    "<std::",
    "core::",
    "<core::",
    "alloc::",
    "<alloc::",
    "__gthread_",
    "parking_lot",
    "runtime.",
    "runtime/",
    "syscall.",
    "internal/",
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

pub fn by_function<'a>(profile: &'a Profile, names: &Names<'_>) -> Vec<WaitPlace<'a>> {
    let waits = profile.entries().filter(|entry| entry.state != State::Running).map(|entry| {
        let (function, callee) = place(profile, entry);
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
    entry: Entry<'_>,
) -> (Option<&'a Frame>, Option<&'a Frame>) {
    let frames = entry.stack.frames.iter().rev().map(|&id| profile.frame(id));
    let user = Vec::from_iter(frames.filter(|it| it.is_code() && it.role != Role::Kernel));
    let managed = Vec::from_iter(user.iter().copied().filter(|it| it.language.is_some()));
    if let Some(&innermost) = managed.first() {
        // A library's own task is best known by its outermost coroutine.
        let otherwise = if entry.state == State::TASK { managed.len() - 1 } else { 0 };
        let own = managed.iter().position(|frame| !is_library(frame)).unwrap_or(otherwise);
        return (Some(managed[own]), (own > 0).then_some(innermost));
    }
    let own = user.iter().position(|frame| !is_library(frame)).unwrap_or(0);
    (user.get(own).copied(), own.checked_sub(1).map(|callee| user[callee]))
}

fn is_library(frame: &Frame) -> bool {
    let file = frame.file.as_deref().unwrap_or_default();
    match frame.language {
        Some(language) => language.is_library(&frame.name, file),
        None => {
            RUNTIME_FILES.iter().any(|prefix| file_name(file).starts_with(prefix))
                || RUNTIME_FUNCTIONS.iter().any(|prefix| frame.name.starts_with(prefix))
        }
    }
}
