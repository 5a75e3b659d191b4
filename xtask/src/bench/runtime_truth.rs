//! How often a whole stack of a runtime shows a call that its program cannot make.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fp_profile_tests::truth::{Case, Program, Runtime, Tally};

use super::real_programs::{self, GOFMT, JAVAC, Programs, TSC};
use crate::tools::versions;
use crate::{agent, host};

/// How long one run of a case is sampled.
const SECONDS: f64 = 1.2;
/// The fewest stacks to check for each runtime, in the cases that are not steady.
const FEWEST_CHECKED: u64 = 50_000;

/// With `only`, the name of a runtime, the others and the real programs are left out.
pub fn run(only: Option<&str>) -> Result<()> {
    let mut runtimes = vec![
        Runtime::Node,
        Runtime::Jvm,
        Runtime::Go,
        Runtime::Php,
        Runtime::Python,
        Runtime::Ruby,
    ];
    if let Some(name) = only {
        runtimes = vec![Runtime::named(name).context("no such runtime")?];
    }
    let agent = agent::build()?;
    let (mut rows, mut examples) = (String::new(), String::new());
    for runtime in runtimes {
        let (name, [mut all, churn]) = (runtime.name(), measure(runtime, &agent)?);
        let [steady_whole, churn_whole] = [&all, &churn].map(Tally::whole_percent);
        all.add(&churn);
        let (checked, wrong) = (all.checked, all.wrong());
        rows +=
            &format!("| {name} | {checked} | {wrong} | {steady_whole:.2}% | {churn_whole:.2}% |\n");
        examples += &all.wrong_examples();
    }
    println!("\n## Truth in runtimes\n");
    println!("| Runtime | Whole stacks checked | Wrong | Whole, steady | Whole, under churn |");
    println!("|---|---|---|---|---|\n{rows}\n{examples}");
    if only.is_none() { whole_shares_of_real_programs(&agent) } else { Ok(()) }
}

/// Returns the steady cases, and the others. Each run's own figures go to stderr.
///
/// A steady case runs on every version. Any other runs on the newest, and on one of the older
/// versions, which take turns.
fn measure(runtime: Runtime, agent: &Path) -> Result<[Tally; 2]> {
    let (sh, go_cache) = (host::shell()?, host::target_dir().join("tmp/go"));
    let tools = versions::install(runtime)?;
    let mut older = Vec::from_iter(tools.iter().map(|it| Program::build(runtime, it, &go_cache)));
    let newest = older.pop().context("no version is installed")?;
    let record = |program: &Program, case: &Case, sum: &mut Tally| {
        let profiler = host::as_root(&sh, agent)?.into();
        let Some(tally) = program.record(profiler, case, SECONDS) else { return Ok(false) };
        let tool = program.tool.display();
        eprint!("{} on {tool}: {tally}\n{}", case.name, tally.wrong_examples());
        sum.add(&tally);
        anyhow::Ok(true)
    };
    let (steady_cases, churn_cases): (Vec<_>, Vec<_>) =
        runtime.known_calls().cases().into_iter().partition(Case::is_steady);
    let [mut steady, mut churn] = <[Tally; 2]>::default();
    for case in &steady_cases {
        for program in older.iter().chain([&newest]) {
            record(program, case, &mut steady)?;
        }
    }
    while churn.checked < FEWEST_CHECKED {
        let before = churn.checked;
        for case in &churn_cases {
            let mut has_run = record(&newest, case, &mut churn)?;
            for place in 0..older.len() {
                if record(&older[place], case, &mut churn)? {
                    older[place..].rotate_left(1);
                    has_run = true;
                    break;
                }
            }
            ensure!(has_run, "no version of {} has the case {}", runtime.name(), case.name);
        }
        ensure!(churn.checked > before, "no whole stack of {} was checked", runtime.name());
    }
    Ok([steady, churn])
}

fn whole_shares_of_real_programs(agent: &Path) -> Result<()> {
    let (sh, Programs { preamble, folder }) = (host::shell()?, real_programs::set_up()?);
    println!("| Program | Stacks | Whole |\n|---|---|---|");
    for (name, command) in [
        ("javac", format!("javac {JAVAC}")),
        ("tsc", format!("node {TSC}")),
        ("gofmt", GOFMT.into()),
    ] {
        // At a far higher rate, the walkers go over their share of the CPU, and cut deep stacks short.
        let profile = format!("'{}' -F 199 --no-kernel -o truth.folded", agent.display());
        let script = format!("{preamble} {profile} -- {command}");
        host::as_root(&sh, "bash")?.args(["-ec", &script]).output()?;
        let tally = Tally::of_folded(&sh.read_file(folder.join("truth.folded"))?, None);
        println!("| {name} | {} | {:.2}% |", tally.samples, tally.whole_percent());
        eprint!("{}", tally.marked_examples());
    }
    Ok(())
}
