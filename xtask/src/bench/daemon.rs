//! The daemon in steady state on a cgroup that keeps two cores busy.

use anyhow::{Result, bail};

use super::figures::Figures;
use super::rig::Rig;
use crate::host;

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
    Ok(())
}
