//! Where CPython keeps tasks. CPython declares the offsets itself.

use crate::binary::Binary;

/// The offsets come from `_asyncio`, which is a library of its own or a part of the interpreter.
#[derive(Clone, Copy)]
pub struct TaskLayout {
    /// `TaskObj.task_coro`
    pub coroutine: u16,
    /// `TaskObj.task_node`
    pub node: u64,
    /// `asyncio_tasks_head`, in the interpreter and in a thread state.
    pub interpreter_list: u64,
    pub thread_list: u64,
}

impl TaskLayout {
    /// The section is a `Py_AsyncioModuleDebugOffsets`.
    pub fn of(binary: &Binary) -> Option<Self> {
        let section = binary.elf.small_section(".AsyncioDebug")?;
        let word = |index: usize| section.as_chunks().0.get(index).copied().map(u64::from_le_bytes);
        Some(Self {
            coroutine: word(5)?.try_into().ok()?,
            node: word(6)?,
            interpreter_list: word(8)?,
            thread_list: word(12)?,
        })
    }
}
