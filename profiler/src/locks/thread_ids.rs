//! Translates between a thread's id in its own PID namespace, which locks hold, and ours.

use foldhash::HashMap;

use super::awaited::Holder;
use crate::process::{ProcessTable, Procfs};
use crate::sys::procfs::{self, MappingRecord, Status};

#[derive(Default)]
pub struct ThreadIds {
    /// By pid, each thread's id by its own one.
    by_own: HashMap<u32, HashMap<u32, u32>>,
    own: HashMap<u32, u32>,
    /// By pid, the process's shared mappings.
    shared: HashMap<u32, Option<Vec<MappingRecord>>>,
}

impl ThreadIds {
    pub fn own_tid(&mut self, pid: u32, tid: u32) -> Option<u32> {
        self.threads_of(pid);
        self.own.get(&tid).copied()
    }

    /// None unless the process has that thread. A forked child inherits the locks of its parent's.
    pub fn in_process(&mut self, pid: u32, own_tid: u32) -> Option<Holder> {
        self.threads_of(pid).get(&own_tid).map(|&tid| Holder::thread(pid, tid))
    }

    /// The one thread with that id among the processes that share the memory which `pid` has at
    /// `address`. None if there are several, each in another namespace.
    pub fn among_sharers(&mut self, pid: u32, address: u64, own_tid: u32) -> Option<Holder> {
        let mut mappings = self.shared_mappings(pid)?.iter();
        let Some(object) = mappings.find(|it| it.range.contains(&address)).map(object_of) else {
            return self.in_process(pid, own_tid);
        };
        let mut holders = procfs::processes().filter_map(|other| {
            let shares = self.shared_mappings(other)?.iter().any(|it| object_of(it) == object);
            shares.then(|| self.in_process(other, own_tid))?
        });
        holders.next().filter(|_| holders.next().is_none())
    }

    fn threads_of(&mut self, pid: u32) -> &HashMap<u32, u32> {
        self.by_own.entry(pid).or_insert_with(|| {
            let is_nested = Status::of(pid).is_none_or(|it| it.tids().len() > 1);
            let own_tid = |tid| if is_nested { Status::of(tid)?.tids().pop() } else { Some(tid) };
            let ids = procfs::threads(pid).filter_map(|tid| Some((own_tid(tid)?, tid)));
            let ids = HashMap::from_iter(ids);
            self.own.extend(ids.iter().map(|(&own_tid, &tid)| (tid, own_tid)));
            ids
        })
    }

    fn shared_mappings(&mut self, pid: u32) -> Option<&[MappingRecord]> {
        let read = || {
            let mappings = Procfs.address_space(pid).ok()?.mappings;
            Some(mappings.into_iter().filter(|it| it.is_shared).collect())
        };
        self.shared.entry(pid).or_insert_with(read).as_deref()
    }
}

fn object_of(mapping: &MappingRecord) -> ((u32, u32), u64) {
    (mapping.device, mapping.inode)
}
