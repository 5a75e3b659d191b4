//! A thread that reads compiled code as soon as the kernel first samples it.
//!
//! The analysis comes up to a second later, when the code may have been freed.

use std::io::{self, PipeWriter};
use std::thread;

use crate::runtime::{CompiledCode, Reply};
use crate::sampler::NewPlaces;

/// The thread ends when this is dropped.
pub struct CodeReader {
    _keeps_running: PipeWriter,
}

impl CodeReader {
    pub fn start(mut places: NewPlaces, code: CompiledCode) -> io::Result<Self> {
        let (stop, _keeps_running) = io::pipe()?;
        thread::Builder::new().name("code-reader".into()).spawn(move || {
            while let Some(place) = places.next(&stop) {
                match code.read_ahead(&place) {
                    Some(Reply::FrameSize(size)) => places.correct(size),
                    Some(Reply::Watch(watch)) => places.watch(&place, watch),
                    None => {}
                }
            }
        })?;
        Ok(Self { _keeps_running })
    }
}
