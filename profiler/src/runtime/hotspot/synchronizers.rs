//! The lock of `java.util.concurrent` that a thread is parked for, and its holder.
//!
//! ```text
//! JavaThread -> Thread.parkBlocker -> exclusiveOwnerThread -> Thread.eetop -> JavaThread
//! ```

use std::cell::OnceCell;

use super::classes::Class;
use super::fields::{Field, FieldFinder};
use super::heap::{Heap, Object};
use super::structs::Structs;
use super::threads::{self, JavaThread};

const PACKAGE: &str = "java.util.concurrent.locks.";
/// Other synchronizers have no owner, or one that need not be the thread that releases them.
const LOCKS: [&str; 2] = ["ReentrantLock", "ReentrantReadWriteLock"];
const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";

const BLOCKER: Field = Field { name: "parkBlocker", descriptor: "Ljava/lang/Object;" };
const JAVA_THREAD: Field = Field { name: "eetop", descriptor: "J" };
const STATUS: Field = Field { name: "threadStatus", descriptor: "I" };
const FIELD_HOLDER: Field = Field { name: "holder", descriptor: "Ljava/lang/Thread$FieldHolder;" };
const OWNER: Field = Field { name: "exclusiveOwnerThread", descriptor: "Ljava/lang/Thread;" };
const CARRIER: Field = Field { name: "carrierThread", descriptor: "Ljava/lang/Thread;" };

pub struct ParkLayout {
    /// The members of `JavaThread` for its own `Thread`, and for the one that it runs.
    platform_thread: u16,
    mounted_thread: u16,
    parked: u64,
    parked_with_timeout: u64,
    blocked: u64,
}

impl ParkLayout {
    pub fn of(structs: &Structs) -> Option<Self> {
        let status = |name| {
            let of = |owner| structs.constant(&format!("{owner}::{name}"));
            of("JavaThreadStatus").or_else(|| of("java_lang_Thread"))
        };
        let platform_thread = threads::member(structs, "_threadObj")?;
        Some(Self {
            platform_thread,
            mounted_thread: threads::member(structs, "_vthread").unwrap_or(platform_thread),
            parked: status("PARKED")?,
            parked_with_timeout: status("PARKED_TIMED")?,
            blocked: status("BLOCKED_ON_MONITOR_ENTER")?,
        })
    }
}

#[derive(PartialEq, Eq)]
pub struct Synchronizer {
    object: Object,
    pub name: &'static str,
    /// The holder's `JavaThread`. None for readers, and for a thread that has ended or is unmounted.
    pub holder: Option<u64>,
    pub has_timeout: bool,
}

/// The offsets of the fields, for one process.
pub struct Synchronizers<'a> {
    layout: &'a ParkLayout,
    finder: FieldFinder<'a>,
    blocker: u16,
    java_thread: u16,
    /// From JDK 19, the status is in an object of its own, in this field.
    field_holder: Option<u16>,
    // The next three fields are looked up when an object of their class is first met.
    status: OnceCell<Option<u16>>,
    owner: OnceCell<Option<u16>>,
    carrier: OnceCell<Option<u16>>,
}

impl<'a> Synchronizers<'a> {
    pub fn new(layout: &'a ParkLayout, finder: FieldFinder<'a>) -> Option<Self> {
        let thread = finder.classes.thread(finder.memory)?;
        Some(Self {
            layout,
            blocker: finder.offset(thread, BLOCKER)?,
            java_thread: finder.offset(thread, JAVA_THREAD)?,
            field_holder: finder.offset(thread, FIELD_HOLDER),
            status: OnceCell::new(),
            owner: OnceCell::new(),
            carrier: OnceCell::new(),
            finder,
        })
    }

    /// None unless the thread is parked for a lock. `Condition.await` parks for another object.
    pub fn awaited(&self, heap: &Heap<'_>, thread: &JavaThread) -> Option<Synchronizer> {
        let status = self.status(heap, thread)?;
        let has_timeout = status == self.layout.parked_with_timeout;
        (has_timeout || status == self.layout.parked).then_some(())?;

        let mounted = heap.current(heap.root(thread.address, self.layout.mounted_thread)?)?;
        let object = heap.follow(mounted, self.blocker)?;
        let class = heap.class(object)?;
        let name = lock_name(&self.finder.classes.name(self.finder.memory, class)?)?;
        let owner = self.offset(&self.owner, class, OWNABLE, OWNER);
        let holder = owner.and_then(|owner| self.running(heap, heap.follow(object, owner)?));
        Some(Synchronizer { object, name, holder, has_timeout })
    }

    /// Whether the thread's state is `BLOCKED`, which `notify` gives to a thread in `Object.wait`.
    pub fn is_blocked(&self, heap: &Heap<'_>, thread: &JavaThread) -> bool {
        self.status(heap, thread) == Some(self.layout.blocked)
    }

    fn status(&self, heap: &Heap<'_>, thread: &JavaThread) -> Option<u64> {
        let platform = heap.current(heap.root(thread.address, self.layout.platform_thread)?)?;
        (heap.value(platform, self.java_thread) == Some(thread.address)).then_some(())?;
        let (object, declarer) = match self.field_holder {
            Some(field) => (heap.follow(platform, field)?, "java/lang/Thread$FieldHolder"),
            None => (platform, "java/lang/Thread"),
        };
        let field = self.offset(&self.status, heap.class(object)?, declarer, STATUS)?;
        heap.value::<u32>(object, field).map(u64::from)
    }

    /// The `JavaThread` that runs a `Thread`.
    fn running(&self, heap: &Heap<'_>, thread: Object) -> Option<u64> {
        let own = |thread| heap.value(thread, self.java_thread).filter(|&address| address != 0);
        own(thread).or_else(|| {
            let carrier = self.offset(
                &self.carrier,
                heap.class(thread)?,
                "java/lang/VirtualThread",
                CARRIER,
            )?;
            own(heap.follow(thread, carrier)?)
        })
    }

    /// None unless `class` is `declarer`, or descends from it.
    fn offset(
        &self,
        known: &OnceCell<Option<u16>>,
        class: Class,
        declarer: &str,
        field: Field,
    ) -> Option<u16> {
        let declarer = self.finder.classes.ancestor(self.finder.memory, class, declarer)?;
        *known.get_or_init(|| self.finder.offset(declarer, field))
    }
}

/// A thread parks for an object of an inner class of its lock.
fn lock_name(blocker: &str) -> Option<&'static str> {
    let (outer, inner) = blocker.strip_prefix(PACKAGE)?.split_once('$')?;
    LOCKS.into_iter().find(|&lock| lock == outer && matches!(inner, "FairSync" | "NonfairSync"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lock_with_an_owner_has_a_name() {
        let name = |class| lock_name(&format!("{PACKAGE}{class}"));
        assert_eq!(name("ReentrantLock$FairSync"), Some("ReentrantLock"));
        assert_eq!(name("ReentrantReadWriteLock$NonfairSync"), Some("ReentrantReadWriteLock"));
        assert_eq!(name("AbstractQueuedSynchronizer$ConditionObject"), None);
        assert_eq!(lock_name("java.util.concurrent.Semaphore$NonfairSync"), None);
    }
}
