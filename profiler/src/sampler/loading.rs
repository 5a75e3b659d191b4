//! Has the kernel verify one program, and tells its refusal from a failure that may pass.

use std::io;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::{PerfEvent, Program, ProgramFd};
use rustix::io::Errno;

use crate::text;

/// Does nothing to a program that is loaded already.
pub fn load(ebpf: &mut Ebpf, name: &str) -> Result<ProgramFd> {
    let program =
        ebpf.program_mut(name).with_context(|| format!("the eBPF object has no program {name}"))?;
    if program.fd().is_err() {
        match &mut *program {
            Program::RawTracePoint(program) => program.load()?,
            other => <&mut PerfEvent>::try_from(other)?.load()?,
        }
        log::debug!(
            "{name}: {:?} instructions verified",
            program.info()?.verified_instruction_count()
        );
    }
    Ok(program.fd()?.try_clone()?)
}

/// What the host was short of, if `error` says nothing about what this kernel can run.
pub fn shortage(error: &anyhow::Error) -> Option<String> {
    const PASSING: [Errno; 6] =
        [Errno::NOMEM, Errno::AGAIN, Errno::INTR, Errno::BUSY, Errno::MFILE, Errno::NFILE];
    let error = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>())?;
    PASSING.contains(&Errno::from_io_error(error)?).then(|| text::cause(error))
}
