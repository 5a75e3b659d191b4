//! Checks a layout against a running process, as a patched build can move a member.

use profiler_common::Memory;
use profiler_common::php::{
    CallFrame, FunctionHead, Instructions, Layout, Process, Source, ZendString,
};

/// The process runs meanwhile, so only a fault that every reading shows is one of the layout.
const READINGS: usize = 16;
const FRAMES_CHECKED: usize = 8;

/// Whether the process agrees with its layout. None if it has ended, or runs no script.
pub fn fits_process(process: &Process, memory: &impl Memory) -> Option<bool> {
    for _ in 0..READINGS {
        if some_frame_fits(process, memory)? {
            return Some(true);
        }
    }
    // The readings also fail in a process that is ending.
    memory.read::<u8>(process.executor).map(|_| false)
}

fn some_frame_fits(
    Process { executor, layout, .. }: &Process,
    memory: &impl Memory,
) -> Option<bool> {
    let mut next: u64 = memory.field(*executor, layout.current_frame)?;
    let mut has_misfit = false;
    for _ in 0..FRAMES_CHECKED {
        if next == 0 {
            break;
        }
        let Some(frame) = memory.read::<CallFrame>(next) else { return Some(false) };
        let head = memory.read::<FunctionHead>(frame.function);
        if head.is_some_and(|it| it.is_script())
            && script_fits(layout, memory, &frame) == Some(true)
        {
            return Some(true);
        }
        has_misfit |= frame.function != 0 && !head.is_some_and(|it| it.is_built_in());
        next = frame.caller;
    }
    has_misfit.then_some(false)
}

/// Ties the frame to its function's bytecode, and that to the function's lines. A frame that has
/// saved no instruction yet is held to its function's first one.
fn script_fits(layout: &Layout, memory: &impl Memory, frame: &CallFrame) -> Option<bool> {
    let source: Source = memory.field(frame.function, layout.source)?;
    ZendString::at(memory, source.file)?;
    let instructions = Instructions::of(layout, memory, frame.function)?;
    let first = || instructions.at(memory, memory.field(frame.function, layout.instructions)?);
    let instruction = instructions.at(memory, frame.instruction).or_else(first)?;
    Some(source.first_line > 0 && source.has_line(instruction.line))
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_moved_member_does_not_fit() {
        let (frame, function, file, instructions) = (16, 80, 160, 192);
        let mut words = [0_u64; 32];
        for (address, word) in [
            (8, frame),
            (frame, instructions),
            (frame + 24, function),
            (function, 2),
            (function + 24, 1),
            (function + 32, instructions),
            (function + 40, file),
            (function + 48, 9 << 32 | 3),
            (file, 6 << 32),
            (instructions + 24, 5),
        ] {
            words[address as usize / 8] = word;
        }
        let layout = Layout {
            current_frame: 8,
            instruction_count: 24,
            instructions: 32,
            source: 40,
            ..Layout::zeroed()
        };
        let memory: &[u8] = bytemuck::bytes_of(&words);
        let fits = |layout| fits_process(&Process { layout, ..Process::zeroed() }, &memory);
        assert_eq!(fits(layout), Some(true));
        assert_eq!(fits(Layout { source: 32, ..layout }), Some(false));
        assert_eq!(fits(Layout { instructions: 40, ..layout }), Some(false));
        assert_eq!(fits(Layout { current_frame: 0, ..layout }), None);
    }
}
