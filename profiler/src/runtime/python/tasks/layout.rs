//! Where CPython keeps tasks.

use crate::binary::Binary;
use crate::process::Snapshot;
use crate::runtime::python::layout::Version;

#[derive(Clone, Copy)]
pub struct TaskLayout {
    /// `TaskObj.task_coro`
    pub coroutine: u16,
    /// The name of the weak set in `asyncio.tasks`.
    pub weak_set: &'static str,
    pub native_tasks: NativeTasks,
}

/// Where the tasks of `_asyncio`'s own class are.
#[derive(Clone, Copy)]
pub enum NativeTasks {
    /// Before 3.14 they are in the weak set too. Nothing declares their layout, so the class must
    /// have instances of this size.
    InWeakSet {
        task_bytes: u64,
    },
    Linked(LinkedTasks),
}

#[derive(Clone, Copy)]
pub struct LinkedTasks {
    /// `TaskObj.task_node`
    pub node: u64,
    /// `asyncio_tasks_head`, in the interpreter and in a thread state.
    pub interpreter_list: u64,
    pub thread_list: u64,
}

impl TaskLayout {
    /// None if the process is known not to have loaded `_asyncio`.
    pub fn of(version: Version, process: &Snapshot) -> Option<Self> {
        let (coroutine, task_bytes, weak_set) = match version.minor() {
            11 => (136, 176, "_all_tasks"),
            12 => (136, 176, "_scheduled_tasks"),
            13 => (120, 144, "_scheduled_tasks"),
            _ => return process.code().find_map(|code| Self::declared_by(code.binary)),
        };
        Some(Self { coroutine, weak_set, native_tasks: NativeTasks::InWeakSet { task_bytes } })
    }

    /// `_asyncio`, a library or a part of the interpreter, has a `Py_AsyncioModuleDebugOffsets`.
    fn declared_by(binary: &Binary) -> Option<Self> {
        let section = binary.elf.small_section(".AsyncioDebug")?;
        let word = |index: usize| section.as_chunks().0.get(index).copied().map(u64::from_le_bytes);
        let lists =
            LinkedTasks { node: word(6)?, interpreter_list: word(8)?, thread_list: word(12)? };
        Some(Self {
            coroutine: word(5)?.try_into().ok()?,
            weak_set: "_scheduled_tasks",
            native_tasks: NativeTasks::Linked(lists),
        })
    }
}
