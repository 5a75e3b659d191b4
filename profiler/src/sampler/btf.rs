//! Finds struct members in the kernel's BTF. aya parses it too, but does not expose members.
//!
//! btf-rs takes 210 ms and 43 MB where this takes 13 ms and 11 MB, unless it can map the file, which
//! only recent kernels allow. btfparse takes longer still.
//!
//! The format is in the kernel's `Documentation/bpf/btf.rst`.

use std::fs;

use anyhow::{Context, Result};
use profiler_common::PidOffsets;
use profiler_common::held::MappingOffsets;
use profiler_common::title::TitleOffsets;
use profiler_common::wait::TaskOffsets;
use profiler_common::wait_detail::DetailOffsets;

const PATH: &str = "/sys/kernel/btf/vmlinux";
const KIND_POINTER: u32 = 2;
const KIND_STRUCT: u32 = 4;
const KIND_TYPEDEF: u32 = 8;
const KIND_FUNCTION: u32 = 12;
pub const TASK_ITERATOR: &str = "bpf_iter_task";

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

/// The offsets, and the id of `function`.
pub fn mapping_offsets(function: &str) -> Option<(MappingOffsets, u32)> {
    let bytes = fs::read(PATH).ok()?;
    let btf = Btf::parse(&bytes)?;
    let of_area = |member| btf.offset("vm_area_struct", member);
    // Before Linux 6.11 the time is a `timespec64`, which was renamed in 6.6.
    let in_timespec =
        || Some(btf.offset("inode", "__i_ctime").or_else(|| btf.offset("inode", "i_ctime"))? + 8);
    let offsets = MappingOffsets {
        start: of_area("vm_start")?,
        flags: of_area("vm_flags")?,
        operations: of_area("vm_ops")?,
        file: of_area("vm_file")?,
        inode: btf.offset("file", "f_inode")?,
        path: btf.offset("file", "f_path")?,
        generation: btf.offset("inode", "i_generation")?,
        changed_ns: btf.offset("inode", "i_ctime_nsec").or_else(in_timespec)?,
    };
    Some((offsets, btf.id_of(KIND_FUNCTION, function)?))
}

/// What it takes to track waits.
pub struct WaitSupport {
    pub pid_offsets: PidOffsets,
    pub task_offsets: TaskOffsets,
    /// None if this kernel's structures are not as expected.
    pub detail_offsets: Option<DetailOffsets>,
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
        detail_offsets: btf.detail_offsets(),
        has_sched_exit: btf.id_of(KIND_TYPEDEF, "btf_trace_sched_exit_tp").is_some(),
        task_iterator: btf.id_of(KIND_FUNCTION, TASK_ITERATOR)?,
    })
}

/// BTF that has nothing but one function, under the kernel's id for it. aya takes
/// that id only from BTF that it has parsed, and the kernel's would cost it 100 ms and 25 MB.
pub fn with_function(name: &str, id: u32) -> Result<aya::Btf> {
    const HEADER_BYTES: u32 = 24;
    /// The magic number and version 1, on a little-endian machine.
    const START: u32 = 0x0001_eb9f;
    let (type_bytes, strings) = (12 * id, format!("\0{name}\0"));
    let header = [START, HEADER_BYTES, 0, type_bytes, type_bytes, strings.len() as u32];
    let types = (1..id).map(|_| [0, KIND_POINTER << 24, 0]).chain([[1, KIND_FUNCTION << 24, 0]]);
    let words = header.into_iter().chain(types.flatten());
    let bytes = Vec::from_iter(words.flat_map(u32::to_ne_bytes).chain(strings.bytes()));
    Ok(aya::Btf::parse(&bytes, aya::Endianness::default())?)
}

struct Btf<'a> {
    /// The type with id N is at N - 1.
    types: Vec<Type<'a>>,
    /// The indexes of the structs, which are a tenth of the types.
    structs: Vec<usize>,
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
        let structs = (0..types.len()).filter(|&index| types[index].kind == KIND_STRUCT).collect();
        Some(Self { types, structs, strings: body.get(strings_at..)? })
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
            signal: of_task("signal")?,
            alarm_state: self.alarm_state_offset().unwrap_or(0),
        })
    }

    fn alarm_state_offset(&self) -> Option<u32> {
        // Newer kernels have `is_queued` in place of `state`.
        let state = self.offset("hrtimer", "is_queued").or_else(|| self.offset("hrtimer", "state"));
        Some(self.offset("signal_struct", "real_timer")? + state?)
    }

    fn detail_offsets(&self) -> Option<DetailOffsets> {
        let at = |structure, member| self.offset(structure, member);
        let of_task = |member| at("task_struct", member);
        let of_sock = |member| Some(at("sock", "__sk_common")? + at("sock_common", member)?);
        let arm64_stack_pointer =
            || Some(at("thread_struct", "cpu_context")? + at("cpu_context", "sp")?);
        let preempt_count = || Some(of_task("thread_info")? + at("thread_info", "preempt_count")?);
        let poll_entry = at("poll_wqueues", "inline_entries")?;
        let poll_wait = poll_entry + at("poll_table_entry", "wait")?;
        let (path, mount) = (at("file", "f_path")?, at("mount", "mnt")?);
        Some(DetailOffsets {
            stack: of_task("stack")?,
            stack_pointer: of_task("thread")?
                + at("thread_struct", "sp").or_else(arm64_stack_pointer)?,
            task_flags: of_task("flags")?,
            pending_signals: of_task("pending")? + at("sigpending", "signal")?,
            softirq_count: of_task("softirq_disable_cnt").or_else(preempt_count).unwrap_or(0),
            polling_task: at("poll_wqueues", "polling_task")?,
            poll_count: at("poll_wqueues", "inline_index")?,
            polled_file: poll_entry + at("poll_table_entry", "filp")?,
            poll_owner: poll_wait + at("wait_queue_entry", "private")?,
            poll_link: poll_wait + at("wait_queue_entry", "entry")?,
            ready_list: at("eventpoll", "rdllist")?,
            ready_link: at("epitem", "rdllink")?,
            // The file is the first member of that key, whose type has been renamed.
            ready_file: at("epitem", "ffd")?,
            private_data: at("file", "private_data")?,
            path_mount: path + at("path", "mnt")?,
            path_entry: path + at("path", "dentry")?,
            inode_number: at("inode", "i_ino")?,
            entry_parent: at("dentry", "d_parent")?,
            entry_name: at("dentry", "d_name")? + at("qstr", "name")?,
            mount_in_mount: mount,
            mount_root: mount + at("vfsmount", "mnt_root")?,
            mount_parent: at("mount", "mnt_parent")?,
            mount_point: at("mount", "mnt_mountpoint")?,
            sock: at("socket", "sk")?,
            family: of_sock("skc_family")?,
            address: of_sock("skc_rcv_saddr")?,
            peer_address: of_sock("skc_daddr")?,
            address_v6: of_sock("skc_v6_rcv_saddr").unwrap_or(0),
            peer_address_v6: of_sock("skc_v6_daddr").unwrap_or(0),
            port: of_sock("skc_num")?,
            peer_port: of_sock("skc_dport")?,
            protocol: at("sock", "sk_protocol")?,
            backlog: at("sock", "sk_max_ack_backlog")?,
            unix_address: at("unix_sock", "addr").unwrap_or(0),
            unix_peer: at("unix_sock", "peer").unwrap_or(0),
            unix_length: at("unix_address", "len").unwrap_or(0),
            unix_name: at("unix_address", "name").unwrap_or(0),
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
        let mut structs = self.structs.iter().map(|&index| &self.types[index]);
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
