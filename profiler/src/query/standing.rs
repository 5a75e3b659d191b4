//! How likely a wait is to be what the program is slow for, and which waits are idle.
//!
//! The rule reads nothing but the profile, so a stored profile gives the recording's answer.

use std::net::SocketAddr;

use foldhash::HashSet;

use super::own::OwnCode;
use crate::profile::language::waits::{self, AwaitKind, WaitFrames, any_matches, matches};
use crate::profile::{ByFrame, Entry, Frame, FrameId, Profile, Reason, Role, State, label};
use crate::text::file_name;

/// Every wait ends in one of these, and most threads start in one.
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

/// The smaller standing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    Own(Background),
    Library {
        never_ran: bool,
    },
    /// A pool, an event loop or housekeeping, with nothing to do.
    Idle,
}

/// The signs that own code may only be waiting for work, the strongest first. None is proof, as a
/// stuck thread can have them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Background {
    is_in_main: bool,
    never_ran: bool,
    /// The wait is in the function that its thread was started with, and is not for I/O.
    is_outermost: bool,
    /// The reason is one for which pools and event loops wait.
    is_common_reason: bool,
}

/// The rule's answers for one profile.
pub struct Standings<'a> {
    profile: &'a Profile,
    facts: ByFrame<Facts>,
    /// The processes whose own code can be told from their libraries, by name.
    understood: HashSet<&'a str>,
}

/// What the tables say about one frame. Only the frames of waits are looked up.
#[derive(Default)]
struct Facts {
    /// Also true where the profile does not say, as for a native frame of folded stacks.
    may_be_own: bool,
    is_starter: bool,
    is_wrapper: bool,
    is_main: bool,
    is_join: bool,
    is_event_loop: bool,
    is_runtime_thread: bool,
    is_request: bool,
    awaited: Option<AwaitKind>,
    /// The patterns of [`WaitFrames::idle`] that start with this frame.
    idle_calls: Vec<&'static str>,
}

impl<'a> Standings<'a> {
    pub fn of(profile: &'a Profile, own: &OwnCode<'_>) -> Self {
        let mut facts = profile.by_frame(|_| Facts::default());
        let (mut is_known, mut understood) = (profile.by_frame(|_| false), HashSet::default());
        // Native code of unknown origin beside managed code is most likely the runtime's.
        let has_managed = profile.frames().any(|frame| frame.language.is_some());
        let may_be_own = |id| if has_managed { own.is_own(id) } else { !own.is_library(id) };
        for entry in profile.entries().filter(|entry| matches!(entry.state, State::Waiting(_))) {
            let mut is_understood = false;
            for &id in entry.stack.frames {
                let frame = profile.frame(id);
                if is_user_code(frame) && !std::mem::replace(&mut is_known[id], true) {
                    facts[id] = Facts { may_be_own: may_be_own(id), ..Facts::of(frame) };
                }
                is_understood |= facts[id].may_be_own || frame.language.is_some();
            }
            understood.extend(is_understood.then(|| profile.process_name(entry.stack)));
        }
        Self { profile, facts, understood }
    }

    pub fn is_idle(&self, entry: Entry<'_>) -> bool {
        self.of_wait(entry) == Some(Standing::Idle)
    }

    /// None unless the entry is a wait.
    pub fn of_wait(&self, entry: Entry<'_>) -> Option<Standing> {
        let State::Waiting(reason) = entry.state else { return None };
        let user = entry.stack.frames.iter().copied();
        let (managed, native): (Vec<_>, Vec<_>) = user
            .filter(|&id| is_user_code(self.profile.frame(id)))
            .partition(|&id| self.profile.frame(id).language.is_some());
        let awaited = managed.last().and_then(|&id| self.facts[id].awaited);
        let is_for_work = matches!(
            reason,
            Reason::Condition | Reason::Channel | Reason::Sleep | Reason::Poll | Reason::Await
        ) || (reason == Reason::Other
            && self.profile.task_root(entry.stack).is_some());
        // A task stands as a thread would in its place.
        let reason = match awaited.filter(|_| reason == Reason::Await) {
            Some(AwaitKind::Lock) => Reason::Lock,
            Some(AwaitKind::Result) => Reason::Network,
            Some(AwaitKind::Condition) => Reason::Condition,
            None => reason,
        };
        let is_held_up =
            matches!(reason, Reason::Lock | Reason::Gil | Reason::Disk | Reason::Stopped);
        let may_be_idle = !is_held_up && reason != Reason::Cpu;
        // A thread whose server does not answer never runs either.
        let awaits_server = awaits_server(entry);
        let never_ran = !is_held_up && !awaits_server && entry.labels.has(label::NEVER_RAN);
        let any = |is_it: fn(&Facts) -> bool| {
            managed.iter().chain(&native).any(|&id| is_it(&self.facts[id]))
        };
        if may_be_idle && (self.has_idle_call(&managed) || self.has_idle_call(&native)) {
            return Some(Standing::Idle);
        }
        if !any(|it| it.may_be_own) {
            let is_at_work = awaits_server || any(|it| it.is_request);
            // A stack that is not whole may have lost its own frames.
            let is_library = entry.stack.verdict.is_whole()
                && (self.understood.contains(self.profile.process_name(entry.stack))
                    || any(|it| it.is_runtime_thread));
            return Some(match is_for_work && is_library && !is_at_work {
                true => Standing::Idle,
                false => Standing::Library { never_ran },
            });
        }
        let has_managed_own = managed.iter().any(|&id| self.facts[id].may_be_own);
        let calls = if has_managed_own { &managed } else { &native };
        let calls = || calls.iter().map(|&id| &self.facts[id]);
        let is_handler =
            calls().skip_while(|it| it.may_be_own || it.is_starter).any(|it| it.may_be_own);
        if is_held_up || (is_handler && may_be_idle) {
            return Some(Standing::Own(Background::default()));
        }
        let own = || calls().filter(|it| it.may_be_own);
        let is_in_main = own().all(|it| it.is_main);
        if is_in_main && may_be_idle && any(|it| it.is_join) {
            return Some(Standing::Idle);
        }
        let is_event_loop = reason == Reason::Poll && any(|it| it.is_event_loop);
        let is_io =
            matches!(reason, Reason::Network | Reason::Pipe | Reason::Poll) && !is_event_loop;
        let is_outermost = may_be_idle && !is_io && own().filter(|it| !it.is_wrapper).count() <= 1;
        let is_common_reason = is_outermost
            || is_event_loop
            || matches!(reason, Reason::Condition | Reason::Channel | Reason::Cpu);
        Some(Standing::Own(Background { is_in_main, never_ran, is_outermost, is_common_reason }))
    }

    /// `frames` are from the root. A function without a name may stand between a caller and its callee.
    fn has_idle_call(&self, frames: &[FrameId]) -> bool {
        frames.iter().enumerate().any(|(depth, &id)| {
            self.facts[id].idle_calls.iter().any(|call| {
                let callees = frames[depth + 1..].iter().map(|&id| self.profile.frame(id));
                let mut callees = callees.filter(|frame| frame.unnamed.is_none());
                call.split(';').skip(1).all(|pattern| match callees.next() {
                    Some(callee) => matches(pattern, &callee.title()),
                    None => pattern.is_empty(),
                })
            })
        })
    }
}

impl Facts {
    fn of(frame: &Frame) -> Self {
        let (table, title) = (table_of(frame), frame.title());
        let starts_here =
            |call: &&str| call.split(';').next().is_some_and(|it| matches(it, &title));
        Self {
            may_be_own: false,
            is_starter: is_starter(frame),
            is_wrapper: any_matches(table.wrappers, &title),
            is_main: any_matches(table.mains, &title),
            is_join: any_matches(table.joins, &title),
            is_event_loop: any_matches(waits::EVENT_LOOPS, &title),
            is_runtime_thread: any_matches(waits::RUNTIME_THREADS, &title),
            is_request: is_request(frame),
            awaited: table.awaits.iter().find(|it| matches(it.0, &title)).map(|it| it.1),
            idle_calls: table.idle.iter().copied().filter(starts_here).collect(),
        }
    }
}

/// Only a connection that the process has made is named by an address and a port.
fn awaits_server(entry: Entry<'_>) -> bool {
    entry.labels.value(label::WAITS_ON).is_some_and(|peer| peer.parse::<SocketAddr>().is_ok())
}

pub(super) fn is_request(frame: &Frame) -> bool {
    any_matches(table_of(frame).requests, &frame.title())
}

fn table_of(frame: &Frame) -> &'static WaitFrames {
    frame.language.map_or(&waits::NATIVE, |language| language.waits)
}

pub(super) fn is_user_code(frame: &Frame) -> bool {
    frame.is_code() && frame.role != Role::Kernel
}

/// Whether the function belongs to what starts a thread or a program.
pub(super) fn is_starter(frame: &Frame) -> bool {
    is_in_c_library(frame) || any_matches(table_of(frame).starters, &frame.title())
}

pub(super) fn is_in_c_library(frame: &Frame) -> bool {
    let file = file_name(frame.file.as_deref().unwrap_or_default());
    C_LIBRARIES.iter().any(|prefix| file.starts_with(prefix))
}
