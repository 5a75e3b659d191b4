//! Frames for code whose file cannot be asked for a name.

use std::sync::Arc;

use crate::binary::Trouble;
use crate::process::{MappedFile, Unusable};
use crate::profile::{Frame, Note, Role, Unnamed};
use crate::text::file_name;

pub fn unusable_file(file: &MappedFile, reason: Unusable) -> Frame {
    let why = match reason {
        Unusable::Elf32 => return unsupported(),
        Unusable::Overwritten => Unnamed::Changed,
        Unusable::SetAside(_) => Unnamed::SetAside,
        Unusable::Unreadable | Unusable::NotElf => Unnamed::Unreadable,
    };
    let name = format!("[{}]", file_name(&file.shown_path));
    Frame::new(Role::Native, name).in_file(file.shown_path.clone()).unnamed(why)
}

pub fn note_on(file: Arc<str>, trouble: Trouble) -> Note {
    match trouble {
        Trouble::Slow => Note::FileSetAside { file },
        Trouble::NoMemory => Note::NoMemoryForFile { file },
    }
}

pub fn unmapped() -> Frame {
    without_file("[unknown]", Unnamed::Unmapped)
}

pub fn unsupported() -> Frame {
    without_file("[unsupported 32-bit code]", Unnamed::Unsupported)
}

fn without_file(name: &str, why: Unnamed) -> Frame {
    Frame::new(Role::Native, name).in_file(name).unnamed(why)
}
