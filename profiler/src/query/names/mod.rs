//! Names as people read them, for the graph and the terminal. Files for programs keep full names.

mod native;
mod overloads;
mod packaged;
mod scripts;

pub(super) use self::native::short as short_native_name;
use self::overloads::Overloads;
pub(super) use self::packaged::PackagedFiles;
use self::scripts::ScriptPaths;
use crate::process::command_line::abridged;
use crate::profile::{Frame, Profile, Role};
use crate::text::file_name;

/// The most characters of a command line in a frame's name.
const COMMAND_WIDTH: usize = 60;

#[derive(Default)]
pub struct Names<'a> {
    is_full: bool,
    scripts: ScriptPaths<'a>,
    /// In these, `main.cold` is a function and no piece of `main`.
    packaged: PackagedFiles<'a>,
    overloads: Overloads<'a>,
}

impl<'a> Names<'a> {
    /// With `is_full`, names stay as folded stacks have them.
    pub fn of(profiles: &[&'a Profile], is_full: bool) -> Self {
        if is_full {
            return Self { is_full, ..Self::default() };
        }
        let frames = || profiles.iter().flat_map(|profile| profile.frames());
        Self {
            is_full,
            scripts: ScriptPaths::of(profiles),
            packaged: PackagedFiles::among(frames()),
            overloads: Overloads::among(frames()),
        }
    }

    pub fn are_full(&self) -> bool {
        self.is_full
    }

    /// The name of the frame's function, without a line.
    pub fn function(&self, frame: &Frame) -> String {
        match frame.file.as_deref() {
            Some(file) if frame.is_script() => {
                format!("{} ({})", frame.name, self.scripts.short(file))
            }
            None if frame.is_script() => without_line(&frame.name),
            _ => self.name(frame),
        }
    }

    /// The frame's line, as `FILE:LINE`.
    pub fn line(&self, frame: &Frame) -> Option<String> {
        let line = frame.line.as_ref()?;
        let file =
            if frame.is_script() { self.scripts.short(&line.file) } else { file_name(&line.file) };
        Some(format!("{file}:{}", line.number))
    }

    /// The name of the frame's function, with its line if it has one.
    pub fn frame(&self, frame: &Frame) -> String {
        if frame.is_script() && frame.file.is_none() {
            return frame.name.to_string();
        }
        self.line(frame)
            .map_or_else(|| self.function(frame), |it| format!("{} ({it})", self.name(frame)))
    }

    /// Whether the compiler has split the frame's code off some function.
    pub fn is_piece(frame: &Frame) -> bool {
        frame.language.is_none() && frame.name.contains(".part.")
    }

    /// Whether `callee` is only a piece of `caller`.
    pub fn is_same_function(&self, caller: &Frame, callee: &Frame) -> bool {
        Self::is_piece(callee)
            && !Self::is_piece(caller)
            && caller.blame.is_none()
            && self.name(caller) == self.name(callee)
    }

    fn name(&self, frame: &Frame) -> String {
        let is_whole_name =
            || frame.name.ends_with(".cold") && self.packaged.names_of(frame).is_some();
        match frame.role {
            _ if self.is_full || frame.unnamed.is_some() => frame.name.to_string(),
            Role::Native if !is_whole_name() => {
                self.overloads.name(frame).unwrap_or_else(|| native::short(&frame.name))
            }
            Role::Kernel => native::short(&frame.name),
            Role::Process if let Some((process, line)) = frame.name.split_once("): ") => {
                format!("{process}): {}", abridged(line, COMMAND_WIDTH))
            }
            _ => frame.name.to_string(),
        }
    }
}

/// Folded stacks have a script's file and line in the name, as in `total (cart.py:6)`.
fn without_line(name: &str) -> String {
    let parts = name.strip_suffix(')').and_then(|name| name.rsplit_once(':'));
    let parts = parts.filter(|(head, line)| head.contains(" (") && line.parse::<u32>().is_ok());
    parts.map_or(name.into(), |(head, _)| format!("{head})"))
}
