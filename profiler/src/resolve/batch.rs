//! The samples of one read of the ring buffer, with all that it takes to resolve them.

use std::sync::Arc;

use foldhash::HashSet;

use crate::binary::Trouble;
use crate::process::{MappedFile, Snapshot};
use crate::profile::Note;
use crate::runtime::TaskSample;
use crate::sampler::{CodeKey, KernelCode, RawSample, SiteBytes};
use crate::stack::Step;
use crate::target::Lookup;

#[derive(Default)]
pub struct Batch {
    /// Each sample with its process as it was at the time.
    pub samples: Vec<(RawSample, Arc<Snapshot>)>,
    pub tasks: Vec<TaskSample>,
    pub heap_stacks: Vec<HeapStack>,
    pub kernel_code: Vec<KernelCode>,
    /// The cgroups that are new since the last batch, each with its id.
    pub new_cgroups: Vec<(u64, Lookup)>,
    /// The code objects that arrived with these samples, and their epoch.
    pub code_objects: Vec<Box<[u8]>>,
    pub epoch: u32,
    /// In an epoch in which code objects expire, those that the open waits still need.
    pub waiting_code: HashSet<CodeKey>,
}

/// A stack of the heap profile that a runtime keeps by itself.
pub struct HeapStack {
    pub process: Arc<Snapshot>,
    /// Innermost first.
    pub steps: Arc<[Step]>,
    pub bytes: SiteBytes,
}

impl Batch {
    /// About how much memory the batch holds.
    pub fn bytes(&self) -> u64 {
        let samples = self.samples.iter().map(|(sample, _)| sample.bytes());
        let tasks = self.tasks.iter().map(|task| size_of_val(task) + task.stack.heap_bytes());
        samples.chain(tasks).chain(self.code_objects.iter().map(|it| it.len())).sum::<usize>()
            as u64
    }

    /// Returns how many there were. The rest stays, as later samples need it and it is not sent again.
    pub fn drop_samples(&mut self) -> u64 {
        let weight = self.weight();
        (self.samples, self.tasks) = Default::default();
        weight
    }

    /// How many periods the samples stand for.
    pub fn weight(&self) -> u64 {
        let tasks = self.tasks.iter().map(|task| u64::from(task.weight));
        self.samples.iter().map(|(sample, _)| sample.weight()).chain(tasks).sum()
    }

    /// Each file that a sampled process has mapped, once.
    pub(super) fn files(&self) -> Vec<&MappedFile> {
        let (mut processes, mut files) = (HashSet::default(), HashSet::default());
        let sampled = self.samples.iter().map(|(_, process)| process);
        let sampled = sampled.chain(self.tasks.iter().map(|task| &task.process));
        let sampled = sampled.chain(self.heap_stacks.iter().map(|stack| &stack.process));
        let mapped =
            sampled.filter(|it| processes.insert(Arc::as_ptr(it))).flat_map(|it| it.files());
        mapped.filter(|file| files.insert(file.id)).map(|file| &**file).collect()
    }

    /// Notes on the sampled processes whose mappings are incomplete.
    pub(super) fn notes(&self) -> impl Iterator<Item = Note> {
        self.samples.iter().filter_map(|(sample, process)| {
            let pid = sample.record.pid;
            Some(match process.trouble? {
                Trouble::Slow => Note::ProcessSetAside { process: format!("pid {pid}").into() },
                Trouble::NoMemory => {
                    Note::NoMemoryForFile { file: format!("/proc/{pid}/maps").into() }
                }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_objects_outlast_dropped_samples() {
        let mut batch = Batch { code_objects: vec![[7].into()], ..Batch::default() };
        batch.drop_samples();
        assert_eq!(batch.code_objects, [[7].into()]);
    }
}
