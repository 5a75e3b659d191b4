//! Adds up sampled allocations by their stack, and knows the stack of each block that may be live.
//!
//! Most stacks allocate again and again, so each is only judged and named once, when it leaves here.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use profiler_common::allocation::{AllocationId, Remapping};
use rangemap::RangeMap;

use crate::process::Snapshot;
use crate::sampler::{CodeKey, RawSample, SiteBytes};

/// The memory for stacks. From half of it on, those that hold nothing are passed on.
const MAX_SITE_BYTES: usize = 128 << 20;
const PAGE_BYTES: u64 = 4096;

/// A stack that allocates, by its first sample.
pub type FirstSample = (RawSample, Arc<Snapshot>);
type SiteKey = u64;

#[derive(Default)]
pub struct Ledger {
    sites: HashMap<SiteKey, FirstSample>,
    site_bytes: usize,
    owners: HashMap<AllocationId, Owner>,
    /// How many owners there were after the last [`Self::retain`].
    owners_kept: usize,
    /// The native stacks that have had a block freed where no probe is, so that any of theirs may be.
    freed_unseen: HashSet<u64>,
    mappings: HashMap<u32, RangeMap<u64, AllocationId>>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Owner {
    site: SiteKey,
    bytes: u64,
}

impl Ledger {
    pub fn add(&mut self, (sample, process): FirstSample) {
        let Some(bytes) = sample.allocation.map(|it| it.bytes) else { return };
        let RawSample { record, user, sections, title, .. } = &sample;
        let place = (Arc::as_ptr(&process), record.pid, record.cgroup_id, record.comm, title);
        let key = self.hasher.hash_one((place, &user.entries, sections));
        let id = [record.time_ns, record.tid.into()];
        if !self.sites.contains_key(&key) {
            if self.site_bytes > MAX_SITE_BYTES {
                return;
            }
            self.site_bytes += sample.bytes();
        }
        let (site, _) = self.sites.entry(key).or_insert((sample, process));
        let sums = site.site_bytes.get_or_insert_default();
        sums.allocated = sums.allocated.wrapping_add(bytes);
        self.owners.insert(id, Owner { site: key, bytes });
    }

    /// Takes back a sample whose call has failed. Says whether that sample had arrived.
    pub fn cancel(&mut self, id: AllocationId) -> bool {
        let Some(Owner { site, bytes }) = self.owners.remove(&id) else { return false };
        let sums = self.sites.get_mut(&site).and_then(|(site, _)| site.site_bytes.as_mut());
        sums.into_iter().for_each(|sums| sums.allocated = sums.allocated.wrapping_sub(bytes));
        true
    }

    /// Says whether the block's sample had arrived.
    pub fn note_unseen_free(&mut self, id: AllocationId) -> bool {
        self.native_stack_of(id).map(|stack| self.freed_unseen.insert(stack)).is_some()
    }

    pub fn may_be_freed_unseen(&self, id: AllocationId) -> bool {
        self.native_stack_of(id).is_some_and(|stack| self.freed_unseen.contains(&stack))
    }

    /// A hash that outlasts a change of the process's mappings, unlike a site's key.
    fn native_stack_of(&self, id: AllocationId) -> Option<u64> {
        let (sample, process) = self.sites.get(&self.owners.get(&id)?.site)?;
        Some(self.hasher.hash_one((process.key(), &sample.user.entries)))
    }

    pub fn remap(&mut self, Remapping { pid, old, new, id }: Remapping) {
        let pages = |[start, bytes]: [u64; 2]| {
            let end = start.checked_add(bytes)?.checked_next_multiple_of(PAGE_BYTES)?;
            (bytes > 0).then_some(start..end)
        };
        let mappings = self.mappings.entry(pid as u32).or_default();
        let id = Some(id).filter(|&id| id != [0; 2]).or(mappings.get(&old[0]).copied());
        pages(old).into_iter().chain(pages(new)).for_each(|range| mappings.remove(range));
        mappings.extend(pages(new).zip(id));
    }

    /// The id and the size of each sampled mapping that is left.
    pub fn mappings(&self) -> impl Iterator<Item = (AllocationId, u64)> {
        let ranges = self.mappings.values().flat_map(RangeMap::iter);
        ranges
            .map(|(range, &id)| (id, range.end - range.start))
            .filter(|(id, _)| self.owners.contains_key(id))
    }

    pub fn forget_mappings(&mut self, is_gone: impl Fn(u32) -> bool) {
        self.mappings.retain(|&pid, _| !is_gone(pid));
    }

    /// The process that has allocated a block, as it was then.
    pub fn process_of(&self, id: AllocationId) -> Option<&Snapshot> {
        Some(&self.sites.get(&self.owners.get(&id)?.site)?.1)
    }

    /// Whether so much has been added that [`Self::retain`] is worth a look at all blocks.
    pub fn has_grown(&self) -> bool {
        self.owners.len() > (2 * self.owners_kept).max(1 << 16)
            || self.site_bytes > MAX_SITE_BYTES / 2
    }

    /// Forgets the other blocks. If room is short, returns the stacks that then hold nothing.
    pub fn retain(&mut self, may_be_live: impl Fn(&AllocationId) -> bool) -> Vec<FirstSample> {
        self.owners.retain(|id, _| may_be_live(id));
        self.owners_kept = self.owners.len();
        if self.site_bytes <= MAX_SITE_BYTES / 2 {
            return Vec::new();
        }
        let in_use = HashSet::from_iter(self.owners.values().map(|owner| owner.site));
        let idle =
            Vec::from_iter(self.sites.extract_if(|key, _| !in_use.contains(key)).map(|it| it.1));
        self.site_bytes -= idle.iter().map(|(sample, _)| sample.bytes()).sum::<usize>();
        idle
    }

    pub fn code_in_use(&self) -> HashSet<CodeKey> {
        self.sites.values().flat_map(|(sample, _)| sample.code_objects()).collect()
    }

    /// Gives each live block to its stack. Also returns the bytes of those that have none.
    pub fn close(
        mut self,
        live: impl Iterator<Item = (AllocationId, u64)>,
    ) -> (Vec<FirstSample>, u64) {
        let mut without_stack = 0;
        for (id, bytes) in live {
            match self.owners.get(&id).and_then(|owner| self.sites.get_mut(&owner.site)) {
                Some((RawSample { site_bytes: Some(SiteBytes { live, .. }), .. }, _)) => {
                    *live += bytes
                }
                _ => without_stack += bytes,
            }
        }
        (self.sites.into_values().collect(), without_stack)
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use profiler_common::SampleRecord;
    use profiler_common::allocation::Allocation;

    use super::*;
    use crate::sampler::Walk;

    /// The id of each allocation is `[its index + 1, 0]`.
    fn with(allocations: &[(u64, u64)]) -> Ledger {
        let (mut ledger, process) = (Ledger::default(), Arc::<Snapshot>::default());
        for (&(caller, bytes), time_ns) in allocations.iter().zip(1..) {
            let sample = RawSample {
                user: Walk { entries: [caller].into(), hit_limit: false },
                allocation: Some(Allocation { bytes, is_mapping: 0 }),
                ..RawSample::new(SampleRecord { time_ns, ..Zeroable::zeroed() })
            };
            ledger.add((sample, process.clone()));
        }
        ledger
    }

    #[test]
    fn each_stack_has_what_it_has_allocated_and_what_is_left_of_that() {
        let mut ledger = with(&[(7, 10), (8, 20), (7, 40), (8, u64::MAX)]);
        assert!(ledger.cancel([4, 0]));
        let (sites, without_stack) = ledger.close([([3, 0], 40), ([9, 0], 5)].into_iter());
        let sums = |(it, _): &FirstSample| {
            it.site_bytes.map(|sums| [it.user.entries[0], sums.live, sums.allocated])
        };
        let mut sums = Vec::from_iter(sites.iter().filter_map(sums));
        sums.sort_unstable();
        assert_eq!((sums, without_stack), (vec![[7, 40, 50], [8, 0, 20]], 5));
    }

    #[test]
    fn a_mapping_keeps_its_stack_when_a_part_is_unmapped_or_moved() {
        let (mut ledger, page) = (with(&[(7, 4 * PAGE_BYTES)]), |count| count * PAGE_BYTES);
        for (old, new, id) in [
            ([page(1), page(4)], [page(1), page(4)], [1, 0]),
            ([page(2), 1], [0; 2], [0; 2]),
            ([page(3), page(2)], [page(10), page(5)], [0; 2]),
            ([page(20), page(1)], [page(30), page(9)], [0; 2]),
        ] {
            ledger.remap(Remapping { pid: 1, old, new, id });
        }
        assert_eq!(Vec::from_iter(ledger.mappings()), [([1, 0], page(1)), ([1, 0], page(5))]);
    }
}
