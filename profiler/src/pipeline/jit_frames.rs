//! The frames of generated code. A runtime may name its code late: the JVM does so as it exits.

use std::sync::Arc;

use foldhash::HashMap;

use crate::process::PerfMapPlace;
use crate::profile::{Frame, FrameId, FrameKind, Profile, Unnamed};
use crate::symbolize::PerfMap;

const JIT: &str = "[jit]";
/// Past this many addresses of one process, more are not kept waiting for a name.
const MAX_WAITING: usize = 100_000;

#[derive(Default)]
pub struct JitFrames {
    /// By the address of the process's `PerfMapPlace`, which its map keeps alive.
    processes: HashMap<usize, JitProcess>,
    placeholders: u64,
}

struct JitProcess {
    map: PerfMap,
    is_fresh: bool,
    /// Addresses without a name so far, each with a frame of its own to stand in.
    waiting: HashMap<u64, FrameId>,
}

impl JitFrames {
    pub fn get(
        &mut self,
        place: Option<&Arc<PerfMapPlace>>,
        address: u64,
        profile: &mut Profile,
    ) -> FrameId {
        let Some(place) = place else { return profile.intern(frame(None)) };
        let process =
            self.processes.entry(Arc::as_ptr(place).addr()).or_insert_with(|| JitProcess {
                map: PerfMap::new(place.clone()),
                is_fresh: false,
                waiting: HashMap::default(),
            });
        if !std::mem::replace(&mut process.is_fresh, true) {
            process.map.refresh();
        }
        let name = process.map.name_at(address);
        if name.is_some() || process.waiting.len() >= MAX_WAITING {
            return profile.intern(frame(name));
        }
        *process.waiting.entry(address).or_insert_with(|| {
            self.placeholders += 1;
            profile.intern(Frame::new(FrameKind::Jit, self.placeholders.to_string()))
        })
    }

    /// Gives the waiting addresses of ended processes, or of `all`, the best name there will be.
    pub fn settle(&mut self, all: bool, profile: &mut Profile) {
        let mut replacements = HashMap::default();
        self.processes.retain(|_, process| {
            process.is_fresh = false;
            let has_ended = process.map.is_orphaned();
            if (all || has_ended) && !process.waiting.is_empty() {
                process.map.refresh();
                for (address, placeholder) in process.waiting.drain() {
                    let named = profile.intern(frame(process.map.name_at(address)));
                    replacements.insert(placeholder, named);
                }
            }
            !has_ended
        });
        if !replacements.is_empty() {
            profile.replace_frames(&replacements);
        }
    }
}

fn frame(name: Option<&Arc<str>>) -> Frame {
    match name {
        Some(name) => Frame::new(FrameKind::Jit, &**name).in_file(JIT),
        None => Frame::new(FrameKind::Jit, JIT).in_file(JIT).unnamed(Unnamed::NoPerfMap),
    }
}
