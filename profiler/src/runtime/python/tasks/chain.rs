//! Follows what a coroutine awaits, down to a future.
//!
//! A library's awaitable can drive a coroutine by calling its `send`, and CPython keeps no record
//! of that. But the task knows its future. So a chain goes on through such an object if exactly
//! one of the coroutines that it holds leads to that future.

use foldhash::HashMap;
use profiler_common::Memory;
use profiler_common::interpreted::MAX_FRAMES;
use profiler_common::python::{Layout, Position, REFERENCE_TAG};

use super::objects::Objects;
use crate::profile::Marker;
use crate::runtime::python::coroutine_layout::{CoroutineLayout, StackTop};

const MAX_KNOWN_TYPES: usize = 1024;
/// The most awaitables of libraries that are searched for one chain.
const MAX_SEARCHED: usize = 16;
const MAX_LOCALS: u64 = 256;
/// The argument of `RESUME` after a `yield from`. After an `await` it is greater.
const RESUME_AFTER_YIELD_FROM: u8 = 2;

/// What a task runs, and what it waits for.
#[derive(Clone, Copy)]
pub struct TaskState {
    pub coroutine: u64,
    /// `_fut_waiter`
    pub future: u64,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Chain {
    /// Outermost first.
    pub links: Vec<Link>,
    /// Stands for the rest of a chain that could not be followed to its end.
    pub marker: Option<Marker>,
}

/// One suspended coroutine or generator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub object: u64,
    pub position: Position,
}

#[derive(PartialEq, Eq)]
pub enum Reading {
    Suspended(Chain),
    /// The task is running, or has not begun, or is done.
    NotSuspended,
}

#[derive(Clone, Copy)]
enum Kind {
    /// An object that has a frame.
    Coroutine,
    /// An object whose first member is a coroutine.
    Wrapper,
    /// An object whose first member is a future.
    FutureIterator,
    /// An instance of an awaitable class that is written in Python.
    Awaitable,
    Other,
}

/// Where CPython's own record of a chain ends.
enum End {
    Future(u64),
    /// `sleep(0)`, which waits for the loop's next turn.
    NextTurn,
    /// An object that may drive any of these.
    Holder {
        object: u64,
        referents: Vec<u64>,
    },
    Unknown,
    NotSuspended,
    TooDeep,
}

/// The search for the rest of one chain.
struct Search {
    future: u64,
    /// The holders that lead to the current one. A path back to one of them is no continuation.
    holders: Vec<u64>,
    searched: usize,
}

pub struct Chains {
    frames: Layout,
    layout: CoroutineLayout,
    /// Each type's kind, by the type's address.
    kinds: HashMap<u64, Kind>,
}

impl Chains {
    pub fn new(frames: Layout, layout: CoroutineLayout) -> Self {
        Self { frames, layout, kinds: HashMap::default() }
    }

    /// A class can be freed, and another take its address.
    pub fn forget_types(&mut self) {
        self.kinds.clear();
    }

    /// None if the chain makes no sense, as when it changes during the read.
    pub fn read(&mut self, memory: &impl Memory, task: TaskState) -> Option<Reading> {
        if task.coroutine == 0 {
            return Some(Reading::NotSuspended);
        }
        let mut links = Vec::new();
        let marker = match self.follow(memory, task.coroutine, &mut links)? {
            End::NotSuspended => return links.is_empty().then_some(Reading::NotSuspended),
            End::Future(_) | End::NextTurn => None,
            End::TooDeep => Some(Marker::TooDeep),
            End::Unknown => Some(Marker::Unverified),
            End::Holder { object, referents } => {
                let mut search = Search { future: task.future, holders: vec![object], searched: 0 };
                let rest = self.continuations(memory, &referents, &mut search);
                match rest.and_then(|rest| <[_; 1]>::try_from(rest).ok()) {
                    Some([rest]) => {
                        links.extend(rest);
                        None
                    }
                    None => Some(Marker::Unverified),
                }
            }
        };
        Some(Reading::Suspended(Chain { links, marker }))
    }

    /// The different chains that lead from `referents` to the task's future. None if there are too
    /// many objects to search them all.
    fn continuations(
        &mut self,
        memory: &impl Memory,
        referents: &[u64],
        search: &mut Search,
    ) -> Option<Vec<Vec<Link>>> {
        search.searched += 1;
        (search.searched <= MAX_SEARCHED).then_some(())?;
        let mut found = Vec::new();
        for &referent in referents.iter().filter(|&&it| it != 0) {
            let mut links = Vec::new();
            let endings = match self.follow(memory, referent, &mut links) {
                Some(End::Future(future)) if future == search.future => vec![Vec::new()],
                Some(End::Holder { object, referents }) if !search.holders.contains(&object) => {
                    search.holders.push(object);
                    let endings = self.continuations(memory, &referents, search)?;
                    search.holders.pop();
                    endings
                }
                _ => continue,
            };
            for ending in endings {
                let chain = [&links[..], &ending].concat();
                if !found.contains(&chain) {
                    found.push(chain);
                }
            }
        }
        Some(found)
    }

    /// Appends the coroutines that CPython itself has linked, from `object` on.
    fn follow(
        &mut self,
        memory: &impl Memory,
        mut object: u64,
        links: &mut Vec<Link>,
    ) -> Option<End> {
        let layout = self.layout;
        let objects = Objects { layout: &layout.objects, memory };
        for _ in 0..MAX_FRAMES {
            match self.kind(&objects, objects.type_of(object)?)? {
                Kind::Other => return Some(End::Unknown),
                Kind::FutureIterator => return objects.first_member(object).map(End::Future),
                Kind::Awaitable => {
                    let referents = objects.referents(object).unwrap_or_default();
                    return Some(End::Holder { object, referents });
                }
                Kind::Wrapper => object = objects.first_member(object)?,
                Kind::Coroutine => {
                    let state: i8 = memory.field(object, layout.state)?;
                    if !layout.suspended_states().contains(&state) {
                        return Some(End::NotSuspended);
                    }
                    let frame = object.wrapping_add(layout.frame.into());
                    let link =
                        Link { object, position: Position::of(&self.frames, memory, frame)? };
                    links.push(link);
                    let top = self.stack_top(memory, frame)?;
                    if !self.is_awaiting(memory, frame, state)? {
                        return self.at_yield(&objects, link, top);
                    }
                    object = memory.read::<u64>(top.wrapping_sub(layout.awaited_depth))?
                        & !REFERENCE_TAG;
                }
            }
        }
        Some(End::TooDeep)
    }

    fn stack_top(&self, memory: &impl Memory, frame: u64) -> Option<u64> {
        match self.layout.stack_top {
            StackTop::Pointer(offset) => memory.field(frame, offset),
            StackTop::Index(offset) => {
                let index = u64::from(memory.field::<u32>(frame, offset)?);
                Some(frame.wrapping_add(u64::from(self.layout.frame_bytes) + 8 * index))
            }
        }
    }

    /// Whether a suspended frame is in an `await` or a `yield from`, as `_PyGen_yf` tells it.
    fn is_awaiting(&self, memory: &impl Memory, frame: u64, state: i8) -> Option<bool> {
        if self.layout.last_awaiting.is_some() {
            return Some(state != self.layout.suspended);
        }
        let instruction = memory.field(frame, self.frames.frame_instruction)?;
        let [_yield, _, _resume, argument]: [u8; 4] = memory.read(instruction)?;
        Some(argument >= RESUME_AFTER_YIELD_FROM)
    }

    /// A generator at a plain `yield` is one of asyncio's two, or may pass on what another yields.
    fn at_yield(&self, objects: &Objects<'_, impl Memory>, link: Link, top: u64) -> Option<End> {
        let name = objects.memory.field(link.position.code, self.frames.code_name)?;
        if objects.is_text(name, "__sleep0") {
            return Some(End::NextTurn);
        }
        let frame = link.object.wrapping_add(self.layout.frame.into());
        let start = frame.wrapping_add(self.layout.frame_bytes.into());
        let locals = objects.words(start, top.wrapping_sub(start) / 8, MAX_LOCALS);
        let referents = Vec::from_iter(locals.into_iter().flatten().map(|it| it & !REFERENCE_TAG));
        if objects.is_text(name, "Future.__await__") {
            return referents.first().copied().map(End::Future);
        }
        Some(End::Holder { object: link.object, referents })
    }

    fn kind(&mut self, objects: &Objects<'_, impl Memory>, of_type: u64) -> Option<Kind> {
        if let Some(&kind) = self.kinds.get(&of_type) {
            return Some(kind);
        }
        // A class of the program's own is a heap type, and can have any name without a dot.
        let kind = match (objects.is_heap_type(of_type)?, &objects.type_name(of_type)?[..]) {
            // Cython 0.29 gives its types the same names, but they hold no frame.
            (false, b"coroutine" | b"generator" | b"async_generator")
                if objects.has_variable_size(of_type)? =>
            {
                Kind::Coroutine
            }
            (
                false,
                b"coroutine_wrapper"
                | b"async_generator_asend"
                | b"async_generator_athrow"
                | b"anext_awaitable",
            ) => Kind::Wrapper,
            (_, b"_asyncio.FutureIter") => Kind::FutureIterator,
            // A compiled coroutine, such as Cython's, has a frame that cannot be shown.
            (true, name) if !name.contains(&b'.') && objects.is_awaitable(of_type)? => {
                Kind::Awaitable
            }
            _ => Kind::Other,
        };
        if self.kinds.len() < MAX_KNOWN_TYPES {
            self.kinds.insert(of_type, kind);
        }
        Some(kind)
    }
}
