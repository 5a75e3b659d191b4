//! Tells whether one of V8's built-in functions has a frame at an instruction.
//!
//! A built-in makes its frame only on the paths that need one, and leaves by jumping as often as by
//! returning. So the first of these things that any path does says what the state is.

use std::sync::Arc;

use foldhash::HashSet;
use iced_x86::{FlowControl, Instruction, Mnemonic, Register as Reg};
use profiler_common::Arch;

use crate::address::ElfAddress;
use crate::binary::{BuiltInFrame, BuiltIns, Elf, Memo, Search, SymbolKind, successors};

const MAX_STEPS: usize = 1024;
/// The methods of `v8::Isolate`, which any version of V8 has.
const ISOLATE_METHODS: &str = "_ZN2v87Isolate";

pub struct V8BuiltIns {
    elf: Arc<Elf>,
    frames: Memo<ElfAddress, BuiltInFrame>,
}

impl V8BuiltIns {
    /// None if the file has no V8.
    pub fn of(elf: &Arc<Elf>) -> Option<Self> {
        let has_v8 = !elf.find_by_prefix(SymbolKind::Functions, &[ISOLATE_METHODS]).is_empty();
        has_v8.then(|| Self { elf: elf.clone(), frames: Memo::new(elf) })
    }
}

impl BuiltIns for V8BuiltIns {
    fn frame_at(&self, address: ElfAddress) -> Option<BuiltInFrame> {
        let read = |range| self.elf.bytes(range);
        let search = || {
            let mut code = Search::new(&read);
            x86_64_frame_at(address, |at| code.decode(at))
        };
        (self.elf.arch() == Arch::X86_64).then(|| self.frames.get(address, search))
    }

    fn clear_caches(&self) {
        self.frames.clear();
    }
}

fn x86_64_frame_at(
    start: ElfAddress,
    mut decode: impl FnMut(ElfAddress) -> Option<Instruction>,
) -> BuiltInFrame {
    use BuiltInFrame::{CallerHidden, CallerOnTop, Linked};
    let (mut paths, mut seen, mut by_jump) = (vec![(start, CallerOnTop)], HashSet::default(), None);
    while let Some((at, mut frameless)) = paths.pop().filter(|_| seen.len() < MAX_STEPS) {
        let Some(it) = seen.insert(at).then(|| decode(at)).flatten() else { continue };
        match (it.mnemonic(), it.op0_register(), it.op1_register()) {
            (Mnemonic::Mov, Reg::RBP, Reg::RSP) => return CallerHidden,
            (Mnemonic::Call | Mnemonic::Leave, ..)
            | (Mnemonic::Pop | Mnemonic::Mov, Reg::RBP, _)
            | (Mnemonic::Mov, Reg::RSP, Reg::RBP) => return Linked,
            (Mnemonic::Ret, ..) | (Mnemonic::Push, Reg::RBP, _) => return frameless,
            // A `switch` has such a jump too, so any other sign counts for more.
            _ if it.flow_control() == FlowControl::IndirectBranch => {
                by_jump = by_jump.or(Some(frameless));
            }
            (_, Reg::RSP, _) if it.mnemonic() != Mnemonic::Cmp => frameless = CallerHidden,
            _ if it.stack_pointer_increment() != 0 => frameless = CallerHidden,
            _ => {}
        }
        paths.extend(successors(&it).map(|next| (next, frameless)));
    }
    by_jump.unwrap_or(Linked)
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    #[test]
    fn the_first_sign_on_any_path_tells() {
        let (jump, skip_it, link, call) = ([0xff, 0xe1], [0x75, 0x02], [0x55], [0xff, 0xd1]);
        for (code, expected) in [
            (&[&skip_it[..], &jump, &link][..], BuiltInFrame::CallerOnTop),
            (&[&jump[..]], BuiltInFrame::CallerOnTop),
            (&[&[0x51][..], &jump], BuiltInFrame::CallerHidden),
            (&[&skip_it[..], &jump, &call], BuiltInFrame::Linked),
            (&[&[0x48, 0x8b, 0x6d, 0x00][..], &jump], BuiltInFrame::Linked),
            (&[&[0x51][..], &[0x48, 0x8b, 0xe5], &[0x5d, 0xc3]], BuiltInFrame::Linked),
        ] {
            let code = code.concat();
            let decode = |at: ElfAddress| {
                let rest = code.get(at.0 as usize..)?;
                Some(Decoder::with_ip(64, rest, at.0, DecoderOptions::NONE).decode())
            };
            assert_eq!(x86_64_frame_at(ElfAddress(0), decode), expected, "{code:x?}");
        }
    }
}
