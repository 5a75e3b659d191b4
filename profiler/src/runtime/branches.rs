//! Where generated code jumps, on either architecture.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use profiler_common::aarch64::{self, Flow};
use profiler_common::{Arch, Memory};

/// One instruction. Places are offsets in the code.
pub struct Branching {
    pub bytes: Range<u32>,
    /// Where the instruction may jump to, if it names the place.
    pub target: Option<u32>,
    /// Whether the next instruction may run after it.
    pub goes_on: bool,
}

/// The instructions of `code`, from `start` to its end.
pub fn decode(arch: Arch, code: &[u8], start: u32) -> impl Iterator<Item = Branching> {
    let rest = code.get(start as usize..).unwrap_or_default();
    let mut x86_64 = Decoder::with_ip(64, rest, start.into(), DecoderOptions::NONE);
    let mut offsets = (start..).step_by(aarch64::Instruction::BYTES as usize);
    std::iter::from_fn(move || match arch {
        Arch::X86_64 => x86_64.can_decode().then(|| of_x86_64(&x86_64.decode())),
        Arch::Aarch64 => offsets.next().and_then(|at| Some(of_aarch64(code.read(at.into())?, at))),
    })
}

fn of_x86_64(it: &iced_x86::Instruction) -> Branching {
    use FlowControl::{Call, ConditionalBranch, IndirectCall, Next, UnconditionalBranch};
    let flow = it.flow_control();
    let jumps = matches!(flow, ConditionalBranch | UnconditionalBranch);
    Branching {
        bytes: it.ip32()..it.next_ip32(),
        target: it.near_branch_target().try_into().ok().filter(|_| jumps),
        goes_on: matches!(flow, Next | ConditionalBranch | Call | IndirectCall),
    }
}

fn of_aarch64(it: aarch64::Instruction, at: u32) -> Branching {
    let flow = it.flow();
    let target = match flow {
        Flow::Jump(distance) | Flow::Branch(distance) => at.checked_add_signed(distance as i32),
        _ => None,
    };
    let goes_on = matches!(flow, Flow::Next | Flow::Call | Flow::Branch(_));
    Branching { bytes: at..at + aarch64::Instruction::BYTES as u32, target, goes_on }
}
