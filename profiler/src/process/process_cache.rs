//! A value for each process, which is kept for as long as a sample can still refer to the process.

use std::sync::Weak;

use foldhash::HashMap;

use super::identity::ProcessKey;
use super::snapshot::Snapshot;

/// A value must not hold its process's [`Snapshot`], or the process never ends here.
pub struct ProcessCache<T>(HashMap<ProcessKey, (Weak<ProcessKey>, T)>);

impl<T> Default for ProcessCache<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> ProcessCache<T> {
    pub fn get(&self, process: &Snapshot) -> Option<&T> {
        self.0.get(&process.key()).map(|(_, value)| value)
    }

    pub fn get_or_insert_with(&mut self, process: &Snapshot, new: impl FnOnce() -> T) -> &mut T {
        let entry = self.0.entry(process.key());
        &mut entry.or_insert_with(|| (process.identity.downgrade(), new())).1
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().map(|(_, value)| value)
    }

    /// Returns the values of the processes that have no snapshot left.
    pub fn remove_ended(&mut self) -> Vec<T> {
        let ended = self.0.extract_if(|_, (identity, _)| identity.strong_count() == 0);
        ended.map(|(_, (_, value))| value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::RuntimeHooks;
    use crate::process::Processes;
    use crate::sampler::{Change, ChangeKind};
    use crate::sys::clock::Time;

    #[test]
    fn a_value_outlasts_a_rename_but_neither_an_exec_nor_a_fork_inherits_it() {
        let (pid, child, name) = (1 << 30, 1 << 29, || b"name".to_vec());
        let mut processes = Processes::new(RuntimeHooks::NONE);
        let changes = [
            (pid, ChangeKind::Executed { name: name() }),
            (pid, ChangeKind::Renamed { name: name() }),
            (child, ChangeKind::Forked { parent: pid }),
            (pid, ChangeKind::Executed { name: name() }),
        ];
        let (mut cache, mut values) = (ProcessCache::default(), Vec::new());
        for (time, (pid, kind)) in (1..).zip(changes) {
            processes.apply(Change { time: Time(time), pid, tid: pid, kind }, |_| true);
            values.push(*cache.get_or_insert_with(processes.now(pid).unwrap(), || time));
        }
        assert_eq!(values, [1, 1, 3, 4]);
        assert!(cache.remove_ended().is_empty(), "a late sample may need the first program");
        processes.forget_before(Time(4));
        assert_eq!(cache.remove_ended(), [1]);
    }
}
