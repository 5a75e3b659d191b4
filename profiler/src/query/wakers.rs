//! Names the function of each thread that has ended a wait, as the place of a wait is named.

use std::sync::Arc;

use foldhash::HashMap;

use super::names::Names;
use super::own::{OwnCode, OwnRule};
use super::waits::place;
use crate::profile::{Entry, Frame, Marker, Profile, Role, label};

/// Turns each [`label::WAKER_STACK`] of a recording into [`label::ENDED_BY_FUNCTION`], and drops the
/// wakers' own entries, which have no samples.
pub fn name_functions(profile: &mut Profile, rule: &OwnRule, full_names: bool) {
    if profile.entries().all(|entry| entry.samples > 0) {
        return;
    }
    let (own, names) = (rule.apply(profile), Names::of(&[profile], full_names));
    let mut functions = HashMap::<String, Option<Arc<str>>>::default();
    for entry in profile.entries().filter(|entry| entry.samples == 0) {
        let Some(stack) = entry.labels.value(label::WAKER_STACK) else { continue };
        let function = proved_function(profile, &own, entry).map(|it| names.function(it).into());
        // Generated code at one address can have had several names.
        let known = functions.entry(stack.into()).or_insert_with(|| function.clone());
        known.take_if(|known| Some(&*known) != function.as_ref());
    }
    profile.relabel(|labels| {
        let function = labels.value(label::WAKER_STACK).and_then(|it| functions.get(it)?.clone());
        let mut labels = labels.only(|key| key != label::WAKER_STACK);
        labels.extend(function.map(|function| (label::ENDED_BY_FUNCTION, function)));
        labels
    });
    profile.drop_empty_entries();
}

/// A stack that lacks frames only proves an own function that is nearer to the leaf than any gap.
fn proved_function<'a>(
    profile: &'a Profile,
    own: &OwnCode<'_>,
    entry: Entry<'_>,
) -> Option<&'a Frame> {
    let function = place(profile, own, entry).0.filter(|function| function.unnamed.is_none())?;
    // The thread is in a compiled function, whichever calls were inlined into it.
    let is_gap = |frame: &Frame| {
        frame.role == Role::Marker && *frame.name != *Marker::InlinedCallsMissing.text()
    };
    let mut inner = entry.stack.frames.iter().rev().take_while(|&&id| !is_gap(profile.frame(id)));
    let is_proved = entry.stack.verdict.is_whole()
        || (function.role != Role::Jit
            && inner.any(|&id| own.is_own(id) && profile.frame(id) == function));
    is_proved.then_some(function)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Labels, Reason, SampleKey, Stack, State, Verdict};

    /// The function that a wait gets from a waker with these frames, of which `own_*` are the program's.
    fn ended_by(verdict: Verdict, frames: &str) -> Option<String> {
        let mut profile = Profile::default();
        let frame = |name: &str| match name.starts_with('[') {
            true => Frame::new(Role::Marker, name),
            false => Frame::new(Role::Native, name),
        };
        let labels = profile.intern_labels(&Labels::from_iter([(label::WAKER_STACK, "0".into())]));
        for (frames, samples) in [(frames, 0), ("own_waiter", 5)] {
            let frames = Vec::from_iter(frames.split(';').map(|name| profile.intern(frame(name))));
            let stack = profile.intern_stack(Stack { verdict, frames: &frames });
            let state = State::Waiting(Reason::Lock);
            profile.add(SampleKey { stack, labels, pid: None, state }, samples);
        }
        name_functions(&mut profile, &OwnRule { patterns: vec!["own_".into()] }, false);
        assert_eq!((profile.entry_count(), profile.frame_count(), profile.samples()), (1, 1, 5));
        let labels = profile.entries().next().unwrap().labels;
        assert!(!labels.has(label::WAKER_STACK));
        labels.value(label::ENDED_BY_FUNCTION).map(String::from)
    }

    #[test]
    fn a_function_is_named_only_if_no_gap_can_hide_a_nearer_one() {
        assert_eq!(ended_by(Verdict::Complete, "own_a;own_b;unlock").unwrap(), "own_b");
        assert_eq!(ended_by(Verdict::Truncated, "[truncated];own_b;unlock").unwrap(), "own_b");
        assert_eq!(ended_by(Verdict::Truncated, "[truncated];unlock"), None);
        assert_eq!(ended_by(Verdict::Skipped, "own_a;[caller missing];unlock"), None);
    }
}
