//! Tells whether one of V8's built-in functions has a frame at an instruction.
//!
//! A built-in makes its frame only on the paths that need one, and leaves by jumping as often as by
//! returning. So the first of these things that any path does says what the state is.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use iced_x86::{FlowControl, Instruction, Mnemonic, Register as Reg};
use profiler_common::aarch64::{self, Flow};
use profiler_common::{Arch, Memory};

use crate::address::ElfAddress;
use crate::binary::{BuiltInFrame, BuiltIns, Elf, Memo, Search, SymbolKind, successors};

const MAX_STEPS: usize = 1024;
/// How much arm64 code is read at once.
const BLOCK_BYTES: u64 = 512;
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
    fn frame_at(&self, address: ElfAddress) -> BuiltInFrame {
        let read = |range| self.elf.bytes(range);
        self.frames.get(address, || match self.elf.arch() {
            Arch::X86_64 => {
                let mut code = Search::new(&read);
                x86_64_frame_at(address, |at| code.decode(at))
            }
            Arch::Aarch64 => {
                let mut blocks = HashMap::default();
                aarch64_frame_at(address, |ElfAddress(at)| {
                    let start = ElfAddress(at - at % BLOCK_BYTES);
                    let block =
                        blocks.entry(start).or_insert_with(|| read(start..start + BLOCK_BYTES));
                    block.read(at % BLOCK_BYTES)
                })
            }
        })
    }

    fn clear_caches(&self) {
        self.frames.clear();
    }
}

fn x86_64_frame_at(
    start: ElfAddress,
    mut decode: impl FnMut(ElfAddress) -> Option<Instruction>,
) -> BuiltInFrame {
    use BuiltInFrame::{CallerHidden, Frameless, Linked};
    let (mut paths, mut seen, mut by_jump) = (vec![(start, Frameless)], HashSet::default(), None);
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

/// Without a frame, the caller stays in x30 whatever is pushed, until a call or a load changes that.
fn aarch64_frame_at(
    start: ElfAddress,
    mut read: impl FnMut(ElfAddress) -> Option<aarch64::Instruction>,
) -> BuiltInFrame {
    use BuiltInFrame::{CallerHidden, Frameless, Linked};
    let (mut paths, mut seen, mut by_jump) = (vec![start], HashSet::default(), None);
    while let Some(at) = paths.pop().filter(|_| seen.len() < MAX_STEPS) {
        let Some(it) = seen.insert(at).then(|| read(at)).flatten() else { continue };
        let (next, by) = (at + 4, |distance| ElfAddress(at.0.wrapping_add_signed(distance)));
        // `add x29, sp, #N`
        let links = it.is(0x9100_03fd, 0xffc0_03ff);
        // `ldr x29, [x29]` or `ldp x29, x30, [x29]`, before a tail call.
        let unlinks = it.is(0xf940_001d, 0xffc0_001f) || it.is(0xa940_7bbd, 0xffc0_7fff);
        // `ldr x30, [sp, ..]` or `ldp xN, x30, [sp, ..]`
        let loads_caller = it.is(0xf840_03fe, 0xfec0_03ff) || it.is(0xa840_7be0, 0xfe40_7fe0);
        let saves_caller = it.is(0xf800_03fe, 0xfec0_03ff) || it.is(0xa800_7be0, 0xfe40_7fe0);
        match it.flow() {
            _ if links || saves_caller => return Frameless,
            _ if unlinks || it == aarch64::Instruction::UNLINK => return Linked,
            _ if it.loaded_record_end().is_some() => return Linked,
            _ if loads_caller => return CallerHidden,
            Flow::Call => return Linked,
            Flow::Return => return Frameless,
            // A `switch` has such a jump too, so any other sign counts for more.
            Flow::ComputedJump => by_jump = Some(Frameless),
            Flow::Jump(distance) => paths.push(by(distance)),
            Flow::Branch(distance) => paths.extend([by(distance), next]),
            Flow::Next => paths.push(next),
            Flow::Stop => {}
        }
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
            (&[&skip_it[..], &jump, &link][..], BuiltInFrame::Frameless),
            (&[&jump[..]], BuiltInFrame::Frameless),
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

    #[test]
    fn an_arm64_built_in_has_its_caller_in_x30_until_it_links_a_frame() {
        use BuiltInFrame::{Frameless, Linked};
        let (code, expected): (Vec<u32>, Vec<_>) = [
            (0xb400_0100, Frameless), // cbz x0, .+32
            (0xa9be_43ff, Frameless), // stp xzr, x16, [sp, #-32]!
            (0xa901_7bfd, Frameless), // stp x29, x30, [sp, #16]
            (0x9100_43fd, Frameless), // add x29, sp, #16
            (0xd280_0020, Linked),    // mov x0, #1
            (0x9400_0010, Linked),    // bl .+64
            (0x9100_03bf, Linked),    // mov sp, x29
            (0xa8c1_7bfd, Linked),    // ldp x29, x30, [sp], #16
            (0xaa02_03f1, Frameless), // mov x17, x2
            (0xd61f_0220, Frameless), // br x17
        ]
        .into_iter()
        .unzip();
        let read = |at: ElfAddress| bytemuck::cast_slice::<_, u8>(&code).read(at.0);
        let starts = (0..code.len() as u64).map(|index| ElfAddress(4 * index));
        assert_eq!(Vec::from_iter(starts.map(|at| aarch64_frame_at(at, read))), expected);
    }
}
