//! Go's function table, in a file that is small enough to be mutated all over.

use super::binary::open;
use crate::address::{ElfAddress, StackEntry};

const CODE: std::ops::Range<u64> = 1024..1088;

pub fn run(bytes: &[u8]) {
    names(bytes);
}

/// The names at each address of the seed's code.
fn names(bytes: &[u8]) -> Option<Vec<String>> {
    let (binary, mut names) = (open(bytes)?, Vec::new());
    let table = binary.runtime.table().filter(|table| table.is_readable())?;
    table.unwind_entries().for_each(drop);
    for address in CODE.map(ElfAddress) {
        binary.sites.at(StackEntry::InstructionPointer(address));
        binary.sites.at(StackEntry::ReturnAddress(address));
        let frames = table.source_frames(address);
        names.extend(frames.into_iter().flatten().map(|frame| frame.name));
    }
    Some(names)
}

/// A file with one segment, and one function with an inlined call.
pub fn seed() -> Vec<u8> {
    with_function_data_in(40)
}

/// `word` is the place of `gofunc` in the module.
fn with_function_data_in(word: usize) -> Vec<u8> {
    let mut file = vec![0; CODE.end as usize];
    let mut put = |at: usize, bytes: &[u8]| file[at..][..bytes.len()].copy_from_slice(bytes);
    let words = |words: &[u64]| bytemuck::cast_slice::<_, u8>(words).to_vec();
    let halves = |halves: &[u32]| bytemuck::cast_slice::<_, u8>(halves).to_vec();
    // The ELF header, the segment, the module's section and that of the sections' names.
    put(0, b"\x7fELF\x02\x01\x01");
    put(16, &words(&[0x1_003e_0002, 0, 64, 128, 0x38_0040 << 32, 0x2_0003_0040_0001]));
    put(64, &words(&[0x5_0000_0001, 0, 0, 0, CODE.end, CODE.end]));
    put(192, &words(&[0x1_0000_0001, 0, 336, 336, 384]));
    put(256, &words(&[0x3_0000_0000, 0, 0, 320, 12]));
    put(320, b"\0.go.module\0");
    // The module, and what it points to. The words around `gofunc` point to zeros.
    put(336, &words(&[720, 728, 16, 16, 760, 0, 0, 768, 0, 0, 784, 0, 0, 832, 0, 0, 960, 2]));
    put(336 + 8 * 21, &words(&[CODE.end, CODE.start]));
    put(336 + 8 * 38, &words(&[1000; 10]));
    put(336 + 8 * word, &words(&[984]));
    put(720, b"\xf1\xff\xff\xff\0\0\x01\x08main.f\0main.g\0");
    put(768, b"main.go\0");
    put(784, &[0, 2, 64, 0, 0, 32, 2, 32, 0]);
    put(832, &halves(&[0, 0, 0, 0, 1, 1, 1, 3, 0, 0, 4 << 24, 0, 0, 4]));
    put(960, &halves(&[0, 0, 64, 0]));
    put(984, &halves(&[0, 7, 0, 0]));
    file
}

#[cfg(test)]
mod tests {
    use super::{names, seed, with_function_data_in};

    #[test]
    fn inlined_calls_are_found_before_and_from_go_1_27() {
        for file in [seed(), with_function_data_in(43)] {
            assert_eq!(names(&file).unwrap().last_chunk().unwrap(), &["main.f", "main.g"]);
        }
    }

    #[test]
    fn an_unknown_layout_is_refused() {
        assert_eq!(names(&with_function_data_in(45)), None);
        // A new field in a function's record, and one in that of an inlined call.
        for record in [832..892, 984..996] {
            let mut file = seed();
            file.copy_within(record.clone(), record.start + 4);
            assert_eq!(names(&file), None, "{record:?}");
        }
    }
}
