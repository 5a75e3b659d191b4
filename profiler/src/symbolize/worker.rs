//! The child process that parses symbols and DWARF. Only this uses blazesym.
//!
//! blazesym maps its files, so one that shrinks kills the process. It is a separate one for that
//! reason, and has no privileges because any user can choose what it parses.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, ensure};
use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Elf, Kernel, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};
use foldhash::HashMap;
use nix::unistd::{Gid, Uid, geteuid, setgid, setgroups, setuid};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use super::protocol::{self, Function, Key, Request, Response, Symbol, Table};
use crate::root::path_of;
use crate::text::{demangled, printable};

const NOBODY: u32 = 65_534;
const MAX_HEAP_BYTES: u64 = 4 << 30;
/// The largest file that is copied because the worker may not open it itself.
const MAX_COPY_BYTES: u64 = 1 << 30;

/// Answers requests on stdin, a socket, until the agent closes it.
pub fn serve() -> Result<()> {
    // Started through /proc/self/exe, it would go by `exe`.
    rustix::thread::set_name(c"fp-symbolizer")?;
    shed_privileges()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut files = HashMap::default();
    while let Some(file) = protocol::receive_file(&socket)? {
        let request: Request = protocol::receive(&socket)?;
        for key in &request.forget {
            files.remove(key);
        }
        let response: Response =
            answer(&mut files, file, &request).map_err(|error| format!("{error:#}"));
        protocol::send(&socket, &response)?;
    }
    Ok(())
}

fn shed_privileges() -> Result<()> {
    if geteuid().is_root() {
        // Root without CAP_SETUID stays root, though with no capabilities.
        let _ = setgroups(&[])
            .and_then(|()| setgid(Gid::from_raw(NOBODY)))
            .and_then(|()| setuid(Uid::from_raw(NOBODY)));
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    set_no_new_privs(true)?;
    for (resource, limit) in [(Resource::Core, 0), (Resource::Data, MAX_HEAP_BYTES)] {
        // It only fails if the limit is lower already.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    Ok(())
}

/// A symbolizer to each file: dropping it is the one sure way to free all that it has cached.
struct Loaded {
    symbolizer: Symbolizer,
    file: File,
}

fn answer(
    files: &mut HashMap<Key, Loaded>,
    file: File,
    request: &Request,
) -> Result<Vec<Option<Symbol>>> {
    let loaded = match files.entry(request.key) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(load(file, request.table)?),
    };
    let (path, addresses) = (path_of(&loaded.file), &request.addresses[..]);
    let found = if request.table == Table::Kallsyms {
        let kallsyms = MaybeDefault::Some(path);
        let kernel = Kernel {
            kallsyms,
            vmlinux: MaybeDefault::None,
            kaslr_offset: Some(0),
            ..Kernel::default()
        };
        loaded.symbolizer.symbolize(&Source::Kernel(kernel), Input::AbsAddr(addresses))?
    } else {
        let elf = Elf { debug_syms: request.table == Table::Dwarf, ..Elf::new(path) };
        loaded.symbolizer.symbolize(&Source::Elf(elf), Input::VirtOffset(addresses))?
    };
    Ok(found.iter().map(|found| found.as_sym().map(symbol)).collect())
}

fn load(mut file: File, table: Table) -> Result<Loaded> {
    // blazesym opens by path, and so with our rights. kallsyms shows addresses by those of its opener.
    if table == Table::Kallsyms || File::open(path_of(&file)).is_err() {
        ensure!(
            file.metadata()?.len() <= MAX_COPY_BYTES,
            "a private file over {} GiB",
            MAX_COPY_BYTES >> 30
        );
        let mut copy = File::from(memfd_create("copy", MemfdFlags::CLOEXEC)?);
        file.rewind()?;
        io::copy(&mut file.take(MAX_COPY_BYTES), &mut copy)?;
        file = copy;
    }
    // The agent finds debug files, in the target's root rather than ours.
    let no_directories: Option<[&Path; 0]> = Some([]);
    let symbolizer =
        Symbolizer::builder().enable_auto_reload(false).set_debug_dirs(no_directories).build();
    Ok(Loaded { symbolizer, file })
}

fn symbol(found: &Sym<'_>) -> Symbol {
    let function = |name: &str, code: Option<&CodeInfo<'_>>| Function {
        name: demangled(name),
        line: code.and_then(|code| {
            Some((printable(code.to_path().as_os_str().as_encoded_bytes()), code.line?))
        }),
    };
    let inlined = found.inlined.iter().map(|each| function(&each.name, each.code_info.as_ref()));
    Symbol {
        start: found.addr,
        // DWARF gives neither start nor size for a function in several parts, such as hot and cold.
        is_bounded: found.size.map_or(found.addr == 0, |size| size > 0),
        functions: [function(&found.name, found.code_info.as_deref())]
            .into_iter()
            .chain(inlined)
            .collect(),
    }
}
