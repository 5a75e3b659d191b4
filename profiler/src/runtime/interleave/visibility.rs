//! Hides the interpreter's own frames where they would only clutter the interpreted ones.

use crate::profile::{FrameId, Profile};

/// How a frame of the merged stack is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Always,
    Interpreted,
    /// Shown only at the leaf, where the time is its own.
    Forwarding,
    /// Shown only below the last interpreted frame: there an unnamed function is likely to be doing work.
    Unnamed,
    /// Shown only in a program that embeds the interpreter.
    StartUp,
    Never,
}

/// A culprit that is not shown stays in the stack unseen, so that it is still counted.
pub fn visible_frames(frames: &[(FrameId, Visibility)], profile: &mut Profile) -> Vec<FrameId> {
    let is_interpreted = |(_, visibility): &(_, _)| *visibility == Visibility::Interpreted;
    let first_interpreted = frames.iter().position(is_interpreted).unwrap_or(0);
    let last_interpreted = frames.iter().rposition(is_interpreted).unwrap_or(0);
    let is_work = |(_, visibility): &(_, _)| {
        !matches!(visibility, Visibility::Forwarding | Visibility::Never)
    };
    let last_work = frames.iter().rposition(is_work).unwrap_or(0);
    let is_embedded =
        frames[..first_interpreted].iter().any(|(_, visibility)| *visibility == Visibility::Always);
    let kept = frames.iter().enumerate().filter_map(|(depth, &(id, visibility))| {
        let is_shown = match visibility {
            Visibility::Always | Visibility::Interpreted => true,
            Visibility::Forwarding => depth > last_work,
            Visibility::Unnamed => depth > last_interpreted,
            Visibility::StartUp => is_embedded,
            Visibility::Never => false,
        };
        let frame = profile.frame(id);
        match frame.blame {
            _ if is_shown => Some(id),
            Some(_) => Some(profile.intern(frame.hidden())),
            None => None,
        }
    });
    kept.collect()
}
