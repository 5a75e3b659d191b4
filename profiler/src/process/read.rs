//! A running process as `/proc` shows it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::file::MappedFile;
use super::files::{Files, open_jitdump};
use super::identity::Identity;
use super::mappings::{FileMapping, Mapping};
use super::moved;
use super::snapshot::{PerfMapLocation, Snapshot};
use super::table::ProcessTable;
use super::thread::Thread;
use crate::binary::Trouble;
use crate::sys::budget::Charge;
use crate::sys::clock::Time;
use crate::sys::procfs::{MappingRecord, Stat, Status};
use crate::text::printable;

/// None if the process is gone. Its mappings are added to `charge`.
pub fn snapshot(
    table: &dyn ProcessTable,
    pid: u32,
    files: &mut Files,
    charge: &mut Charge,
) -> Option<Snapshot> {
    let stat = table.stat(pid)?;
    let mut snapshot = Snapshot {
        identity: Identity::new(pid),
        name: Some(printable(&stat.name).into()),
        is_kernel_thread: stat.is_kernel_thread,
        ..Snapshot::default()
    };
    let space = match table.address_space(pid) {
        Ok(space) => space,
        Err(error) => {
            let trouble = (error.kind() == io::ErrorKind::TimedOut).then_some(Trouble::Slow);
            return Some(Snapshot { trouble, ..snapshot });
        }
    };
    if charge.grow(space.code().map(mapping_bytes).sum()).is_err() {
        return Some(Snapshot { trouble: Some(Trouble::NoMemory), ..snapshot });
    }
    let thread = Thread { pid, tid: space.tid };
    snapshot.root = files.root_of(space.tid);
    let mut open =
        |record: &MappingRecord| files.open(thread, &mut snapshot.root, record, Time::now());
    let original_text = moved::original_text(&space, &mut open);
    let mut generates_code = false;
    for record in space.code().filter(|record| !record.path.starts_with("[vsyscall]")) {
        let file = open(record);
        let copies =
            file.is_none().then(|| moved::replacements(thread, &record.range, &original_text));
        generates_code |= file.is_none();
        snapshot.mappings.set(record.range.clone(), Some(mapping_of(record, file)));
        copies.into_iter().flatten().for_each(|(range, it)| snapshot.mappings.set(range, Some(it)));
    }
    for record in space.code() {
        match moved::copy_of_text(thread, record, &snapshot.mappings) {
            Ok(None) => {}
            Ok(copy) => snapshot.mappings.set(record.range.clone(), copy),
            Err(_) => {
                snapshot.mappings.set(record.range.clone(), None);
                snapshot.trouble = Some(Trouble::Slow);
            }
        }
    }
    snapshot.jitdump =
        space.code().find_map(|it| open_jitdump(thread, snapshot.root.as_deref(), it));
    snapshot.perf_map = generates_code.then(|| perf_map_location(pid, &snapshot)).flatten();
    Some(snapshot)
}

pub fn mapping_of(record: &MappingRecord, file: Option<Arc<MappedFile>>) -> Mapping {
    let bias = record.range.start.wrapping_sub(record.offset);
    file.map_or(Mapping::Generated(None), |file| Mapping::File(FileMapping { file, bias }))
}

/// About how much memory a mapping takes. A file that no other process has brings three copies of its path.
pub fn mapping_bytes(record: &MappingRecord) -> u64 {
    128 + 3 * record.path.as_os_str().len() as u64
}

pub fn perf_map_location(pid: u32, snapshot: &Snapshot) -> Option<Arc<PerfMapLocation>> {
    let (status, root) = (Status::of(pid)?, snapshot.root.as_ref()?);
    Some(Arc::new(PerfMapLocation {
        folder: root.blaming(Thread::main_of(pid).subject()).enter(Path::new("/tmp")).ok(),
        name: format!("perf-{}.map", status.own_pid()?),
        owner: status.file_owner()?,
        process_started: Stat::of(pid)?.started,
    }))
}
