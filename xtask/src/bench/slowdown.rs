//! How much longer the same work takes while each profiler is attached.

use anyhow::{Result, ensure};

use super::figures::{Figures, ROUNDS};
use super::profilers::{BEE, BEE_DWARF, DEFAULT, PERF, PERF_DWARF, REPAIR, Tool};
use super::rig::Rig;

const SECONDS: u32 = 3;
const TOOLS: [Tool; 7] = [DEFAULT, REPAIR, PERF, PERF_DWARF, BEE, BEE_DWARF, Tool::PySpy];
/// Runs each stage of `service.py` three times in a turn, and prints how long each turn takes.
const TURNS: &str = r#"exec python -uc '
import service, time
while True:
    start = time.perf_counter()
    for stage in 3 * list(service.STAGES.values()): stage()
    print(time.perf_counter() - start)' >turns"#;

pub fn run(rig: &Rig) -> Result<()> {
    let target = rig.start(TURNS)?;
    rig.measure(&format!("fp-profile -p {} -d 2", target.0.id()))?;
    let mut rows = TOOLS.map(|tool| (tool, [99, 999].map(|hertz| (hertz, Figures::default()))));
    let alone = || median_turn(rig, "sleep 1", 1);
    let mut before = alone()?;
    for _ in 0..ROUNDS {
        for (tool, rates) in &mut rows {
            for (hertz, percents) in rates {
                let attached =
                    median_turn(rig, &tool.script(*hertz, target.0.id(), SECONDS), SECONDS)?;
                let after = alone()?;
                percents.push(100.0 * (2.0 * attached / (before + after) - 1.0));
                before = after;
            }
        }
    }
    println!("\n## Slowdown of the target\n\n| Tool | At 99 Hz, % | At 999 Hz, % |");
    for (tool, [(_, slow), (_, fast)]) in rows {
        println!("| {} | {slow:.1} | {fast:.1} |", tool.name());
    }
    Ok(())
}

/// The time of a turn in the first `seconds` of `script`.
fn median_turn(rig: &Rig, script: &str, seconds: u32) -> Result<f64> {
    let earlier = rig.sh.read_file("turns")?.lines().count();
    rig.measure(script)?;
    let (printed, mut turns, mut passed) = (rig.sh.read_file("turns")?, Figures::default(), 0.0);
    for line in printed.lines().skip(earlier + 1) {
        let turn: f64 = line.parse()?;
        passed += turn;
        if passed < seconds.into() {
            turns.push(turn);
        }
    }
    ensure!(!turns.median().is_nan(), "the target has made no turn");
    Ok(turns.median())
}
