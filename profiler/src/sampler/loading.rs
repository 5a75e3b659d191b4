//! Has the kernel verify one program, and tells its refusal from a failure that may pass.

use std::io;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::ProgramArray;
use aya::programs::{PerfEvent, Program, ProgramFd, RawTracePoint};
use profiler_common::Stage;
use rustix::io::Errno;

use crate::text;

pub fn named<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
    ebpf.program_mut(name).with_context(|| format!("the eBPF object has no program {name}"))
}

/// Raw tracepoints need no tracefs.
pub fn attach(ebpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<()> {
    load(ebpf, name)?;
    <&mut RawTracePoint>::try_from(named(ebpf, name)?)?.attach(tracepoint)?;
    Ok(())
}

/// Does nothing to a program that is loaded already.
pub fn load(ebpf: &mut Ebpf, name: &str) -> Result<ProgramFd> {
    let program = named(ebpf, name)?;
    if program.fd().is_err() {
        match &mut *program {
            Program::RawTracePoint(program) => program.load()?,
            Program::UProbe(program) => program.load()?,
            other => <&mut PerfEvent>::try_from(other)?.load()?,
        }
        match program.info()?.verified_instruction_count() {
            Some(count) => log::debug!("{name}: {count} instructions verified"),
            None => log::debug!("{name}: verified"),
        }
    }
    Ok(program.fd()?.try_clone()?)
}

/// What starts a run's samples. Each trigger has its own program of each stage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triggers {
    Ticks,
    TicksAndWaits,
    Probes,
}

/// Loads a stage for each trigger, which uses it from then on.
pub fn load_stage(ebpf: &mut Ebpf, stage: Stage, triggers: Triggers) -> Result<()> {
    let triggers = match triggers {
        Triggers::Ticks => &[("tick", "TICK_STAGES")][..],
        Triggers::TicksAndWaits => &[("tick", "TICK_STAGES"), ("wait", "WAIT_STAGES")],
        Triggers::Probes => &[("probe", "PROBE_STAGES")],
    };
    let load = |&(trigger, map)| Ok((map, load(ebpf, &format!("{trigger}_{}", stage.name()))?));
    // Neither is used unless both are there. The maps stay with `ebpf`: the kernel empties a closed one.
    for (name, program) in triggers.iter().map(load).collect::<Result<Vec<_>>>()? {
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
