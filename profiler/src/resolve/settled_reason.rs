//! Lets a stack's frames settle what the system call leaves open: a futex serves a lock, a condition
//! and a sleep alike. Where the frames prove nothing, the reason stays `lock`.

use foldhash::HashMap;

use super::reason::Blocked;
use crate::profile::language::waits::{self, Proof, ReasonRule, WaitFrames};
use crate::profile::{Frame, FrameId, Profile, Reason, Role};
use crate::sys::procfs::MAX_TID;
use crate::sys::system_call::{FutexOperation, FutexWait};
use crate::text::file_name;

/// The glibc that has the thread functions, which is 2.34 or later. Distributions strip it.
const GLIBC: &str = "libc.so.6";

/// Remembers the first rule that each frame matches, so it is dropped with the profile's frames.
#[derive(Default)]
pub struct ReasonRules(HashMap<FrameId, Option<usize>>);

impl ReasonRules {
    /// `frames` are from the process's name to the leaf.
    pub fn settle(&mut self, blocked: Blocked, frames: &[FrameId], profile: &Profile) -> Reason {
        if blocked.futex.is_none()
            && !matches!(blocked.reason, Reason::Poll | Reason::Sleep | Reason::Condition)
        {
            return blocked.reason;
        }
        let role = |id: &FrameId| profile.frame(*id).role;
        let is_user = |id: &FrameId| {
            matches!(role(id), Role::Native | Role::Jit | Role::Managed | Role::Marker)
        };
        let user = Vec::from_iter(frames.iter().rev().copied().filter(is_user));
        let (native, callers) =
            user.split_at(user.iter().take_while(|id| role(id) == Role::Native).count());
        let found = self.first_rule(&waits::NATIVE, native, profile);
        if let Some((rule, _)) = found.filter(|(rule, _)| rule.server.is_some()) {
            return reason_of(rule.proof);
        }
        let Some(futex) = blocked.futex else { return blocked.reason };
        let found = found.map(|(rule, depth)| (rule.proof, depth));
        let leaf = native.first().map(|&id| profile.frame(id));
        let by_arguments = leaf.and_then(|leaf| in_stripped_glibc(leaf, futex));
        let found = match (found, by_arguments) {
            (_, Some(Proof::Lock)) | (Some((Proof::Lock, _)), _) => return Reason::Lock,
            (None, Some(proof)) => Some((proof, 0)),
            (found, _) => found,
        };
        match (self.of_runtime(callers, profile), found) {
            (Some(proof), _) => reason_of(proof),
            (None, Some((Proof::Primitive, depth))) if may_be_lock(&user[depth..], profile) => {
                Reason::Lock
            }
            (None, Some((proof, _))) => reason_of(proof),
            (None, None) => Reason::Lock,
        }
    }

    /// `callers` start above the native frames of the wait.
    fn of_runtime(&mut self, callers: &[FrameId], profile: &Profile) -> Option<Proof> {
        let is_stub = |id: &&FrameId| profile.frame(**id).role == Role::Jit;
        let callers = &callers[callers.iter().take_while(is_stub).count()..];
        let table = profile.frame(*callers.first()?).language?.waits;
        let near = &callers[..callers.len().min(table.reach)];
        let managed = near.iter().take_while(|&&id| profile.frame(id).role == Role::Managed);
        let (managed, rest) = near.split_at(managed.count());
        let proof = self.first_rule(table, managed, profile)?.0.proof;
        // A frame that is missing may be a lock's.
        let lacks_frames = rest.first().is_some_and(|&id| profile.frame(id).role == Role::Marker);
        Some(if lacks_frames && proof == Proof::Condition { Proof::Lock } else { proof })
    }

    /// Also returns the depth of the innermost frame that matches the rule.
    fn first_rule(
        &mut self,
        table: &'static WaitFrames,
        frames: &[FrameId],
        profile: &Profile,
    ) -> Option<(&'static ReasonRule, usize)> {
        let matches = frames.iter().take(table.reach).enumerate().filter_map(|(depth, &id)| {
            let index = self.0.entry(id).or_insert_with(|| {
                let frame = profile.frame(id);
                let title = frame.title();
                table.reasons.iter().position(|rule| rule.holds_for(&title, file_of(frame)))
            });
            Some(((*index)?, depth))
        });
        let (index, depth) = matches.min()?;
        Some((table.reasons.get(index)?, depth))
    }
}

fn reason_of(proof: Proof) -> Reason {
    match proof {
        Proof::Lock => Reason::Lock,
        Proof::Sleep => Reason::Sleep,
        Proof::Condition | Proof::Primitive => Reason::Condition,
    }
}

/// `sem_wait`, `pthread_join` and `pthread_mutex_timedlock` jump to functions that are not exported,
/// and so does a condition wait that takes its mutex again. The futex's arguments tell them apart.
fn in_stripped_glibc(leaf: &Frame, futex: FutexWait) -> Option<Proof> {
    let has_bitset = futex.operation == FutexOperation::WaitBitset;
    match futex.expected {
        _ if leaf.unnamed.is_none() || file_of(leaf) != GLIBC => None,
        // `lll_lock_wait`
        2 if !has_bitset => Some(Proof::Lock),
        // A mutex is never waited for while its word is zero.
        0 if has_bitset => Some(Proof::Primitive),
        // The kernel clears the joined thread's id. A robust mutex has its top bit set.
        3..=MAX_TID if has_bitset && !futex.is_private => Some(Proof::Primitive),
        _ => None,
    }
}

/// Whether the semaphore or condition variable in `frames[0]` may stand for its caller's lock.
fn may_be_lock(frames: &[FrameId], profile: &Profile) -> bool {
    let frames = || frames.iter().map(|&id| profile.frame(id));
    let Some(primitive) = frames().next() else { return true };
    let caller = frames().find(|frame| frame.file != primitive.file).unwrap_or(primitive);
    let is_in = |files: &[&str]| {
        [primitive, caller].iter().any(|it| files.iter().any(|file| file_of(it).starts_with(file)))
    };
    let is_native = |frame: &Frame| frame.role == Role::Native;
    !is_native(caller)
        || is_in(waits::BUILD_LOCKS_FROM_CONDITIONS)
        || (is_in(waits::BUILD_LOCKS_FOR_GENERATED_CODE) && !frames().all(is_native))
}

fn file_of(frame: &Frame) -> &str {
    frame.file.as_deref().map_or("", file_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Marker, Unnamed, language};

    const WAIT: FutexWait = FutexWait {
        address: 0,
        operation: FutexOperation::WaitBitset,
        expected: 4,
        is_private: true,
        has_timeout: false,
    };

    /// A frame is `FILE:NAME`, where `?` is no name and `java` is the language.
    fn settled(stack: &str, blocked: Blocked) -> Reason {
        let mut profile = Profile::default();
        let frames = stack.split(';').map(|text| match text.split_once(':') {
            None => Marker::Unverified.into(),
            Some(("java", name)) => Frame::in_language(language::JAVA, name),
            Some((file, "?")) => {
                Frame::new(Role::Native, "?").in_file(file).unnamed(Unnamed::Stripped)
            }
            Some((file, name)) => Frame::new(Role::Native, name).in_file(file),
        });
        let frames = Vec::from_iter(frames.map(|frame| profile.intern(frame)));
        ReasonRules::default().settle(blocked, &frames, &profile)
    }

    fn of_futex(stack: &str) -> Reason {
        settled(stack, Blocked { reason: Reason::Lock, futex: Some(WAIT) })
    }

    #[test]
    fn a_condition_variable_proves_nothing_where_a_runtime_makes_locks_of_it() {
        let reason = |callers| of_futex(&format!("{callers};libc.so.6:pthread_cond_wait"));
        assert_eq!(reason("app:pop"), Reason::Condition);
        assert_eq!(reason("libjvm.so:?;libjvm.so:?"), Reason::Condition);
        assert_eq!(reason("java:Shop.sell;libjvm.so:?"), Reason::Lock);
        assert_eq!(reason("marker;libjvm.so:?"), Reason::Lock);
        assert_eq!(reason("libruby.so.3.3:?"), Reason::Lock);
        assert_eq!(reason("marker"), Reason::Lock);
    }

    #[test]
    fn parking_is_a_condition_only_if_no_frame_near_it_is_missing() {
        let park = "java:jdk.internal.misc.Unsafe.park;libjvm.so:?;libc.so.6:pthread_cond_wait";
        assert_eq!(of_futex(&format!("java:Shop.sell;{park}")), Reason::Condition);
        assert_eq!(of_futex(&format!("java:Shop.sell;marker;{park}")), Reason::Lock);
    }

    #[test]
    fn a_servers_frames_outrank_the_call_only_in_that_server() {
        let poll = Blocked { reason: Reason::Poll, futex: None };
        assert_eq!(settled("postgres:ProcSleep;libc.so.6:epoll_wait", poll), Reason::Lock);
        assert_eq!(settled("app:ProcSleep;libc.so.6:epoll_wait", poll), Reason::Poll);
        assert_eq!(of_futex("postgres:LWLockAcquire;libc.so.6:sem_wait"), Reason::Lock);
    }
}
