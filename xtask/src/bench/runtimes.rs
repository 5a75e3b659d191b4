//! What each runtime costs, and whether its own profiler sees the same hottest functions.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use serde_json::Value;

use super::figures::{Figures, ROUNDS};
use super::real_programs::{self, GOFMT, JAVAC, Programs, TSC};
use super::rig::Rig;
use crate::host;
use crate::tools::apt;

const SECONDS: u32 = 60;
/// The end of a run, by which the files have been parsed and most names found.
const WARM_SECONDS: u32 = 28;
const HOTTEST: usize = 10;

/// Samples by the function that they were taken in.
type SelfTime = HashMap<String, f64>;

/// The work of [`TSC`], in a process that has time to compile its own code as a server does.
const TSC_AGAIN: &str = "const ts = require(\"typescript\");
    const options = { allowJs: true, checkJs: true, noEmit: true, target: ts.ScriptTarget.ES2020 };
    for (;;) ts.getPreEmitDiagnostics(ts.createProgram([\"compiler.js\"], options))";

const RDOC: &str = "rdoc --quiet --dry-run $(ruby -e 'print RbConfig::CONFIG[\"rubylibdir\"]')";

pub fn costs(rig: &Rig) -> Result<()> {
    apt::install(&[("php8.2-cli", None), ("ruby", None)])?;
    let Programs { preamble, folder } = real_programs::set_up()?;
    println!("\n## Runtimes\n");
    let workloads = host::root().join("tests/workloads");
    let targets = [
        ("shares.go", format!("exec {}/shares", folder.display())),
        ("shares.js", format!("exec node {}/shares.js", workloads.display())),
        ("Shares.java", "exec java com.example.Shares".into()),
        ("gofmt", format!("while :; do {GOFMT}; done")),
        ("tsc", format!("while :; do node {TSC}; done")),
        ("tsc in one process", format!("exec node -e '{TSC_AGAIN}'")),
        ("javac", format!("while :; do javac {JAVAC}; done")),
        ("shares.php", format!("exec php8.2 {}/shares.php", workloads.display())),
        ("shares.rb", format!("exec ruby {}/shares.rb", workloads.display())),
        ("rdoc", format!("while :; do {RDOC}; done")),
    ];
    let mut costs = targets.each_ref().map(|_| <[Figures; 5]>::default());
    for _ in 0..ROUNDS {
        for ((_, script), figures) in targets.iter().zip(&mut costs) {
            let cost = cost_of(rig, &format!("{preamble} {script}"))?;
            figures.iter_mut().zip(cost).for_each(|(figures, value)| figures.push(value));
        }
    }
    for ((name, _), [warm, all, kernel, megabytes, whole]) in targets.iter().zip(costs) {
        println!(
            "{name}: {warm:.2}% of its CPU time once warm, and {all:.2}% from attach to SVG, with {kernel:.2}% in the kernel; {megabytes:.0} MB; {whole:.1}% whole"
        );
    }
    Ok(())
}

/// The percentages once warm, in all and in the kernel, then the megabytes and the percentage that is whole.
fn cost_of(rig: &Rig, script: &str) -> Result<[f64; 5]> {
    let target = rig.start(script)?;
    let (pid, wait) = (target.0.id(), SECONDS - WARM_SECONDS - 2);
    let script = format!(
        "fp-profile -s -p {pid} -d {SECONDS} --stats -o g.svg --summary s.json & agent=$!
         spent() {{ for pid in $agent $(pgrep -P $agent) $(pgrep -P $(pgrep -d, -P $agent)); do cat /proc/$pid/task/*/schedstat; done |
             awk '{{ sum += $1 }} END {{ printf \"%.0f\", sum }}'; }}
         sleep {wait}; before=$(spent); sleep {WARM_SECONDS}; echo $(($(spent) - before)) >warm; wait"
    );
    rig.measure(&script)?;
    // A loop's last program would outlive its shell.
    rig.as_root(&format!("kill -STOP {pid}; pkill -P {pid} || true"))?;
    let warm = rig.sh.read_file("warm")?.trim().parse::<f64>()? / 1e9;
    let warm = warm * f64::from(SECONDS) / f64::from(WARM_SECONDS);
    let [agent, kernel] = ["agent", "bpf"].map(|it| rig.summary(&format!("/overhead/{it}_cpu_s")));
    let (kernel, samples) = (kernel?, rig.summary("/samples")?);
    let [all, warm, kernel] =
        [agent? + kernel, warm + kernel, kernel].map(|it| 100.0 * it * 99.0 / samples);
    Ok([warm, all, kernel, rig.our_megabytes()?, 100.0 * rig.our_whole_samples()? / samples])
}

struct OurProfiles {
    /// Taken during the run that the runtime's own profiler watches.
    same_run: SelfTime,
    without_flags: SelfTime,
}

/// Compares each runtime's own profile with ours of the same run, and with ours of a run without flags.
pub fn agreement(rig: &Rig) -> Result<()> {
    let Programs { preamble, folder } = real_programs::set_up()?;
    let run = |script: &str| rig.as_root(&format!("{preamble} ({script}) 2>/dev/null || true"));
    let read = |name: &str| rig.sh.read_file(folder.join(name));
    let ours = |commands: [&str; 2], is_wanted: fn(&str) -> bool| {
        let [same, plain] = commands.map(|command| {
            run(&format!("fp-profile -F 999 --no-kernel -o ours.folded -- {command}"))?;
            anyhow::Ok(of_folded(&read("ours.folded")?, is_wanted))
        });
        anyhow::Ok(OurProfiles { same_run: same?, without_flags: plain? })
    };

    let go = ours([&GOFMT.replace("gofmt", "gofmt -cpuprofile go.pprof"), GOFMT], |_| true)?;
    let top = run("go tool pprof -top -sample_index=samples -nodefraction=0 go.pprof")?;
    let row = |line: &str| {
        let cells = Vec::from_iter(
            line.trim_end_matches(" (inline)")
                .trim_end_matches(" (partial-inline)")
                .split_whitespace(),
        );
        Some((cells.get(5..)?.join(" "), cells[0].parse().ok()?))
    };
    compare("gofmt, and pprof", &go, &top.lines().filter_map(row).collect());

    let profiled = format!("node --cpu-prof --cpu-prof-name node.json {TSC}");
    let node = ours([&profiled, &format!("node {TSC}")], |it| it.ends_with(".js)"))?;
    let theirs = of_cpu_profile(&serde_json::from_str(&read("node.json")?)?)?;
    compare("tsc, and node --cpu-prof", &node, &theirs);

    let agent = "-J-agentpath:$PWD/linux-x64/libasyncProfiler.so=start,interval=2ms,collapsed,dot,file=java.folded";
    let is_java =
        |frame: &str| ["com.sun.", "java.", "jdk."].iter().any(|it| frame.starts_with(it));
    let java = ours([&format!("javac {agent} {JAVAC}"), &format!("javac {JAVAC}")], is_java)?;
    compare("javac, and async-profiler", &java, &of_folded(&read("java.folded")?, is_java));
    Ok(())
}

/// Each sample counts for its innermost wanted frame.
fn of_folded(text: &str, is_wanted: fn(&str) -> bool) -> SelfTime {
    let mut times = SelfTime::new();
    for (stack, samples) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
        let mut frames = stack.rsplit(';').map(|frame| frame.split("_[").next().unwrap_or(frame));
        let collects = stack.contains("Heap::CollectGarbage");
        if let Some(frame) = frames.find(|frame| is_wanted(frame) && !collects) {
            *times.entry(without_start(frame)).or_default() += samples.parse().unwrap_or(0.0);
        }
    }
    times
}

/// `(anonymous:12) (a.js)` as `(anonymous) (a.js)`, since Node's profile is added up by name.
fn without_start(frame: &str) -> String {
    let mut parts = frame.split(':');
    let name = parts.next().into_iter();
    name.chain(parts.map(|it| it.trim_start_matches(|it: char| it.is_ascii_digit()))).collect()
}

/// Self time in a `.cpuprofile`, without the collector and the other entries that have no script.
fn of_cpu_profile(profile: &Value) -> Result<SelfTime> {
    let mut times = SelfTime::new();
    for node in profile["nodes"].as_array().context("a CPU profile without nodes")? {
        let [name, url] =
            ["functionName", "url"].map(|key| node["callFrame"][key].as_str().unwrap_or(""));
        if let Some(file) = url.rsplit('/').next().filter(|file| file.ends_with(".js")) {
            let name = if name.is_empty() { "(anonymous)" } else { name };
            *times.entry(format!("{name} ({file})")).or_default() +=
                node["hitCount"].as_f64().unwrap_or(0.0);
        }
    }
    Ok(times)
}

fn compare(title: &str, ours: &OurProfiles, theirs: &SelfTime) {
    let rankings = [theirs, &ours.same_run, &ours.without_flags].map(|times| {
        let all: f64 = times.values().sum();
        let mut ranked =
            Vec::from_iter(times.iter().map(|(name, time)| (name, 100.0 * time / all)));
        ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
        ranked
    });
    let hottest = rankings
        .each_ref()
        .map(|ranked| Vec::from_iter(ranked.iter().take(HOTTEST).map(|(name, _)| *name)));
    let [same_run, without_flags] =
        [1, 2].map(|ours| hottest[ours].iter().filter(|it| hottest[0].contains(it)).count());
    println!(
        "\n## {title}: of the {HOTTEST} hottest, {same_run} are the same in the same run, and {without_flags} without flags\n"
    );
    let mut shown = HashSet::new();
    for name in hottest.concat().into_iter().filter(|&name| shown.insert(name)) {
        let cells =
            rankings.each_ref().map(|ranked| match ranked.iter().position(|it| it.0 == name) {
                Some(rank) => format!("{:4} {:4.1}%", rank + 1, ranked[rank].1),
                None => format!("{:>10}", "-"),
            });
        println!("{}  {name}", cells.join(" "));
    }
}
