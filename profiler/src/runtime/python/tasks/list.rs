//! Finds a process's tasks. `_asyncio` links those of its own class into lists. Any other class,
//! such as asyncio's pure-Python one, registers its tasks in a weak set.

use std::time::Duration;

use profiler_common::Memory;
use profiler_common::python::Process;

use super::chain::TaskState;
use super::layout::TaskLayout;
use super::objects::Objects;
use crate::runtime::python::coroutine_layout::ObjectLayout;
use crate::sys::clock::Time;
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

/// The most tasks read of one process. The limit also ends a list that has been corrupted into a loop.
const MAX_TASKS: usize = 1 << 17;
const MAX_LISTS: usize = 1 << 16;
const MAX_INTERPRETERS: usize = 256;
/// A list that keeps changing is taken as far as it has held.
const LIST_ATTEMPTS: usize = 3;
/// Finding a weak set takes a search of all modules, so its address is kept for this long.
const SET_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// An `_asyncio.Task`.
    Native(u64),
    /// A weak reference to a task of another class.
    Registered(u64),
}

pub struct TaskList {
    python: Process,
    layout: TaskLayout,
    objects: ObjectLayout,
    /// `asyncio.tasks._scheduled_tasks.data` of each interpreter.
    sets: Vec<u64>,
    sets_found: Time,
}

impl TaskList {
    pub fn new(python: Process, layout: TaskLayout, objects: ObjectLayout) -> Self {
        Self { python, layout, objects, sets: Vec::new(), sets_found: Time(0) }
    }

    /// Also returns how many lists were cut short.
    pub fn read(&mut self, memory: RemoteMemory) -> (Vec<Task>, u64) {
        let (mut tasks, mut cut) = self.native_tasks(memory);
        if self.sets.is_empty() || Time::now().since(self.sets_found) > SET_LIFETIME {
            (self.sets, self.sets_found) = (self.find_sets(memory), Time::now());
        }
        let objects = Objects { layout: &self.objects, memory: &memory };
        for &set in &self.sets {
            let (members, room) = (objects.set_members(set), MAX_TASKS - tasks.len());
            cut += u64::from(members.as_ref().is_none_or(|members| members.len() > room));
            let mut members = members.unwrap_or_default();
            // Neighbours in memory are read together.
            members.sort_unstable();
            members.dedup();
            tasks.extend(members.into_iter().take(room).map(Task::Registered));
        }
        (tasks, cut)
    }

    /// The coroutine is zero if the task is done.
    pub fn state(&self, memory: &impl Memory, task: Task) -> Option<TaskState> {
        let objects = Objects { layout: &self.objects, memory };
        let task = match task {
            Task::Native(task) => {
                // `task_fut_waiter` precedes `task_coro`.
                let [future, coroutine] =
                    memory.field(task.wrapping_sub(8), self.layout.coroutine)?;
                return Some(TaskState { coroutine, future });
            }
            Task::Registered(reference) => objects.first_member(reference)?,
        };
        let attributes = objects.attributes(task)?;
        let attribute = |name| objects.find(&attributes, name);
        let is_done = match attribute("_state") {
            Some(state) => !objects.is_text(state, "PENDING"),
            // The reference to a task that has been freed leads to `None`.
            None => !objects.is_heap_type(objects.type_of(task)?)?,
        };
        // A task that keeps its coroutine under another name is searched like any awaitable.
        let coroutine = if is_done { 0 } else { attribute("_coro").unwrap_or(task) };
        Some(TaskState { coroutine, future: attribute("_fut_waiter").unwrap_or(0) })
    }

    fn find_sets(&self, memory: RemoteMemory) -> Vec<u64> {
        let memory = &CachedMemory::for_objects(memory.tid);
        let objects = Objects { layout: &self.objects, memory };
        let in_dict = |dict, name| objects.find(&objects.dict_items(dict)?, name);
        let set_of = |interpreter| {
            let module =
                in_dict(memory.field(interpreter, self.objects.modules)?, "asyncio.tasks")?;
            let weak_set = in_dict(objects.first_member(module)?, "_scheduled_tasks")?;
            let set = objects.find(&objects.attributes(weak_set)?, "data")?;
            (objects.type_name(objects.type_of(set)?)? == b"set").then_some(set)
        };
        self.python.interpreters(memory).take(MAX_INTERPRETERS).filter_map(set_of).collect()
    }

    fn native_tasks(&self, memory: RemoteMemory) -> (Vec<Task>, u64) {
        let (python, layout, states) = (&self.python, self.layout, &CachedMemory::new(memory.tid));
        let heads = python.interpreters(states).flat_map(|interpreter| {
            let of_threads = python
                .thread_states(states, interpreter)
                .map(move |it| it.wrapping_add(layout.thread_list));
            of_threads.chain([interpreter.wrapping_add(layout.interpreter_list)])
        });
        let (mut nodes, mut cut) = (Vec::new(), 0);
        for head in heads.take(MAX_LISTS) {
            let before = nodes.len();
            let attempt = |_| {
                nodes.truncate(before);
                read_list(memory, head, &mut nodes).is_some()
            };
            cut += u64::from(!(0..LIST_ATTEMPTS).any(attempt));
        }
        (nodes.into_iter().map(|node| Task::Native(node.wrapping_sub(layout.node))).collect(), cut)
    }
}

/// Appends the nodes of a circular, doubly linked list. None if a node does not link back.
fn read_list(memory: RemoteMemory, head: u64, nodes: &mut Vec<u64>) -> Option<()> {
    let (mut previous, mut node) = (head, memory.read::<u64>(head)?);
    while node != head && node != 0 {
        let [next, back]: [u64; 2] = memory.read(node)?;
        if back != previous || nodes.len() >= MAX_TASKS {
            return None;
        }
        nodes.push(node);
        (previous, node) = (node, next);
    }
    // A task that has just been unlinked has no next one.
    (node == head || previous == head).then_some(())
}
