//! The walkers of `profiler-common`, on arbitrary memory, registers, tables and layouts.

use bytemuck::{Pod, Zeroable};
use profiler_common::runtime::{self, hotspot};
use profiler_common::section::{Sections, UserEntry};
use profiler_common::unwind::{ADDRESS_MASK, Cursor, Node, NodeKey, Page, Rule, Tables};
use profiler_common::{
    Arch, Assignment, CodeObject, KernelSettings, Memory, OwnIds, Placement, SampleDraft,
    SampleRecord, WalkHost, Walker, interpreted, python,
};

use crate::runtime::code_objects::CodeObjects;

pub fn native(memory: &[u8]) {
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let mut host = ArbitraryHost::new(memory, arch);
        Cursor::zeroed().add_frames(&mut host);
        assert!(host.sections().get::<UserEntry>().iter().all(|it| it.0 & ADDRESS_MASK != 0));
    }
}

pub fn python(memory: &[u8], layout: python::Layout) {
    let process = python::Process { runtime: 0, pid_namespace: [0; 2], layout };
    let host = walk(memory, Arch::X86_64, Walker::Python, bytemuck::bytes_of(&process));
    let frames = host.sections().get::<interpreted::Frame>();
    assert!(frames.iter().all(|frame| frame.code != 0 || frame.is_entry != 0));
}

pub fn replacing(memory: &[u8]) {
    // A layout is as untrusted as the rest. Small offsets get further.
    let offsets = Vec::from_iter(memory.iter().step_by(8).flat_map(|byte| [byte % 64, 0]));
    let v8: runtime::v8::Layout = plain(&offsets);
    let hotspot =
        hotspot::Layout { code_heaps: 8, interpreter: 16, call_stub_return: 24, ..plain(&offsets) };
    let walkers =
        [(Walker::V8, bytemuck::bytes_of(&v8)), (Walker::HotSpot, bytemuck::bytes_of(&hotspot))];
    let on_each = |arch| walkers.map(|(walker, layout)| walk(memory, arch, walker, layout));
    for host in [Arch::X86_64, Arch::Aarch64].into_iter().flat_map(on_each) {
        assert!(host.sections().get::<runtime::Frame>().iter().all(|frame| frame.entry != 0));
    }
}

pub fn interleaved(memory: &[u8]) {
    for walker in
        Walker::ALL.into_iter().filter(|it| it.facts().placement == Placement::Interleaved)
    {
        // Each word of the layout is a small address, or else four small offsets.
        for step in [2, 8] {
            let mut layout = vec![0; walker.facts().layout_bytes];
            let places = layout.iter_mut().step_by(step);
            places.zip(memory.iter().step_by(8)).for_each(|(to, byte)| *to = byte % 64);
            let host = walk(memory, Arch::X86_64, walker, &layout);
            assert!(host.sections().get::<interpreted::Frame>().len() <= interpreted::MAX_FRAMES);
        }
    }
}

pub fn plain<T: Pod>(bytes: &[u8]) -> T {
    let mut value = T::zeroed();
    bytemuck::bytes_of_mut(&mut value)
        .iter_mut()
        .zip(bytes.iter().cycle())
        .for_each(|(to, from)| *to = *from);
    value
}

fn walk<'a>(memory: &'a [u8], arch: Arch, walker: Walker, layout: &[u8]) -> ArbitraryHost<'a> {
    let (mut host, mut code) = (ArbitraryHost::new(memory, arch), CodeObject::zeroed());
    Assignment::new(walker, layout).expect("a layout").walk(&mut host, &mut code);
    CodeObjects::default().insert(bytemuck::bytes_of(&code));
    host
}

struct ArbitraryHost<'a> {
    memory: &'a [u8],
    page: Page,
    node: Node,
    rules: [Rule; 16],
    settings: KernelSettings,
    draft: SampleDraft,
}

impl<'a> ArbitraryHost<'a> {
    fn new(memory: &'a [u8], arch: Arch) -> Self {
        let settings =
            KernelSettings { arch: arch as u32, interpreter_lines: 1, ..Zeroable::zeroed() };
        let mut draft = SampleDraft::zeroed();
        (draft.record.registers, draft.record.flags) = (plain(memory), SampleRecord::HAS_REGISTERS);
        let (page, node, rules) = (plain(memory), plain(memory), plain(memory));
        Self { memory, page, node, rules, settings, draft }
    }

    fn sections(&self) -> Sections<'_> {
        let sections = Sections(self.draft.section_words());
        assert!(sections.are_whole());
        sections
    }
}

impl WalkHost for ArbitraryHost<'_> {
    type CodeBuffer = CodeObject;

    fn settings(&self) -> &KernelSettings {
        &self.settings
    }

    fn draft(&self) -> &SampleDraft {
        &self.draft
    }

    fn draft_mut(&mut self) -> &mut SampleDraft {
        &mut self.draft
    }

    fn own_ids(&self, _: [u64; 2]) -> Option<OwnIds> {
        Some(OwnIds { pid: 0, tid: self.read(0).unwrap_or(0) })
    }

    fn send_code(&mut self, _: &mut CodeObject) -> Option<()> {
        Some(())
    }

    fn thread_hint(&self) -> u64 {
        8
    }
}

impl Memory for ArbitraryHost<'_> {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.memory.read_into(address, buffer)
    }
}

impl Tables for ArbitraryHost<'_> {
    fn page(&self, _: u32) -> Option<&Page> {
        Some(&self.page)
    }

    fn node(&self, _: NodeKey) -> Option<&Node> {
        Some(&self.node)
    }

    fn rule(&self, number: u16) -> Option<&Rule> {
        self.rules.get(usize::from(number % 16))
    }
}
