//! Everything that is read from an ELF file.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::address::StackEntry;
use crate::binary::Binary;
use crate::{advice, audit, repair, runtime};

pub fn open(bytes: &[u8]) -> Option<Binary> {
    let mut file = File::from(memfd_create("elf", MemfdFlags::CLOEXEC).expect("a descriptor"));
    file.write_all(bytes).expect("memory");
    Binary::open(file.into(), runtime::HOOKS).ok()
}

pub fn run(bytes: &[u8]) {
    let Some(binary) = open(bytes) else { return };
    let tree = repair::rows::Rows::of_file(&binary, |rule| rule.tag() % 4).tree();
    drop((binary.elf.dependencies(), tree.nodes(1, 0, &[0; 4]).count()));
    let package = advice::system::noted(&binary.elf);
    drop(advice::Advice::new(package.as_ref(), Path::new("a"), &binary.elf));
    for function in audit::scan::scan(&binary).into_iter().flat_map(|scan| scan.functions).take(50)
    {
        let range = function.range;
        for entry in
            [StackEntry::InstructionPointer(range.start), StackEntry::ReturnAddress(range.end)]
        {
            binary.sites.at(entry);
            binary.flow.rule_at(entry);
            binary.thread_starts.contains(entry);
        }
    }
}
