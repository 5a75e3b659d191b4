//! Follows arm64 code. A return address that is still in x30 counts as one more word.

use foldhash::HashSet;
use profiler_common::Memory;
use profiler_common::aarch64::{Flow, Instruction};
use profiler_common::runtime::BYTES_ON_ENTRY;

const MAX_INSTRUCTIONS: usize = 16_384;

/// What the code has done since the start. Places on the stack count from its stack pointer there.
#[derive(Clone, Copy, Default)]
struct Path {
    offset: u64,
    popped: i64,
    /// Where the first record ends that was stored, and the last that was loaded.
    stored_record: Option<i64>,
    loaded_record: Option<i64>,
}

pub fn at(code: &[u8], start: u32, recorded: u32, has_scope: impl Fn(u32) -> bool) -> Option<u32> {
    let mut paths = vec![Path { offset: start.into(), ..Path::default() }];
    let mut seen = HashSet::default();
    for _ in 0..MAX_INSTRUCTIONS {
        let path = paths.pop()?;
        let Some(it) = code.read::<Instruction>(path.offset) else { continue };
        let by = |distance| Path { offset: path.offset.wrapping_add_signed(distance), ..path };
        let (next, offset) = (by(Instruction::BYTES.cast_signed()), path.offset as u32);
        match it.flow() {
            // The JVM's own routines are jumped to as if the method's caller had called them.
            Flow::Return | Flow::ComputedJump => return path.size_at_exit(),
            Flow::Jump(distance) if by(distance).offset >= code.len() as u64 => {
                return path.size_at_exit();
            }
            Flow::Call if has_scope(next.offset as u32) => return path.size_in_frame(recorded),
            Flow::Call => paths.push(next),
            Flow::Jump(distance) if seen.insert(offset) => paths.push(by(distance)),
            Flow::Branch(distance) if seen.insert(offset) => paths.extend([by(distance), next]),
            Flow::Next if is_poll(it) && has_scope(offset) => return path.size_in_frame(recorded),
            Flow::Next => paths.extend(next.after(it)),
            _ => {}
        }
    }
    None
}

pub fn starts_with_poll(code: &[u8]) -> bool {
    code.read(0).is_some_and(is_poll)
}

/// `ldr wzr, [xN]`
fn is_poll(it: Instruction) -> bool {
    it.is(0xb940_001f, 0xffff_fc1f)
}

impl Path {
    /// None if the stack pointer gets a value that the code does not show.
    fn after(self, it: Instruction) -> Option<Self> {
        let place = |end: Option<i64>| Some(self.popped + end?);
        Some(Self {
            popped: self.popped + it.bytes_popped()?,
            stored_record: self.stored_record.or(place(it.stored_record_end())),
            loaded_record: place(it.loaded_record_end()).or(self.loaded_record),
            ..self
        })
    }

    fn size_in_frame(self, recorded: u32) -> Option<u32> {
        let end = self.popped + i64::from(recorded);
        size(end, self.stored_record == Some(end))
    }

    fn size_at_exit(self) -> Option<u32> {
        let end = Some(self.popped);
        size(self.popped, self.stored_record == end || self.loaded_record != end)
    }
}

fn size(end: i64, has_caller_in_x30: bool) -> Option<u32> {
    let end = u32::try_from(end).ok().filter(|end| end.is_multiple_of(16))?;
    Some(end + if has_caller_in_x30 { BYTES_ON_ENTRY as u32 } else { 0 }).filter(|&it| it > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares the size at each instruction, for a frame of 32 bytes.
    #[track_caller]
    fn assert_sizes(method: &[(u32, Option<u32>)], scopes: &[u32]) {
        let (code, expected): (Vec<_>, Vec<_>) = method.iter().copied().unzip();
        let size =
            |index| at(bytemuck::cast_slice(&code), 4 * index, 32, |it| scopes.contains(&it));
        assert_eq!(Vec::from_iter((0..code.len() as u32).map(size)), expected);
    }

    #[test]
    fn a_call_of_the_jvm_counts_what_is_pushed_for_it() {
        let method = [
            (0xd100_83ff, Some(8)),  // sub sp, sp, #32
            (0xa901_7bfd, Some(40)), // stp x29, x30, [sp, #16]
            (0xa9bf_27ff, Some(32)), // stp xzr, x9, [sp, #-16]!
            (0xd63f_0100, Some(48)), // blr x8
            (0x9100_43ff, Some(48)), // add sp, sp, #16
            (0xa941_7bfd, Some(32)), // ldp x29, x30, [sp, #16]
            (0x9100_83ff, Some(40)), // add sp, sp, #32
            (0xd65f_03c0, Some(8)),  // ret
        ];
        assert_sizes(&method, &[]);
    }

    #[test]
    fn a_call_to_java_has_the_recorded_size_and_a_restored_stack_pointer_none() {
        let method = [
            (0xa9bf_7bfd, Some(8)),  // stp x29, x30, [sp, #-16]!
            (0xd100_43ff, Some(16)), // sub sp, sp, #16
            (0x9400_0010, Some(32)), // bl .+64
            (0x9100_03bf, None),     // mov sp, x29
            (0xa8c1_7bfd, Some(16)), // ldp x29, x30, [sp], #16
            (0x1400_0010, Some(8)),  // b .+64
        ];
        assert_sizes(&method, &[12]);
    }
}
