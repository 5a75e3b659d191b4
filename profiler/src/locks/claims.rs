//! Tells apart the owners of the locks on a file. Several processes can share one owner.

use std::cmp::Ordering;

use super::awaited::Holder;
use super::file_lock::LockClass;
use super::open_files::Descriptor;
use crate::sys::other_thread::{compare_descriptor_tables, compare_open_files};

/// The locks of one class that a descriptor shows.
#[derive(Clone, Copy)]
pub struct Claim {
    pub descriptor: Descriptor,
    pub class: LockClass,
}

impl Claim {
    /// Equal for one owner, which is an open file, or for a POSIX lock a table of descriptors.
    pub fn compare_owners(self, other: Self) -> Option<Ordering> {
        if self.class != other.class {
            return Some(self.class.cmp(&other.class));
        }
        let both = [self.descriptor, other.descriptor];
        let (tids, numbers) = (both.map(|it| it.thread.tid), both.map(|it| it.number));
        let compare = move || match self.class {
            LockClass::Posix if both[0].thread.pid == both[1].thread.pid => Some(Ordering::Equal),
            LockClass::Posix => compare_descriptor_tables(tids),
            LockClass::Flock | LockClass::Ofd => compare_open_files(tids, numbers),
        };
        other.descriptor.thread.inspect(move || Ok(compare())).ok()?
    }
}

/// The processes that share each owner. None if the kernel does not tell two owners apart.
pub fn sharers_by_owner(claims: &[Claim]) -> Option<Vec<Vec<Holder>>> {
    let mut owners = Vec::<(Claim, Vec<Holder>)>::new();
    for &claim in claims {
        let mut is_known = true;
        let place = owners.binary_search_by(|(owner, _)| {
            let order = owner.compare_owners(claim);
            is_known &= order.is_some();
            order.unwrap_or(Ordering::Equal)
        });
        is_known.then_some(())?;
        let process = Holder::process(claim.descriptor.thread.pid);
        match place {
            Ok(index) => owners[index].1.push(process),
            Err(index) => owners.insert(index, (claim, vec![process])),
        }
    }
    Some(owners.into_iter().map(|(_, sharers)| sharers).collect())
}
