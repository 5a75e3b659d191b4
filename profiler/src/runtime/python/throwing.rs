//! Places the frames of the generators that `throw` passes through.
//!
//! A generator that is suspended in `yield from` or `await` hands the exception on without running.
//! `_gen_throw` only links its frame and calls itself, so that frame has no evaluation:
//!
//! ```text
//! evaluation -> task_step -> _gen_throw -> _gen_throw -> _gen_throw -> evaluation
//! Handle._run                outer         middle                      inner
//! ```

use crate::address::ElfAddress;

pub const THROW: &str = "_gen_throw";

/// A native step between two evaluations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// [`THROW`], by its name.
    Throw,
    /// A function of a stripped interpreter, by its start.
    Unnamed(ElfAddress),
    /// Any other function of the interpreter, or a step that is not shown.
    Interpreter,
    Foreign,
}

/// For each of the delegating frames, the index of the call that it precedes. Both are outermost
/// first. None if the calls do not tell.
pub fn place_delegating(calls: &[Call], frames: usize) -> Option<Vec<usize>> {
    let throws = Vec::from_iter((0..calls.len()).filter(|&at| calls[at] == Call::Throw));
    let (Some(&first), Some(&last)) = (throws.first(), throws.last()) else {
        return recursion(calls, frames + 1).map(|first| (first..first + frames).collect());
    };
    if (frames..=frames + 1).contains(&throws.len()) {
        return Some(throws[..frames].into());
    }
    // Some calls were inlined, or have linked no frame. That matters only around foreign code.
    (!calls[first..last].contains(&Call::Foreign)).then(|| vec![first; frames])
}

/// Where the only unnamed function that calls itself begins, if it has exactly `depth` frames.
fn recursion(calls: &[Call], depth: usize) -> Option<usize> {
    let mut runs = calls.chunk_by(|one, next| one == next && matches!(one, Call::Unnamed(_)));
    let start = runs.position(|run| run.len() > 1)?;
    let is_only = runs.all(|run| run.len() == 1);
    let length = calls[start..].iter().take_while(|&&call| call == calls[start]).count();
    (is_only && length == depth).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `T` is a throw, `i` the interpreter, `f` foreign code, and a digit an unnamed function.
    fn places(calls: &str, frames: usize) -> Option<Vec<usize>> {
        let call = |letter| match letter {
            b'T' => Call::Throw,
            b'i' => Call::Interpreter,
            b'f' => Call::Foreign,
            digit => Call::Unnamed(ElfAddress(digit.into())),
        };
        place_delegating(&Vec::from_iter(calls.bytes().map(call)), frames)
    }

    #[test]
    fn each_frame_stands_at_the_call_that_linked_it() {
        assert_eq!(places("ifTTTi", 2).unwrap(), [2, 3]);
        assert_eq!(places("iTfTT", 2).unwrap(), [1, 3]);
        assert_eq!(places("fTi", 3).unwrap(), [1, 1, 1]);
        assert_eq!(places("1ff23334", 2).unwrap(), [4, 5]);
    }

    #[test]
    fn calls_that_do_not_tell_place_nothing() {
        assert_eq!(places("TfTT", 1), None);
        assert_eq!(places("1f23", 1), None);
        assert_eq!(places("11f22", 1), None);
        assert_eq!(places("f111", 1), None);
    }
}
