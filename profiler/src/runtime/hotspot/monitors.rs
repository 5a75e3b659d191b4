//! The monitor that a thread waits to enter, and its owner.
//!
//! | `ObjectMonitor::_owner` | The holder is the thread |
//! |---|---|
//! | Up to JDK 23, a `JavaThread` | Itself |
//! | Up to JDK 23, a lock in a stack | Of that stack |
//! | From JDK 24, an id | With that id |
//! | Anonymous, with a `_stack_locker` | Of that lock's stack |
//! | Anonymous, without | Whose lock stack has the object |

use profiler_common::Memory;

use super::classes::{Class, Classes};
use super::heap::{Heap, Object, TAG_MASK};
use super::structs::Structs;
use super::threads::{self, JavaThread};
use crate::sys::remote_memory::RemoteMemory;

/// The tag of a header whose object has a monitor.
const HAS_MONITOR: u64 = 2;
/// The owner of a monitor that a waiter has made for an object that was already locked.
const ANONYMOUS: u64 = 1;

pub struct MonitorLayout {
    /// The members of `JavaThread` for the monitor that it enters, and for that of its `Object.wait`.
    pending: u16,
    waiting: u16,
    owner: u16,
    object: u16,
    stack_locker: Option<u16>,
    has_owner_ids: bool,
    /// None if an object's header points to its monitor.
    hash: Option<SharedHash>,
    /// The address of the offset at which a `java.lang.Class` has its `Klass`.
    mirrored_class: u64,
}

/// With `-XX:+UseObjectMonitorTable`, only the identity hash ties an object to its monitor.
struct SharedHash {
    in_monitor: u16,
    shift: u32,
    mask: u64,
}

/// The sign by which a monitor's holder is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// A `JavaThread`, or a place in its stack.
    Address(u64),
    Id(u64),
    LockerOf(Object),
}

impl Owner {
    pub fn is(self, thread: &JavaThread) -> bool {
        match self {
            Self::Address(address) => address == thread.address || thread.stack.contains(&address),
            Self::Id(id) => thread.owner_id == Some(id),
            Self::LockerOf(object) => thread.locked.contains(&object),
        }
    }
}

#[derive(PartialEq, Eq)]
pub struct Monitor {
    pub address: u64,
    object: Option<Object>,
    /// None if the monitor is free, or its holder cannot be told.
    pub owner: Option<Owner>,
}

impl MonitorLayout {
    pub fn of(structs: &Structs) -> Option<Self> {
        let hash = || {
            Some(SharedHash {
                in_monitor: structs.offset("ObjectMonitor::_metadata")?,
                shift: structs.constant("markWord::hash_shift")? as u32,
                mask: structs.constant("markWord::hash_mask")?,
            })
        };
        Some(Self {
            pending: threads::member(structs, "_current_pending_monitor")?,
            waiting: threads::member(structs, "_current_waiting_monitor")?,
            owner: structs.offset("ObjectMonitor::_owner")?,
            object: structs.offset("ObjectMonitor::_object")?,
            stack_locker: structs.offset("ObjectMonitor::_stack_locker"),
            has_owner_ids: structs.constant("ObjectMonitor::NO_OWNER").is_some(),
            hash: structs.has_flag("UseObjectMonitorTable").then(hash).flatten(),
            mirrored_class: structs.address("java_lang_Class::_klass_offset")?,
        })
    }

    /// None unless the thread waits to enter a monitor. Monitors are outside the heap, so most have
    /// an owner even without `heap`. `is_notified` is asked about a thread in `Object.wait`, which
    /// takes its monitor again without making it pending.
    pub fn pending(
        &self,
        memory: RemoteMemory,
        heap: Option<&Heap<'_>>,
        thread: &JavaThread,
        is_notified: impl FnOnce() -> bool,
    ) -> Option<Monitor> {
        let monitor_in = |member| memory.field(thread.address, member).filter(|&it: &u64| it != 0);
        let address = monitor_in(self.pending)
            .or_else(|| monitor_in(self.waiting).filter(|_| is_notified()))?;
        let object = heap.and_then(|heap| self.object(memory, heap, address));
        let owner = match memory.field(address, self.owner)? {
            0 => None,
            ANONYMOUS => match self.stack_locker.and_then(|it| memory.field(address, it)) {
                None | Some(0) => object.map(Owner::LockerOf),
                Some(lock) => Some(Owner::Address(lock)),
            },
            id if self.has_owner_ids => Some(Owner::Id(id)),
            address => Some(Owner::Address(address)),
        };
        Some(Monitor { address, object, owner })
    }

    /// Such as `monitor of com.example.Account`, or of `Account.class` for a static method's.
    pub fn name(
        &self,
        memory: RemoteMemory,
        heap: Option<&Heap<'_>>,
        classes: &Classes,
        monitor: &Monitor,
    ) -> String {
        let of_object = || {
            let (heap, object) = (heap?, monitor.object?);
            let name = classes.name(&memory, heap.class(object)?)?;
            let mirrored = || {
                let member = memory.read::<u32>(self.mirrored_class)?.try_into().ok()?;
                Some(classes.name(&memory, Class(heap.value(object, member)?))? + ".class")
            };
            (name == "java.lang.Class").then(mirrored).flatten().or(Some(name))
        };
        of_object().map_or_else(|| "monitor".into(), |object| format!("monitor of {object}"))
    }

    /// An old copy of the object serves too, as its class is the same, provided that its header
    /// still leads back to the monitor.
    fn object(&self, memory: RemoteMemory, heap: &Heap<'_>, monitor: u64) -> Option<Object> {
        let reference = heap.root(monitor, self.object)?;
        let object = heap.current(reference).unwrap_or_else(|| heap.last_known(reference));
        let header = heap.header(object).filter(|header| header & TAG_MASK == HAS_MONITOR)?;
        let leads_back = match &self.hash {
            None => header & !TAG_MASK == monitor,
            Some(hash) => {
                header.checked_shr(hash.shift)? & hash.mask
                    == memory.field::<u64>(monitor, hash.in_monitor)?
            }
        };
        leads_back.then_some(object)
    }
}
