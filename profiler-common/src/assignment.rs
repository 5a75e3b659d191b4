//! Which walker walks a process, and the driver that runs that walker on one thread.

use bytemuck::{Pod, Zeroable};

use crate::{Memory, Placement, SampleRecord, WalkHost, Walker};

const LAYOUT_WORDS: usize = {
    let (mut most, mut index) = (0, 0);
    while index < Walker::ALL.len() {
        let words = Walker::ALL[index].facts().layout_bytes / size_of::<u64>();
        most = if words > most { words } else { most };
        index += 1;
    }
    most
};

/// The state of a [`Walker`] between two steps. A walk starts from zeros, or from what the last left.
pub trait RuntimeWalker: Pod {
    /// The walker's row in the table.
    const WALKER: Walker;
    /// What the agent tells the walker about a process, in whole words.
    type Layout: Pod;

    /// Adds the thread's frames to the host's draft, and sends the code that names them.
    fn add_frames<H: WalkHost>(
        &mut self,
        layout: &Self::Layout,
        host: &mut H,
        code: &mut H::CodeBuffer,
    );

    /// Gives `add` each thread's own id and its [`WalkHost::thread_hint`]. Without these, a walk of
    /// all threads from outside would search the runtime's list of threads once for each.
    fn list_threads(_: &Self::Layout, _: &impl Memory, _add: impl FnMut(u64, u64)) {}
}

/// A key of the `ASSIGNMENTS` map.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct AssignmentKey {
    pid: u32,
    placement: u32,
}

impl AssignmentKey {
    /// The key of a process's walker of that placement.
    #[inline(always)]
    pub fn new(pid: u32, placement: Placement) -> Self {
        Self { pid, placement: placement as u32 }
    }
}

/// A value of the `ASSIGNMENTS` map: a walker, and its layout for one process.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Assignment {
    /// A [`Walker::number`].
    walker: u64,
    layout: [u64; LAYOUT_WORDS],
}

impl Assignment {
    /// None unless `layout` has the size of the walker's layout.
    pub fn new(walker: Walker, layout: &[u8]) -> Option<Self> {
        (layout.len() == walker.facts().layout_bytes).then(|| {
            let mut assignment = Self { walker: walker.number().into(), ..Self::zeroed() };
            bytemuck::bytes_of_mut(&mut assignment.layout)[..layout.len()].copy_from_slice(layout);
            assignment
        })
    }

    /// The assigned walker.
    pub fn walker(&self) -> Option<Walker> {
        Walker::from_number(self.walker as u32)
    }

    /// The [index](crate::Stage::index) of the stage that runs the assigned walker.
    #[inline(always)]
    pub fn stage_index(&self) -> u32 {
        self.walker as u32
    }

    /// None unless `W` is the assigned walker.
    #[inline(always)]
    pub fn layout<W: RuntimeWalker>(&self) -> Option<&W::Layout> {
        const {
            assert!(size_of::<W::Layout>() == W::WALKER.facts().layout_bytes);
            assert!(size_of::<W::Layout>().is_multiple_of(size_of::<u64>()));
        }
        (self.walker == W::WALKER.number().into()).then_some(())?;
        let words = &self.layout[..size_of::<W::Layout>() / size_of::<u64>()];
        bytemuck::try_cast_slice(words).ok()?.first()
    }

    /// The bytes of the layout. None if no walker is assigned.
    pub fn layout_bytes(&self) -> Option<&[u8]> {
        bytemuck::bytes_of(&self.layout).get(..self.walker()?.facts().layout_bytes)
    }

    /// Runs `walker`, if that is the assigned one and the sample has the user registers.
    #[inline(always)]
    pub fn walk_with<W: RuntimeWalker, H: WalkHost>(
        &self,
        walker: &mut W,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) {
        if host.draft().record.flags & SampleRecord::HAS_REGISTERS != 0
            && let Some(layout) = self.layout::<W>()
        {
            walker.add_frames(layout, host, code);
        }
    }
}

macro_rules! dispatch {
    ($($(#[$doc:meta])* $name:ident: $state:ty, $tick:ident, $wait:ident, $probe:ident $facts:tt)*) => {
        impl Assignment {
            /// Runs the assigned walker from a new state, as the agent and the tests do.
            pub fn walk<H: WalkHost>(&self, host: &mut H, code: &mut H::CodeBuffer) {
                match self.walker() {
                    $(Some(Walker::$name) => self.walk_with(&mut <$state>::zeroed(), host, code),)*
                    None => {}
                }
            }

            /// Calls the assigned walker's [`RuntimeWalker::list_threads`].
            pub fn list_threads(&self, memory: &impl Memory, mut add: impl FnMut(u64, u64)) {
                $(if let Some(layout) = self.layout::<$state>() {
                    <$state>::list_threads(layout, memory, &mut add);
                })*
            }
        }
    };
}

crate::with_walkers!(dispatch);
