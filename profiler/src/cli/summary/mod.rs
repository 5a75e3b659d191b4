//! The summary for people: first the program, then what is wrong with its stacks.

mod functions;
mod memory;
mod problems;
mod program;
mod rows;
mod starvation;
mod waiting;

use self::functions::FunctionTables;
pub use self::rows::{Length, WIDTH};
pub use self::starvation::wait_for_cpu;
use super::style::note;
use crate::format::summary::{CommandEnd, Run};
use crate::profile::{Audience, Mode, Profile};
use crate::query::Names;

pub fn lines(profile: &Profile, run: &Run, names: &Names<'_>, length: Length) -> Vec<String> {
    let running =
        (profile.mode.has_waits() && !profile.lacks_states()).then(|| profile.in_mode(Mode::Cpu));
    let functions = FunctionTables {
        profile: running.as_ref().unwrap_or(profile),
        is_beside_waits: running.is_some(),
        is_below_own: false,
        names,
        length,
    };
    let own = functions.of_own_code(&run.own);
    let functions = FunctionTables { is_below_own: !own.is_empty(), ..functions };
    // Where a program waits is the question of a profile that has waits.
    let (own_first, own_later) =
        if running.is_none() { (own, Vec::new()) } else { (Vec::new(), own) };
    let leading = profile.notes.leading().texts(profile.mode, profile.duration, Audience::Command);
    let leading = Vec::from_iter(leading.iter().map(|text| note(text)));
    let remarks = remarks(run).into_iter().filter(|line| !leading.contains(line)).collect();
    let first = [
        [
            if profile.mode.is_memory() {
                memory::totals(profile)
            } else {
                program::cpu_use(profile)
            },
            program::runtimes(run, length),
            if profile.samples() > 0 { problems::wholeness(profile, run) } else { Vec::new() },
            leading,
            starvation::lines(profile, run),
        ]
        .concat(),
        own_first,
        waiting::table(profile, run, names, length),
        program::processes(profile, run, length),
        program::routes(profile, length),
    ];
    let last = [
        functions.of_all_code(),
        problems::culprits(profile, names, length),
        problems::unnamed(profile, length),
        remarks,
    ];
    let sections = (first.into_iter().chain(waiting::details(profile, run, length)))
        .chain([own_later])
        .chain(functions.of_each_language(run))
        .chain(last);
    let sections = Vec::from_iter(sections.filter(|section| !section.is_empty()));
    sections.join(&String::new())
}

pub fn remarks(run: &Run) -> Vec<String> {
    let command = run.command.filter(|command| command.exit_code != Some(0)).map(
        |CommandEnd { pid, exit_code, signal }| match (exit_code, signal) {
            (Some(code), _) => format!("The command exited with status {code}."),
            (_, Some(signal)) => format!("The command was ended by signal {signal}."),
            _ => {
                format!("The command has not ended on SIGTERM, and is still running as pid {pid}.")
            }
        },
    );
    let cost = run.bpf_cpu.map(|kernel| {
        let (agent, kernel) = (run.agent.cpu.as_secs_f64(), kernel.as_secs_f64());
        format!(
            "Cost: {agent:.3} s of CPU in the agent, {kernel:.3} s in the kernel, {} MB.",
            run.agent.peak_rss_bytes / 1_000_000
        )
    });
    let notes = run.notes.iter().map(|text| note(text));
    command.into_iter().chain(cost).chain(notes).collect()
}
