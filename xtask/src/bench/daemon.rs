//! The daemon in steady state on a cgroup that keeps two cores busy, and reports over its windows.

use anyhow::{Result, bail};

use super::figures::{Figures, repeat};
use super::rig::Rig;
use crate::host;

const WINDOWS_PER_HOUR: u32 = 360;

pub fn run(rig: &Rig) -> Result<()> {
    println!("\n## The daemon\n");
    let script = host::root().join("xtask/scripts/steady-daemon.sh");
    let (mut share, mut megabytes) = (Figures::default(), Figures::default());
    for line in rig.as_root(&format!("bash '{}'", script.display()))?.lines() {
        let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [spent, profiled, bytes] = numbers[..] else { bail!("cannot read `{line}`") };
        share.push(100.0 * spent / profiled);
        megabytes.push(bytes / 1e6);
    }
    println!("Of the profiled CPU time: {share}%. With maps: {megabytes:.1} MB.");

    for hours in [1, 10, 24] {
        rig.as_root(&format!(
            "rm -rf long; mkdir -p long/windows; cp store/FORMAT long; w=(store/windows/*)
             for n in $(seq {}); do
               real=${{w[n % ${{#w[@]}}]}}; printf -v number %010d $n; ln $real long/windows/$number-${{real#*-}}
             done",
            hours * WINDOWS_PER_HOUR
        ))?;
        let mut peak = Figures::default();
        let seconds = repeat(|| {
            let cost = rig.measure("fp-profile report --store long -o g.svg")?;
            peak.push(cost.peak_megabytes);
            Ok(cost.wall_seconds)
        })?;
        println!("A report over {hours} h: {seconds:.2} s, {peak:.0} MB.");
    }
    Ok(())
}
