//! From attaching to an SVG: each tool in turn on the same running workload, round after round.

use anyhow::Result;

use super::figures::{Figures, ROUNDS};
use super::profilers::{
    BEE, BEE_DWARF, DEFAULT, FLOOR, NATIVE, PERF, PERF_DWARF, REPAIR, Tool, WHOLE_TABLES,
};
use super::rig::Rig;
use crate::host::Running;

const SECONDS: u32 = 10;
/// A peer's stack counts as whole if it has one of these frames.
const ROOTS: [&str; 4] = ["__libc_start_", "start_thread", "_dl_start", "<module>"];

#[derive(Default)]
struct Row {
    agent: Figures,
    kernel: Figures,
    total: Figures,
    megabytes: Figures,
    samples: Figures,
    lost: Figures,
    whole: Figures,
}

struct Table(Vec<((Tool, u32), Row)>);

pub fn on_service(rig: &Rig) -> Result<()> {
    let service = rig.start("exec python service.py 7200")?;
    let more = [
        (DEFAULT, 99),
        (WHOLE_TABLES, 99),
        (BEE, 99),
        (BEE_DWARF, 99),
        (Tool::PySpy, 99),
        (DEFAULT, 999),
        (Tool::PySpy, 999),
        (REPAIR, 999),
        (PERF_DWARF, 999),
    ];
    let table = compare(rig, "service.py", &service, &more)?;
    let ratio =
        table.median(REPAIR, 999, |it| &it.total) / table.median(PERF_DWARF, 999, |it| &it.total);
    println!("Repair, agent and kernel, to perf's DWARF mode at 999 Hz: {ratio:.2}");
    for (ours, theirs) in [(DEFAULT, BEE), (REPAIR, BEE_DWARF)] {
        let ratio =
            table.median(ours, 99, |it| &it.agent) / table.median(theirs, 99, |it| &it.agent);
        println!("`{}`, agent, to `{}`: {ratio:.2}", ours.name(), theirs.name());
    }
    for hertz in [99, 999] {
        let ratio = table.median(DEFAULT, hertz, |it| &it.total)
            / table.median(Tool::PySpy, hertz, |it| &it.total);
        println!("With Python, agent and kernel, to py-spy at {hertz} Hz: {ratio:.3}");
    }
    Ok(())
}

pub fn on_native(rig: &Rig, name: &str, workload: &Running) -> Result<()> {
    compare(rig, name, workload, &[]).map(drop)
}

fn compare(rig: &Rig, name: &str, workload: &Running, more: &[(Tool, u32)]) -> Result<Table> {
    let usual = [NATIVE, PERF, REPAIR, PERF_DWARF, FLOOR].into_iter().map(|tool| (tool, 99));
    let mut table =
        Table(usual.chain(more.iter().copied()).map(|run| (run, Row::default())).collect());
    let pid = workload.0.id();
    // This sees the workload through its start.
    rig.measure(&format!("fp-profile -p {pid} -d 2"))?;
    for _ in 0..ROUNDS {
        table.0.iter_mut().try_for_each(|((tool, hertz), row)| row.add(rig, *tool, *hertz, pid))?;
    }

    println!(
        "\n## {name}\n\n| Tool | Hz | Agent, s | Kernel, ms | Peak MB | Samples | Lost | Whole, % |"
    );
    for ((tool, hertz), row) in &table.0 {
        let Row { agent, kernel, megabytes, samples, lost, whole, .. } = row;
        let [megabytes, samples, lost, whole] =
            [megabytes, samples, lost, whole].map(Figures::median);
        println!(
            "| {} | {hertz} | {agent} | {kernel:.1} | {megabytes:.0} | {samples} | {lost} | {whole:.1} |",
            tool.name()
        );
    }
    let ratio = |ours, theirs, column: fn(&Row) -> &Figures| {
        table.median(ours, 99, column) / table.median(theirs, 99, column)
    };
    println!("Native, agent, to perf: {:.2}", ratio(NATIVE, PERF, |it| &it.agent));
    println!(
        "Repair, agent and kernel, to perf's DWARF mode: {:.2}",
        ratio(REPAIR, PERF_DWARF, |it| &it.total)
    );
    let [native, repair] = [NATIVE, REPAIR].map(|tool| ratio(tool, FLOOR, |it| &it.kernel));
    println!("Kernel time to the floor: {native:.2} native, {repair:.2} with Python and repair");
    Ok(table)
}

impl Table {
    fn median(&self, tool: Tool, hertz: u32, column: fn(&Row) -> &Figures) -> f64 {
        self.0
            .iter()
            .find(|(other, _)| *other == (tool, hertz))
            .map_or(f64::NAN, |(_, row)| column(row).median())
    }
}

impl Row {
    fn add(&mut self, rig: &Rig, tool: Tool, hertz: u32, pid: u32) -> Result<()> {
        let cost = rig.measure(&tool.script(hertz, pid, SECONDS))?;
        self.agent.push(cost.cpu_seconds);
        let (mut samples, mut whole) = (0.0, 0.0);
        if let Tool::Ours(_) = tool {
            let kernel = rig.summary("/overhead/bpf_cpu_s")?;
            self.kernel.push(1e3 * kernel);
            self.total.push(cost.cpu_seconds + kernel);
            self.megabytes.push(rig.our_megabytes()?);
            self.lost.push(rig.summary("/lost")?);
            samples = rig.summary("/samples")?;
            whole = rig.our_whole_samples()?;
        } else {
            self.total.push(cost.cpu_seconds);
            self.megabytes.push(cost.peak_megabytes);
            for (stack, count) in
                rig.as_root("cat f.folded")?.lines().filter_map(|line| line.rsplit_once(' '))
            {
                let count: f64 = count.parse()?;
                samples += count;
                whole += if ROOTS.iter().any(|root| stack.contains(root)) { count } else { 0.0 };
            }
        }
        if let Tool::Perf(_) = tool {
            let sum = "awk '/PERF_RECORD_LOST/ { lost += $NF } END { print lost + 0 }'";
            self.lost.push(
                rig.as_root(&format!("perf script -F event --show-lost-events | {sum}"))?
                    .parse()?,
            );
        }
        self.samples.push(samples);
        self.whole.push(100.0 * whole / samples);
        Ok(())
    }
}
