//! Completes a version's layout from a running VM, and holds all of it against what every VM has:
//! an object of the class `RubyVM`, the symbol `+`, and a main thread whose first frame is `<main>`.

use bytemuck::Zeroable;
use profiler_common::ruby::{
    BODY_LABEL, ClassReader, ISEQ_BODY, ISEQ_OF_FRAME, Layout, Process, RACTOR_OF_THREAD,
    RACTORS_OF_VM, VM_OF_THREAD,
};
use profiler_common::{Memory, Text};

use super::landmarks::Landmarks;
use crate::address::ElfAddress;

/// `rb_vm_t.ractor.main_thread`
const MAIN_THREAD: u16 = 40;
/// `rb_execution_context_t.thread_ptr`
const THREAD_OF_CONTEXT: u16 = 48;
/// No member that is searched for is further into its structure.
const MAX_OFFSET: u16 = 1024;
/// Between a thread's two arrays of pending interrupts and its `unblock`, there is only a mutex.
const UNBLOCK_AFTER_INTERRUPTS: u16 = 2 * 8 + 40;
/// The sizes that the C stack of a thread or a fiber can have.
const STACK_BYTES: std::ops::Range<u64> = 16 << 10..1 << 47;

pub enum Calibration {
    /// The process has no VM yet, or no longer.
    NoVm,
    /// A VM that is still being set up looks so too, for a moment.
    Misfit,
    Fits(Process),
}

pub struct Calibrator<'a, M> {
    pub landmarks: &'a Landmarks,
    pub load_bias: u64,
    pub memory: &'a M,
}

impl<M: Memory> Calibrator<'_, M> {
    pub fn run(&self, layout: Layout) -> Calibration {
        let mut vms = self.values(&self.landmarks.vm_pointers);
        let Some((vm, thread)) = vms.find_map(|vm| Some((vm, self.main_thread(vm)?))) else {
            return Calibration::NoVm;
        };
        let evaluation = self.load_bias.wrapping_add(self.landmarks.evaluation.start.0);
        let process = Process { evaluation, vm, layout, ..Process::default() };
        let process = (self.with_threads(process, thread))
            .filter(|it| self.has_main_frame(&it.layout, thread) == Some(true))
            .and_then(|it| self.with_symbols(it))
            .and_then(|it| self.with_classes(it));
        process.map_or(Calibration::Misfit, Calibration::Fits)
    }

    /// None unless `vm` is a VM that has its Ruby object, which it gets late.
    fn main_thread(&self, vm: u64) -> Option<u64> {
        let thread = self.memory.field(vm, MAIN_THREAD)?;
        let is_linked = self.memory.field(thread, VM_OF_THREAD) == Some(vm);
        (is_linked && self.memory.read::<u64>(vm)? != 0).then_some(thread)
    }

    /// The main thread is the first of the first ractor, so its neighbours are the lists' heads.
    fn with_threads(&self, mut process: Process, thread: u64) -> Option<Process> {
        let (memory, layout) = (self.memory, &mut process.layout);
        let ractor: u64 = memory.field(thread, RACTOR_OF_THREAD)?;
        let in_ractor = |link: u64| {
            u16::try_from(link.wrapping_sub(ractor)).ok().filter(|&offset| offset < MAX_OFFSET)
        };
        layout.ractor_node = in_ractor(memory.field(process.vm, RACTORS_OF_VM)?)?;
        layout.ractor_threads = in_ractor(memory.field(thread, 8)?)?;
        let is_array = |it| Layout::is_hidden_array(memory, it);
        let has_arrays = |&at: &u16| {
            memory.field::<[u64; 2]>(thread, at).is_some_and(|it| it.map(is_array) == [true; 2])
        };
        layout.thread_unblock = offsets().find(has_arrays)? + UNBLOCK_AFTER_INTERRUPTS;
        Some(process)
    }

    fn has_main_frame(&self, layout: &Layout, thread: u64) -> Option<bool> {
        let memory = self.memory;
        let context: u64 = memory.field(thread, layout.thread_context)?;
        let [stack, words, innermost, tag]: [u64; 4] = memory.read(context)?;
        let [top, _, bytes]: [u64; 3] = memory.field(context, layout.context_stack)?;
        let end = stack.wrapping_add(words.wrapping_mul(8));
        let outermost = end.wrapping_sub(layout.frame_bytes.into());
        let label = match memory.field(outermost, ISEQ_OF_FRAME)? {
            // A fiber's first frame has no code.
            0 => None,
            iseq => Some(memory.field(memory.field(iseq, ISEQ_BODY)?, BODY_LABEL)?),
        };
        // A tag is a local variable of a C function.
        Some(
            memory.field(context, THREAD_OF_CONTEXT) == Some(thread)
                && STACK_BYTES.contains(&bytes)
                && (tag == 0 || top.wrapping_sub(tag) < bytes)
                && end.wrapping_sub(innermost).is_multiple_of(layout.frame_bytes.into())
                && label.is_none_or(|label| self.reads(layout, label, "<main>")),
        )
    }

    fn with_symbols(&self, process: Process) -> Option<Process> {
        let tables = self.addresses(&self.landmarks.symbol_tables);
        tables.map(|symbols| Process { symbols, ..process }).find(|it| {
            let plus = it.name_of_id(self.memory, b'+'.into());
            plus.is_some_and(|name| self.reads(&it.layout, name, "+"))
        })
    }

    fn with_classes(&self, process: Process) -> Option<Process> {
        let class = self.memory.field(self.memory.read(process.vm)?, 8)?;
        let names_vm = |it: &Process| {
            let name = ClassReader::zeroed().name(it, self.memory, class);
            name.is_some_and(|name| self.reads(&it.layout, name, "RubyVM"))
        };
        if process.layout.class_path != 0 {
            return Some(process).filter(names_vm);
        }
        let is_class_path = |&id: &u64| {
            let name = process.name_of_id(self.memory, id);
            name.is_some_and(|name| self.reads(&process.layout, name, "__classpath__"))
        };
        let class_path_id = self.values(&self.landmarks.class_path_ids).find(is_class_path)?;
        let usual = process.layout.vm_shapes;
        let mut candidates = [usual].into_iter().chain(offsets().filter(|_| usual != 0));
        candidates.find_map(|vm_shapes| {
            let layout = Layout { vm_shapes, ..process.layout };
            Some(Process { class_path_id, layout, ..process }).filter(names_vm)
        })
    }

    fn reads(&self, layout: &Layout, string: u64, expected: &str) -> bool {
        let mut text = Text::zeroed();
        layout.copy_string(self.memory, string, &mut text, &mut 0).is_some()
            && bytemuck::bytes_of(&text.words).get(..text.bytes as usize)
                == Some(expected.as_bytes())
    }

    fn addresses(&self, variables: &[ElfAddress]) -> impl Iterator<Item = u64> {
        variables.iter().map(|variable| self.load_bias.wrapping_add(variable.0))
    }

    fn values(&self, variables: &[ElfAddress]) -> impl Iterator<Item = u64> {
        self.addresses(variables).filter_map(|address| self.memory.read(address))
    }
}

fn offsets() -> impl Iterator<Item = u16> {
    (0..MAX_OFFSET).step_by(8)
}
