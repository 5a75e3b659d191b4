//! `fp-profile record`: resolves the arguments against this machine, samples, and reports.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::args::{DEFAULT_GRAPH, RecordArguments};
use super::output::Format;
use super::results::{self, Outputs};
use super::session::{self, Ending, Limits, StopSignals};
use super::status::Status;
use super::style::{note, say};
use super::{no_samples, summary, targets, title, unused_options};
use crate::format::summary::{CommandEnd, Run};
use crate::host::limits;
use crate::pipeline::{Pipeline, Polling, Recording, RepairPolicy, SamplingSpec, Stopped};
use crate::profile::{Audience, Mode, Note};
use crate::query::wakers;
use crate::sys::procfs::own_map_bytes;
use crate::sys::usage::Usage;
use crate::sys::user::UserIds;
use crate::target::{Command, CpuWaitWatch, Target, set_memory_budget};
use crate::text::{counted, printable};

/// How long a launched command may act on Ctrl-C, which reaches it too, before it gets SIGTERM.
const INTERRUPT_GRACE: Duration = Duration::from_millis(500);

pub async fn run(arguments: &RecordArguments) -> Result<Status> {
    let invoked = Instant::now();
    targets::check_host(arguments.sampling.frequency)?;
    let mut outputs = Outputs::check(
        &arguments.results,
        Some(DEFAULT_GRAPH),
        arguments.frames.lines,
        arguments.verbose,
    )?;
    if let Some(path) = &arguments.sample_log {
        outputs.add(path, Format::SampleLog)?;
    }
    let spec = sampling(arguments, &outputs)?;
    let repair = spec.repair;
    let command = command(arguments, &outputs);
    let target =
        if command.is_some() { Target::Command } else { targets::open(&arguments.targets)? };
    let left_out = target.selection().left_out();
    let said_at_start = left_out.as_ref().map(|(it, count)| it.text(*count, Audience::Command));
    said_at_start.iter().map(|it| note(it)).for_each(say);
    let mut signals = StopSignals::catch()?;

    let mut pipeline = Pipeline::start(target, spec)?;
    let startup = invoked.elapsed();
    log::debug!("sampling started after {startup:?}");
    if command.is_some() && signals.has_come().await {
        bail!("interrupted while starting, so the command was not run");
    }
    let mut launched = command.map(|command| pipeline.launch(&command)).transpose()?;
    let is_cpu = arguments.mode() == Mode::Cpu;
    let mut watch = (!arguments.targets.all).then(|| CpuWaitWatch::new(is_cpu));
    let limits = Limits { duration: arguments.duration, slowdown: arguments.memory.max_slowdown };
    let deadline = limits.deadline(&pipeline);
    let ending =
        session::run(&mut pipeline, launched.as_mut(), limits, &mut signals, watch.as_mut()).await;
    let map_bytes = own_map_bytes();
    let stopped = pipeline.stop();
    let cpu_waits = watch.map(|it| it.finish(stopped.iter().flat_map(Stopped::living_pids)));
    let processes = stopped.iter().flat_map(Stopped::living_pids).count();
    // The command ends before the names are final, as a JVM only writes its perf map on exit.
    let (mut command, mut orphans) = (None, Vec::new());
    if let Some(launched) = &mut launched {
        let end = match ending {
            Ok(Ending::TooSlow) => Some(session::outlast(launched, deadline, &mut signals).await),
            _ => ending.as_ref().ok().copied(),
        };
        let grace = if end == Some(Ending::Interrupted) { INTERRUPT_GRACE } else { Duration::ZERO };
        command = Some(CommandEnd::new(launched.pid, launched.end(grace).await));
        orphans.extend(
            stopped.iter().flat_map(Stopped::living_pids).filter(|&pid| pid != launched.pid),
        );
    }
    let ending = ending?;
    let Recording { mut profile, counts, symbolizer_usage, runtimes, table_bytes } =
        stopped?.finish()?.wait()?;

    if ending == Ending::TooSlow {
        profile.add_note(Note::TooSlow { limit: limits.slowdown });
    }
    let results = &arguments.results;
    wakers::name_functions(&mut profile, &results.own.rule(), results.display.full_names);
    let gil_holders = outputs.gil_holders(&profile);
    let mut profile = if arguments.off_cpu { profile.in_mode(Mode::OffCpu) } else { profile };
    profile.command_runs = (launched.is_some() && ending == Ending::TargetExited).into();
    profile.has_failed_run =
        profile.command_runs > 0 && command.as_ref().is_some_and(|it| it.exit_code != Some(0));
    let new_notes = [
        profile.note_texts(Audience::Command),
        Vec::from_iter(orphans_note(&orphans)),
        unused_options::of_recording(arguments, &profile, &runtimes),
        arguments.results.own.rule().notes(&[&profile]),
    ]
    .concat();
    let notes = Vec::from_iter(said_at_start.into_iter().chain(new_notes.clone()));
    if let Some((note, count)) = left_out.clone() {
        profile.count_note(note, count);
    }
    let status = outputs.write_profile(&profile, &title::of_recording(arguments, &profile), &notes);
    let profile = if profile.mode.is_memory() { profile.in_mode(profile.mode) } else { profile };
    if status == Status::Failed {
        results::save_elsewhere(&profile);
    }
    let mut run = Run {
        startup,
        stack_collisions: counts.collisions,
        agent: Usage::of_process(std::process::id())
            .unwrap_or_default()
            .add_concurrent(symbolizer_usage),
        bpf_cpu: counts.run_time,
        map_bytes,
        command,
        runtimes,
        table_bytes: repair.covers_all().then_some(table_bytes),
        how_to_repair: (!repair.covers_all() && profile.can_be_repaired())
            .then(|| how_to_repair(arguments)),
        repairs_runtimes: repair != RepairPolicy::Never,
        gil_holders,
        dropped_tasks: counts.dropped_tasks,
        suggests_wall: is_cpu && !arguments.targets.all,
        cpu_waits: cpu_waits.unwrap_or_default(),
        by_process: arguments.results.processes,
        own: arguments.results.own.rule(),
        notes: new_notes,
    };
    // That nothing was kept is an answer, if something was allocated or the resident set has grown.
    if profile.samples() == 0 && !profile.heap.has_changed() {
        let has_left_out = left_out.is_some()
            && !arguments.targets.subprocesses
            && arguments.targets.name.is_none();
        let why = no_samples::explain(&profile, &run, ending, has_left_out);
        summary::remarks(&run).iter().for_each(say);
        run.notes = [notes, vec![why.clone()]].concat();
        outputs.write_summary(&profile, &run);
        bail!(why);
    }
    let status = outputs.summarize_and_check(status, &profile, &Run { notes, ..run });
    if processes > 2 && profile.heap.totals.is_some_and(|it| it.slowdown_percent > 0.0) {
        say(format!(
            "Removing the probes, which takes a second for each of {processes} processes."
        ));
    }
    Ok(status)
}

fn sampling(arguments: &RecordArguments, outputs: &Outputs) -> Result<SamplingSpec> {
    let (frames, mode, memory) = (&arguments.frames, arguments.mode(), arguments.memory.mode());
    let (waits, is_cpu) = (mode.has_waits(), mode == Mode::Cpu);
    let usual_repair = if is_cpu { RepairPolicy::RuntimesOnly } else { RepairPolicy::Requested };
    Ok(SamplingSpec {
        memory,
        waits,
        wait_objects: waits,
        wakers: waits,
        tasks: waits && !arguments.sampling.no_tasks,
        kernel_stacks: !frames.no_kernel && memory.is_none(),
        python: !arguments.no_python,
        interpreter_frames: arguments.interpreter_frames,
        inlined: !frames.no_inline,
        lines: frames.lines || ((outputs.keep_detail() || memory.is_some()) && !frames.no_inline),
        instructions: outputs.keep_instructions() && memory.is_none(),
        thread_names: frames.threads,
        addresses: arguments.addresses,
        debug_directories: targets::debug_directories(&arguments.debug_dir)?,
        by_process: arguments.results.processes,
        keeps_log: outputs.use_log(),
        polling: if is_cpu && arguments.command.is_empty() { Polling::Slow } else { Polling::Fast },
        measure_run_time: arguments.stats,
        overrides: arguments.overrides,
        ..arguments.sampling.spec(usual_repair)
    })
}

/// The command to launch, if any. Also raises our own limits, which the command must not inherit.
fn command(arguments: &RecordArguments, outputs: &Outputs) -> Option<Command> {
    let limits = limits::raise();
    set_memory_budget(u64::MAX);
    let (program, rest) = arguments.command.split_first()?;
    Some(Command {
        program: program.clone(),
        arguments: rest.to_vec(),
        user: UserIds::of_sudo_caller().filter(|_| !arguments.as_root),
        stdout_to_stderr: outputs.use_stdout(),
        limits,
    })
}

/// Gives our own command line back with the flag, if that fits a line and can hold no secret.
fn how_to_repair(arguments: &RecordArguments) -> String {
    if arguments.sampling.no_repair && arguments.mode().has_waits() {
        return "For whole stacks, leave out --no-repair.".into();
    }
    let words =
        std::env::args_os().filter(|word| !arguments.sampling.no_repair || word != "--no-repair");
    let mut words = Vec::from_iter(words.map(|word| printable(word.as_encoded_bytes())));
    let after_program = if words.get(1).is_some_and(|word| word == "record") { 2 } else { 1 };
    words.insert(after_program.min(words.len()), "--repair".into());
    let sudo = UserIds::of_sudo_caller().map(|_| "sudo");
    let command = shlex::try_join(sudo.into_iter().chain(words.iter().map(String::as_str)));
    let advice = command
        .map(|command| format!("For whole stacks, run: {command}"))
        .ok()
        .filter(|_| arguments.command.len() <= 1 || arguments.results.processes);
    advice
        .filter(|advice| {
            advice.chars().count() <= summary::WIDTH
                && !advice.contains(char::REPLACEMENT_CHARACTER)
        })
        .unwrap_or("For whole stacks, run the same command with --repair.".into())
}

fn orphans_note(orphans: &[u32]) -> Option<String> {
    let programs = counted(orphans.len(), "program");
    Some(format!("the command has left {programs} running, such as pid {}", orphans.iter().min()?))
}
