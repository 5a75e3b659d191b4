//! A simulated week of 64 busy cores in a store with the default limit, and reports over it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::figures::Figures;
use super::real_programs::{self, JAVAC, TSC};
use super::rig::Rig;
use super::viewer;
use crate::{agent, host};

const CORES: u64 = 64;
const WINDOW_SECONDS: u64 = 10;
const WINDOWS_PER_DAY: u64 = 8640;
const WINDOWS: u64 = 7 * WINDOWS_PER_DAY;
/// The daemon is started for so many new windows at a time.
const WINDOWS_PER_START: u64 = WINDOWS_PER_DAY / 8;
/// Before the last half day each stack that is drawn counts this often, which saves two hours. Those
/// windows end up in sums of 32 or more, which still have more stacks than a sum keeps.
const OLD_WEIGHT: u64 = 38;
/// The days that are reported end this many windows apart, so their ends fall anywhere in a block.
const DAY_STRIDE: usize = 431;

/// Samples by `process` and by `verdict`, and then by the value of that.
type Totals = BTreeMap<String, BTreeMap<String, u64>>;

pub fn run(rig: &Rig) -> Result<()> {
    println!("\n## A week of history\n");
    // The week takes most of an hour to make, so it is kept. Its totals are written last.
    if !rig.sh.path_exists("busy.pb.gz") {
        record(rig)?;
    }
    if !rig.sh.path_exists("week.json") {
        rig.sh.write_file("week.json", serde_json::to_vec(&simulate(rig)?)?)?;
    }
    check_totals(rig, &serde_json::from_str(&rig.sh.read_file("week.json")?)?)?;
    let shape = "du -sm week/*/; ls week/windows | wc -l
        ls week/merged | awk -F'[.-]+' '{ print $2 - $1 + 1 }' | uniq -c";
    println!("MiB, recorded windows, and merged ones by their size:\n{}", rig.as_root(shape)?);

    let origin: u64 = rig.sh.read_file("week.origin")?.trim().parse()?;
    let (mut seconds, mut megabytes) = (Figures::default(), Figures::default());
    for end in (WINDOWS_PER_DAY + 1..=WINDOWS + 1).rev().step_by(DAY_STRIDE) {
        let [since, until] = [end - WINDOWS_PER_DAY, end]
            .map(|number| format!("$(date -uIs -d @{})", origin + number * WINDOW_SECONDS));
        let cost = rig.measure(&format!(
            "fp-profile report --store week --since {since} --until {until} -o g.svg"
        ))?;
        seconds.push(cost.cpu_seconds);
        megabytes.push(cost.peak_megabytes);
    }
    println!("A report over a day: {seconds:.2} s of CPU time, {megabytes:.0} MB.");
    for (what, option) in [("A report over the week", "-o g.svg"), ("Its timeline", "--timeline")] {
        let cost = rig.measure(&format!("fp-profile report --store week {option}"))?;
        println!("{what}: {:.2} s of CPU time, {:.0} MB.", cost.cpu_seconds, cost.peak_megabytes);
    }
    viewer::measure_served(rig, "The viewer", "--store week")
}

fn record(rig: &Rig) -> Result<()> {
    let (preamble, root) = (real_programs::set_up()?.preamble, host::root());
    let (sh, root) = (&rig.sh, root.display());
    let commands = [
        format!("{preamble} javac {JAVAC}"),
        format!("{preamble} node {TSC}"),
        format!("g++ -O2 -c '{root}/tests/workloads/regex.cc' -o /dev/null"),
        "python service.py 30".into(),
    ];
    sh.write_file("commands", commands.join("\n"))?;
    let script = format!("{root}/xtask/scripts/record-busy-host.sh");
    rig.as_root(&format!("mapfile -t commands <commands; bash '{script}' \"${{commands[@]}}\""))
        .map(drop)
}

/// The real daemon keeps the store within its limit. It is killed at whatever step it has reached.
fn simulate(rig: &Rig) -> Result<Totals> {
    let sh = host::shell()?;
    let build = cmd!(sh, "cargo build --release -p fp-profile-simulator");
    let simulator = agent::executable(build, "simulate-windows")?;
    rig.as_root(&format!(
        "rm -rf week; mkdir -p week/windows; cp recorded/FORMAT week
         echo $((EPOCHSECONDS - ({WINDOWS} + 1) * {WINDOW_SECONDS})) >week.origin"
    ))?;
    let (mut totals, script) = (Totals::new(), host::root().join("xtask/scripts/store-upkeep.sh"));
    for first in (1..=WINDOWS).step_by(WINDOWS_PER_START as usize) {
        let until = if first + WINDOWS_PER_START > WINDOWS { "done" } else { "fits" };
        let weight = if first + WINDOWS_PER_DAY / 2 > WINDOWS { 1 } else { OLD_WEIGHT };
        let added = rig.as_root(&format!(
            "'{}' busy.pb.gz week/windows --origin $(date -uIs -d @$(<week.origin)) \\
                --first {first} --windows {WINDOWS_PER_START} --cores {CORES} --weight {weight}
             bash '{}' week {until}",
            simulator.display(),
            script.display()
        ))?;
        for (key, counts) in serde_json::from_str::<Totals>(&added)? {
            for (value, samples) in counts {
                *totals.entry(key.clone()).or_default().entry(value).or_default() += samples;
            }
        }
    }
    Ok(totals)
}

fn check_totals(rig: &Rig, totals: &Totals) -> Result<()> {
    let samples = |filter: &str| {
        rig.as_root(&format!(
            "fp-profile report --store week {filter} -o g.svg --summary s.json 2>log"
        ))?;
        Ok::<Value, anyhow::Error>(serde_json::from_str(&rig.sh.read_file("s.json")?)?)
    };
    let all = samples("")?;
    for (verdict, &count) in totals.get("verdict").context("no verdicts")? {
        ensure!(
            all["verdicts"][verdict] == count,
            "the store has other samples that are {verdict}"
        );
    }
    for (process, &count) in totals.get("process").context("no processes")? {
        for filter in ["--comm", "--unit"] {
            let found = &samples(&format!("{filter} '{process}'"))?["samples"];
            ensure!(*found == count, "{filter} {process} gives {found} samples, not {count}");
        }
    }
    println!("The totals of {} samples are exact.", all["samples"]);
    Ok(())
}
