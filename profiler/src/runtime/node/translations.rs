//! The frames that V8 would build if it deoptimized code during a call.
//!
//! Before V8 14, Maglev records no positions, so only these frames say which calls it has inlined.
//! Each call has a *translation*: a list of operations, of which some begin a frame. To save room, a
//! translation may refer to runs of operations at the same places in an earlier one.

use prost::encoding::decode_varint;

/// The first two opcodes begin a frame of the interpreter, and the next two one of a built-in function.
const INTERPRETED_FRAMES: usize = 2;
const JAVASCRIPT_FRAMES: usize = 4;
/// Far more than the registers of a few functions.
const MAX_OPERATIONS: usize = 1 << 14;

/// How many operands each opcode has. The last one repeats a run of the earlier translation.
#[derive(Clone, Copy)]
pub struct Opcodes(&'static [u8]);

impl Opcodes {
    pub const V8_12_4: Self = Self(&[
        5, 3, 3, 3, 2, 1, 3, 4, 3, 2, 1, 0, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
        1, 1, 0, 1, 1, 1, 1, 1, 2, 1,
    ]);
    pub const V8_13_6: Self = Self(&[
        6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
        1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1,
    ]);

    /// The index among the literals of each interpreted frame's function, the outermost first.
    pub fn functions(self, translations: &[u8], start: usize) -> Option<Vec<u32>> {
        let mut own = translations.get(start..)?;
        let Operation { operands: [bytes_back, _, frames], .. } = self.next(&mut own)?;
        let mut earlier = translations.get(start.checked_sub(bytes_back.try_into().ok()?)?..)?;
        self.next(&mut earlier)?;
        let (mut functions, mut frames_left, mut repeats) = (Vec::new(), frames >> 1, 0);
        for _ in 0..MAX_OPERATIONS {
            if frames_left == 0 {
                return Some(functions);
            }
            let in_earlier = self.next(&mut earlier).filter(|_| bytes_back > 0);
            let mut operation = if repeats == 0 { self.next(&mut own)? } else { in_earlier? };
            if operation.opcode == self.repetition() {
                (repeats, operation) = (operation.operands[0], in_earlier?);
            }
            repeats = repeats.saturating_sub(1);
            frames_left -= u64::from(operation.opcode < JAVASCRIPT_FRAMES);
            if operation.opcode < INTERPRETED_FRAMES {
                // The lowest bit of a signed operand is its sign.
                functions.push((operation.operands[1] >> 1).try_into().ok()?);
            }
        }
        None
    }

    fn repetition(self) -> usize {
        self.0.len() - 1
    }

    fn next(self, bytes: &mut &[u8]) -> Option<Operation> {
        let (opcode, mut operands) = (usize::from(*bytes.split_off_first()?), [0; 3]);
        let Some(&count) = self.0.get(opcode) else {
            // A byte past the last opcode is a short run, with its length.
            operands[0] = (opcode - self.0.len()) as u64;
            return Some(Operation { opcode: self.repetition(), operands });
        };
        for index in 0..count.into() {
            let value = decode_varint(bytes).ok()?;
            operands.get_mut(index).into_iter().for_each(|operand: &mut u64| *operand = value);
        }
        Some(Operation { opcode, operands })
    }
}

#[derive(Clone, Copy)]
struct Operation {
    opcode: usize,
    /// The first three.
    operands: [u64; 3],
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first translation has the frames of literals 0 and 3, each with a value. The second repeats
    /// two operations, and then has a frame of literal 5.
    const TRANSLATIONS: [u8; 29] = [
        14, 0, 4, 4, 1, 8, 0, 2, 2, 37, 1, 8, 6, 2, 2, 38, 2, //
        14, 17, 4, 4, 47, 1, 8, 10, 2, 2, 38, 2,
    ];

    #[test]
    fn a_translation_gives_its_frames_whether_it_has_or_repeats_them() {
        let functions = |start| Opcodes::V8_13_6.functions(&TRANSLATIONS, start);
        assert_eq!([functions(0), functions(17)], [Some(vec![0, 3]), Some(vec![0, 5])]);
    }

    #[test]
    fn a_translation_that_is_cut_off_gives_no_frames() {
        for length in 17..27 {
            assert_eq!(Opcodes::V8_13_6.functions(&TRANSLATIONS[..length], 17), None);
        }
    }
}
