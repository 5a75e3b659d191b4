//! Recognizes where greenlet, which gevent and eventlet are built on, switches stacks.
//!
//! All greenlets of a thread run on its one stack, and are copied in and out of it. So the memory
//! above a greenlet's first frame holds real frames, but they are those of whoever ran there last.

use std::sync::{Arc, OnceLock};

use memchr::memmem;

use super::boundary::Boundary;
use super::landmarks::{Landmark, Landmarks};
use crate::address::ElfAddress;
use crate::binary::elf::{Elf, SymbolKind};

const FIRST_FRAME: &str = "inner_bootstrap";
/// `g_initialstub` returns twice: in the greenlet that it starts, and in the one that called it.
const SWITCHING: [&str; 3] = ["slp_", "g_switchstack", "g_initialstub"];

pub struct Greenlet {
    elf: Arc<Elf>,
    landmarks: Arc<Landmarks>,
    /// Each boundary, by where its function starts.
    boundaries: OnceLock<Vec<(ElfAddress, Boundary)>>,
}

impl Greenlet {
    pub fn new(elf: Arc<Elf>, landmarks: Arc<Landmarks>) -> Self {
        Self { elf, landmarks, boundaries: OnceLock::default() }
    }

    pub fn boundary_at(&self, address: ElfAddress) -> Option<Boundary> {
        if !self.landmarks.has(Landmark::GreenletModule) || self.elf.is_plt(address) {
            return None;
        }
        let Some(function) = self.elf.bounds().at(address) else {
            // In a stripped module, any function without a symbol may switch stacks.
            return Some(Boundary::StackSwitch);
        };
        let boundaries = self.boundaries.get_or_init(|| {
            let found = self.elf.find(SymbolKind::Functions, |name| boundary_of(name).is_some());
            let found =
                found.iter().map(|it| Some((it.range.start, boundary_of(it.name.as_bytes())?)));
            found.flatten().collect()
        });
        let index = boundaries.binary_search_by_key(&function.start, |&(start, _)| start).ok()?;
        Some(boundaries[index].1)
    }
}

fn boundary_of(name: &[u8]) -> Option<Boundary> {
    let has = |part: &str| memmem::find(name, part.as_bytes()).is_some();
    let switch = || SWITCHING.into_iter().any(has).then_some(Boundary::StackSwitch);
    has(FIRST_FRAME).then_some(Boundary::CoroutineStart).or_else(switch)
}
