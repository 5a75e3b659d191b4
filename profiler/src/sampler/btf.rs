//! Finds struct members in the kernel's BTF. aya parses it too, but does not expose members.
//!
//! btf-rs takes 210 ms and 43 MB where this takes 13 ms and 11 MB, unless it can map the file, which
//! only recent kernels allow. btfparse takes longer still.
//!
//! The format is in the kernel's `Documentation/bpf/btf.rst`.

use std::fs;

use anyhow::{Context, Result};
use profiler_common::PidOffsets;
use profiler_common::title::TitleOffsets;
use profiler_common::wait::TaskOffsets;

const PATH: &str = "/sys/kernel/btf/vmlinux";
const KIND_POINTER: u32 = 2;
const KIND_STRUCT: u32 = 4;
const KIND_TYPEDEF: u32 = 8;
const KIND_FUNCTION: u32 = 12;
const TASK_ITERATOR: &str = "bpf_iter_task";

pub fn pid_offsets() -> Result<PidOffsets> {
    let bytes = fs::read(PATH).with_context(|| format!("cannot read {PATH}"))?;
    offsets_in(&bytes)
        .context("this kernel's BTF does not show where a task keeps its pids; run it on the host")
}

pub fn offsets_in(bytes: &[u8]) -> Option<PidOffsets> {
    Btf::parse(bytes)?.pid_offsets()
}

pub fn title_offsets() -> Option<TitleOffsets> {
    let bytes = fs::read(PATH).ok()?;
    let btf = Btf::parse(&bytes)?;
    Some(TitleOffsets {
        memory: btf.offset("task_struct", "mm")?,
        start: btf.offset("mm_struct", "arg_start")?,
        end: btf.offset("mm_struct", "arg_end")?,
    })
}

/// What it takes to track waits.
pub struct WaitSupport {
    pub pid_offsets: PidOffsets,
    pub task_offsets: TaskOffsets,
    /// Whether the kernel has the tracepoint `sched_exit_tp`, from Linux 6.16.
    pub has_sched_exit: bool,
    /// The id of the function that a task iterator is attached to.
    pub task_iterator: u32,
}

pub fn wait_support() -> Option<WaitSupport> {
    wait_support_in(&fs::read(PATH).ok()?)
}

pub fn wait_support_in(bytes: &[u8]) -> Option<WaitSupport> {
    let btf = Btf::parse(bytes)?;
    Some(WaitSupport {
        pid_offsets: btf.pid_offsets()?,
        task_offsets: btf.task_offsets()?,
        has_sched_exit: btf.id_of(KIND_TYPEDEF, "btf_trace_sched_exit_tp").is_some(),
        task_iterator: btf.id_of(KIND_FUNCTION, TASK_ITERATOR)?,
    })
}

/// BTF that has nothing but the task iterator's function, under the kernel's id for it. aya takes
/// that id only from BTF that it has parsed, and the kernel's would cost it 100 ms and 25 MB.
pub fn with_task_iterator(id: u32) -> Vec<u8> {
    const HEADER_BYTES: u32 = 24;
    /// The magic number and version 1, on a little-endian machine.
    const START: u32 = 0x0001_eb9f;
    let (type_bytes, strings) = (12 * id, format!("\0{TASK_ITERATOR}\0"));
    let header = [START, HEADER_BYTES, 0, type_bytes, type_bytes, strings.len() as u32];
    let types = (1..id).map(|_| [0, KIND_POINTER << 24, 0]).chain([[1, KIND_FUNCTION << 24, 0]]);
    header
        .into_iter()
        .chain(types.flatten())
        .flat_map(u32::to_ne_bytes)
        .chain(strings.bytes())
        .collect()
}

struct Btf<'a> {
    /// The type with id N is at N - 1.
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

struct Type<'a> {
    name: u32,
    kind: u32,
    /// Name, type and bit offset. Empty unless the type is a struct or a union.
    members: &'a [[[u8; 4]; 3]],
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, _) = bytes.as_chunks().0.split_first_chunk::<6>()?;
        let [_, header_length, types_at, types_length, strings_at, _] =
            header.map(|word| u32::from_ne_bytes(word) as usize);
        let body = bytes.get(header_length..)?;
        let mut words = body.get(types_at..types_at + types_length)?.as_chunks().0;
        let mut types = Vec::new();
        while let Some((head, rest)) = words.split_first_chunk::<3>() {
            let [name, info, _] = head.map(u32::from_ne_bytes);
            let (kind, count) = (info >> 24 & 0x1f, (info & 0xffff) as usize);
            let trailing_words = match kind {
                1 | 14 | 17 => 1,
                3 => 3,
                4 | 5 | 15 | 19 => 3 * count,
                6 | 13 => 2 * count,
                2 | 7..=12 | 16 | 18 => 0,
                _ => return None,
            };
            let (trailing, rest) = rest.split_at_checked(trailing_words)?;
            let members = if matches!(kind, 4 | 5) { trailing.as_chunks().0 } else { &[] };
            types.push(Type { name, kind, members });
            words = rest;
        }
        Some(Self { types, strings: body.get(strings_at..)? })
    }

    fn pid_offsets(&self) -> Option<PidOffsets> {
        Some(PidOffsets {
            group_leader: self.offset("task_struct", "group_leader")?,
            thread_pid: self.offset("task_struct", "thread_pid")?,
            level: self.offset("pid", "level")?,
            numbers: self.offset("pid", "numbers")?,
            namespace_inode: self.offset("pid_namespace", "ns")?
                + self.offset("ns_common", "inum")?,
        })
    }

    fn task_offsets(&self) -> Option<TaskOffsets> {
        let of_task = |member| self.offset("task_struct", member);
        Some(TaskOffsets {
            // The member was renamed in Linux 5.14.
            state: of_task("__state").or_else(|| of_task("state"))?,
            on_cpu: of_task("on_cpu")?,
            parent: of_task("real_parent")?,
            comm: of_task("comm")?,
            in_iowait_bit: self.bit_offset("task_struct", "in_iowait")?,
            frozen_bit: self.bit_offset("task_struct", "frozen")?,
            cgroups: of_task("cgroups")?,
            cgroup: self.offset("css_set", "dfl_cgrp")?,
            cgroup_node: self.offset("cgroup", "kn")?,
            cgroup_id: self.offset("kernfs_node", "id")?,
            files: of_task("files")?,
            file_table: self.offset("files_struct", "fdt")?,
            file_count: self.offset("fdtable", "max_fds")?,
            file_array: self.offset("fdtable", "fd")?,
            inode: self.offset("file", "f_inode")?,
            mode: self.offset("inode", "i_mode")?,
        })
    }

    fn id_of(&self, kind: u32, name: &str) -> Option<u32> {
        let index =
            self.types.iter().position(|it| it.kind == kind && self.is_named(it.name, name))?;
        Some(index as u32 + 1)
    }

    fn offset(&self, structure: &str, member: &str) -> Option<u32> {
        Some(self.bit_offset(structure, member)? / 8)
    }

    fn bit_offset(&self, structure: &str, member: &str) -> Option<u32> {
        let mut structs = self.types.iter().filter(|each| each.kind == KIND_STRUCT);
        self.offset_in(structs.find(|each| self.is_named(each.name, structure))?, member)
    }

    fn offset_in(&self, parent: &Type<'_>, wanted: &str) -> Option<u32> {
        parent.members.iter().find_map(|member| {
            let [name, id, bits] = member.map(u32::from_ne_bytes);
            let offset = bits & 0xff_ffff;
            match name {
                0 => Some(
                    offset
                        + self.offset_in(self.types.get(id.checked_sub(1)? as usize)?, wanted)?,
                ),
                _ => self.is_named(name, wanted).then_some(offset),
            }
        })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let rest =
            self.strings.get(name as usize..).and_then(|it| it.strip_prefix(wanted.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }
}
