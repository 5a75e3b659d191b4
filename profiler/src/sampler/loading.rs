//! Has the kernel verify one program, and tells its refusal from a failure that may pass.

use std::io;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::ProgramArray;
use aya::programs::{PerfEvent, Program, ProgramFd};
use profiler_common::Stage;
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
        match program.info()?.verified_instruction_count() {
            Some(count) => log::debug!("{name}: {count} instructions verified"),
            None => log::debug!("{name}: verified"),
        }
    }
    Ok(program.fd()?.try_clone()?)
}

/// Loads a stage for ticks, and for waits if those are tracked. The triggers use it from then on.
pub fn load_stage(ebpf: &mut Ebpf, stage: Stage, has_waits: bool) -> Result<()> {
    let triggers =
        [("tick", "TICK_STAGES")].into_iter().chain(has_waits.then_some(("wait", "WAIT_STAGES")));
    let load = |(trigger, map)| Ok((map, load(ebpf, &format!("{trigger}_{}", stage.name()))?));
    // Neither is used unless both are there. The maps stay with `ebpf`: the kernel empties a closed one.
    for (name, program) in triggers.map(load).collect::<Result<Vec<_>>>()? {
        let map =
            ebpf.map_mut(name).with_context(|| format!("the eBPF object has no map {name}"))?;
        ProgramArray::try_from(map)?.set(stage.index(), &program, 0)?;
    }
    Ok(())
}

/// What the host was short of, if `error` says nothing about what this kernel can run.
pub fn shortage(error: &anyhow::Error) -> Option<String> {
    const PASSING: [Errno; 6] =
        [Errno::NOMEM, Errno::AGAIN, Errno::INTR, Errno::BUSY, Errno::MFILE, Errno::NFILE];
    let error = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>())?;
    PASSING.contains(&Errno::from_io_error(error)?).then(|| text::cause(error))
}
