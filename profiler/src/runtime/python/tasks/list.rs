//! Finds a process's tasks. From 3.14, `_asyncio` links those of its own class into lists. All others,
//! such as those of asyncio's pure-Python class, are in a weak set.

use std::time::Duration;

use foldhash::HashMap;
use profiler_common::Memory;
use profiler_common::python::Process;

use super::chain::TaskState;
use super::layout::{LinkedTasks, NativeTasks, TaskLayout};
use super::objects::Objects;
use crate::runtime::python::coroutine_layout::ObjectLayout;
use crate::sys::clock::Time;
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

/// The most tasks read of one process. The limit also ends a list that has been corrupted into a loop.
const MAX_TASKS: usize = 1 << 17;
const MAX_LISTS: usize = 1 << 16;
const MAX_INTERPRETERS: usize = 256;
const MAX_BASE_CLASSES: usize = 16;
/// A list that keeps changing is taken as far as it has held.
const LIST_ATTEMPTS: usize = 3;
/// Finding a weak set takes a search of all modules, so its address is kept for this long.
const SET_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// An `_asyncio.Task`.
    Native(u64),
    /// A weak reference to a task of any class.
    Registered(u64),
}

pub struct TaskList {
    python: Process,
    layout: TaskLayout,
    objects: ObjectLayout,
    /// `asyncio.tasks._scheduled_tasks.data` of each interpreter.
    sets: Vec<u64>,
    sets_found: Time,
    /// How many modules there were then. Until there are more, a search that has failed would again.
    modules: u64,
    /// For each class of this round's tasks, the instance size of `_asyncio.Task` if that is a base.
    native_bases: HashMap<u64, Option<u64>>,
}

impl TaskList {
    pub fn new(python: Process, layout: TaskLayout, objects: ObjectLayout) -> Self {
        let native_bases = HashMap::default();
        Self {
            python,
            layout,
            objects,
            sets: Vec::new(),
            sets_found: Time(0),
            modules: 0,
            native_bases,
        }
    }

    /// Also returns how many lists were cut short.
    pub fn read(&mut self, memory: RemoteMemory) -> (Vec<Task>, u64) {
        let (mut tasks, mut cut) = match self.layout.native_tasks {
            NativeTasks::Linked(lists) => self.linked_tasks(memory, lists),
            NativeTasks::InWeakSet { .. } => Default::default(),
        };
        self.native_bases.clear();
        self.refresh_sets(memory);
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
    pub fn state(&mut self, memory: &impl Memory, task: Task) -> Option<TaskState> {
        let objects = Objects { layout: &self.objects, memory };
        let of_native = |task: u64| {
            // `task_fut_waiter` precedes `task_coro`.
            let [future, coroutine] = memory.field(task.wrapping_sub(8), self.layout.coroutine)?;
            Some(TaskState { coroutine, future })
        };
        let task = match task {
            Task::Native(task) => return of_native(task),
            Task::Registered(reference) => objects.first_member(reference)?,
        };
        if let NativeTasks::InWeakSet { task_bytes } = self.layout.native_tasks {
            let class = objects.type_of(task)?;
            match *self.native_bases.entry(class).or_insert_with(|| native_base(&objects, class)) {
                Some(bytes) if bytes == task_bytes => return of_native(task),
                // A task is no coroutine, so its stack is only a marker.
                Some(_) => return Some(TaskState { coroutine: task, future: 0 }),
                None => {}
            }
        }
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

    fn refresh_sets(&mut self, memory: RemoteMemory) {
        let objects = Objects { layout: &self.objects, memory: &memory };
        let interpreters = self.python.interpreters(&memory).take(MAX_INTERPRETERS);
        let counts = interpreters
            .filter_map(|it| objects.first_member(memory.field(it, self.objects.modules)?));
        let is_due = match self.sets[..] {
            [] => {
                let modules = counts.fold(0, u64::wrapping_add);
                std::mem::replace(&mut self.modules, modules) != modules
            }
            _ => {
                self.modules = 0;
                Time::now().since(self.sets_found) > SET_LIFETIME
            }
        };
        if is_due {
            (self.sets, self.sets_found) = (self.find_sets(memory), Time::now());
        }
    }

    fn find_sets(&self, memory: RemoteMemory) -> Vec<u64> {
        let memory = &CachedMemory::for_objects(memory.tid);
        let objects = Objects { layout: &self.objects, memory };
        let in_dict = |dict, name| objects.find(&objects.dict_items(dict)?, name);
        let set_of = |interpreter| {
            let module =
                in_dict(memory.field(interpreter, self.objects.modules)?, "asyncio.tasks")?;
            let weak_set = in_dict(objects.first_member(module)?, self.layout.weak_set)?;
            let set = objects.find(&objects.attributes(weak_set)?, "data")?;
            (objects.type_name(objects.type_of(set)?)? == b"set").then_some(set)
        };
        self.python.interpreters(memory).take(MAX_INTERPRETERS).filter_map(set_of).collect()
    }

    fn linked_tasks(&self, memory: RemoteMemory, layout: LinkedTasks) -> (Vec<Task>, u64) {
        let (python, states) = (&self.python, &CachedMemory::new(memory.tid));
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

/// The instance size of `_asyncio.Task`, if `class` is that or derives from it.
fn native_base(objects: &Objects<'_, impl Memory>, class: u64) -> Option<u64> {
    let classes = std::iter::successors(Some(class), |&class| objects.base_of(class));
    let is_native = |&it: &u64| objects.type_name(it).is_some_and(|name| name == b"_asyncio.Task");
    objects.instance_bytes(classes.take(MAX_BASE_CLASSES).find(is_native)?)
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
