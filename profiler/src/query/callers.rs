//! Who calls a function.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::own::OwnRule;
use super::tables::ranked;
use super::waits;
use crate::profile::{Frame, Profile, Role, State};

pub struct Callers<K> {
    /// The samples that have the function.
    pub total: u64,
    /// The callers, largest first. A sample counts once for each, so with recursion they add up to
    /// more.
    pub rows: Vec<(K, u64)>,
}

/// `path` is a function, then its caller, and so on. A marker counts as a caller, so a missing one is
/// never passed over. The caller of a wait's reason is the program's own function that waits.
pub fn of<K: Ord + Clone>(
    profile: &Profile,
    rule: &OwnRule,
    path: &[K],
    key: impl Fn(&Frame) -> K,
) -> Callers<K> {
    let keys = HashMap::from_iter(profile.frames().map(|it| (std::ptr::from_ref(it), key(it))));
    let key = |frame: &Frame| &keys[&std::ptr::from_ref(frame)];
    let own_code = rule.apply(profile);
    let (mut total, mut found) = (0, Vec::new());
    for entry in profile.entries() {
        let frames = entry.stack.frames.iter().rev().map(|&id| profile.frame(id));
        let mut stack =
            Vec::from_iter(frames.filter(|it| !matches!(it.role, Role::Hidden | Role::Process)));
        if matches!(entry.state, State::Waiting(_))
            && stack.first().map(|it| key(it)) == path.first()
        {
            let own = waits::place(profile, &own_code, entry).0;
            stack.drain(1..stack.iter().position(|&it| Some(it) == own).unwrap_or(1));
        }
        let has_path =
            |&depth: &usize| stack[depth..].iter().take(path.len()).map(|it| key(it)).eq(path);
        let calls = Vec::from_iter((0..stack.len()).filter(has_path));
        total += if calls.is_empty() { 0 } else { entry.samples };
        let callers = calls.iter().filter_map(|depth| Some(key(stack.get(depth + path.len())?)));
        found
            .extend(BTreeSet::from_iter(callers).into_iter().map(|it| (it.clone(), entry.samples)));
    }
    Callers { total, rows: ranked(found) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::folded;

    #[test]
    fn recursion_markers_and_waits() {
        let stacks =
            "app;main;f;f;f 3\napp;[truncated];f 2\napp;main;g;futex_[k];[waiting: lock] 7";
        let profile = folded::read(stacks).unwrap();
        let callers = |path: &[&str]| {
            let path = Vec::from_iter(path.iter().map(|it| it.to_string()));
            let Callers { total, rows } =
                of(&profile, &OwnRule::default(), &path, |frame| frame.name.to_string());
            format!("{total} {rows:?}")
        };
        assert_eq!(callers(&["f"]), r#"5 [("f", 3), ("main", 3), ("[truncated]", 2)]"#);
        assert_eq!(callers(&["[waiting: lock]"]), r#"7 [("g", 7)]"#);
        assert_eq!(callers(&["[waiting: lock]", "g"]), r#"7 [("main", 7)]"#);
        assert_eq!(callers(&["main"]), "10 []");
    }
}
