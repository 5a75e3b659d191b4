//! Where a runtime that has several stacks ends one.

/// A frame whose callers cannot be read from the stack as usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// A coroutine's first frame, which has no callers.
    CoroutineStart,
    /// The stack is being exchanged for that of another coroutine.
    StackSwitch,
    /// The function has left its caller's stack. The walk leads back only if its next entry is a
    /// call of this function.
    OtherStack,
    /// The function has given its coroutine to the scheduler, so its caller is the first frame of
    /// this stack.
    Preemption,
    /// Go runs deferred calls here, also after a panic. Before Go 1.21 the frame pointer then still
    /// leads to the frames that the panic has left.
    Recovery,
    /// A call that starts a Go panic. Stacks go on through it, but never from a [`Self::Recovery`].
    Panic,
    /// The function has linked two frames, and the walk's next entry is no return address.
    TwoFrames,
}
