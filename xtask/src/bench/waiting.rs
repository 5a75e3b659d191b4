//! What `--wall` costs the target and the host.

use anyhow::Result;

use super::figures::{Figures, ROUNDS, repeat};
use super::rig::Rig;

const SLEEPERS: u32 = 5000;
const SLEEPER_SECONDS: u32 = 60;
const PEER_SECONDS: [u32; 2] = [10, 20];

pub fn run(rig: &Rig) -> Result<()> {
    println!("\n## Waiting time\n");
    for (cpus, pin) in [("left to the scheduler", ""), ("on one CPU", "taskset -c 0")] {
        for options in ["--wall", "--wall --walk-at-start"] {
            let rate = |profiler: &str| {
                let script = format!("{profiler} {pin} ./waits ping-pong 3 0 2>/dev/null");
                anyhow::Ok(rig.as_root(&script)?.trim().parse::<f64>()?)
            };
            let mut alone = Figures::default();
            let kept = repeat(|| {
                let without = rate("")?;
                alone.push(without);
                Ok(100.0 * rate(&format!("fp-profile {options} -o g.svg --"))? / without)
            })?;
            println!(
                "A byte back and forth, {cpus}, with {options}: {kept:.0}% of {alone:.0} a second"
            );
        }
    }
    sleepers(rig)?;
    beside_py_spy(rig)
}

fn sleepers(rig: &Rig) -> Result<()> {
    rig.sh.remove_path("ready")?;
    let pool = rig.start(&format!("exec ./waits pool {SLEEPERS}"))?;
    rig.as_root("until [ -e ready ]; do sleep 0.1; done")?;
    let share = repeat(|| {
        Ok(100.0 * our_seconds(rig, pool.0.id(), &format!("-d {SLEEPER_SECONDS}"))?
            / f64::from(SLEEPER_SECONDS))
    })?;
    println!(
        "{SLEEPERS} sleeping threads for {SLEEPER_SECONDS} s, from attach to SVG: {share:.2}% of a core"
    );
    Ok(())
}

fn beside_py_spy(rig: &Rig) -> Result<()> {
    let service = rig.start("exec python service.py 7200")?;
    let pid = service.0.id();
    // This sees the workload through its start.
    our_seconds(rig, pid, "-d 2")?;
    for seconds in PEER_SECONDS {
        let [mut ours, mut unrepaired, mut theirs] = <[Figures; 3]>::default();
        for _ in 0..ROUNDS {
            ours.push(our_seconds(rig, pid, &format!("-d {seconds}"))?);
            unrepaired.push(our_seconds(rig, pid, &format!("-d {seconds} --no-repair"))?);
            let py_spy = format!("py-spy record --idle --native -r 99 -p {pid} -f raw -o f.folded");
            let script = format!(
                "timeout --preserve-status -s INT {seconds} {py_spy}\ninferno-flamegraph f.folded >g.svg"
            );
            theirs.push(rig.measure(&script)?.cpu_seconds);
        }
        let [ratio, unrepaired] = [&ours, &unrepaired].map(|it| it.median() / theirs.median());
        println!(
            "service.py for {seconds} s: {ours} s, and py-spy {theirs} s, a ratio of {ratio:.3}, or {unrepaired:.3} with --no-repair"
        );
    }
    Ok(())
}

/// The CPU seconds of the agent and its eBPF program.
fn our_seconds(rig: &Rig, pid: u32, options: &str) -> Result<f64> {
    let script = format!(
        "fp-profile --wall -p {pid} {options} --no-inline --stats -o g.svg --summary s.json"
    );
    Ok(rig.measure(&script)?.cpu_seconds + rig.summary("/overhead/bpf_cpu_s")?)
}
