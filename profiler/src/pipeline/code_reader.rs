//! A thread that reads compiled code as soon as the kernel first samples it.
//!
//! The analysis comes up to a second later, when the code may have been freed.

use std::io::{self, PipeWriter};
use std::thread;

use crate::runtime::ReadAhead;
use crate::sampler::NewPlaces;

/// The thread ends when this is dropped.
pub struct CodeReader {
    _keeps_running: PipeWriter,
}

impl CodeReader {
    pub fn start(mut places: NewPlaces, reader: ReadAhead) -> io::Result<Self> {
        let (stop, _keeps_running) = io::pipe()?;
        thread::Builder::new().name("code-reader".into()).spawn(move || {
            while let Some(place) = places.next(&stop) {
                if let Some(reply) = reader.read(&place) {
                    places.reply(&place, reply);
                }
            }
        })?;
        Ok(Self { _keeps_running })
    }
}
