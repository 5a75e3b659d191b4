//! The daemon in steady state, on a cgroup with six kinds of work.

use anyhow::{Result, bail};

use super::figures::Figures;
use super::real_programs::{self, GOFMT, JAVAC, TSC};
use super::rig::Rig;
use crate::host;
use crate::tools::apt;

pub fn run(rig: &Rig) -> Result<()> {
    apt::install(&[("postgresql", None)])?;
    let (preamble, root) = (real_programs::set_up()?.preamble, host::root());
    let root = root.display();
    println!("\n## The daemon\n");
    let script = format!(
        "{preamble} export W='{root}/tests/workloads' TSC='{TSC}' JAVAC='{JAVAC}' GOFMT='{GOFMT}'
         bash '{root}/xtask/scripts/steady-daemon.sh' bash '{root}/xtask/scripts/mixed-host.sh'"
    );
    let [mut all, mut kernel, mut megabytes] = <[Figures; 3]>::default();
    for line in rig.as_root(&script)?.lines() {
        let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [in_agent, in_kernel, profiled, bytes] = numbers[..] else {
            bail!("cannot read `{line}`")
        };
        all.push(100.0 * (in_agent + in_kernel) / profiled);
        kernel.push(100.0 * in_kernel / profiled);
        megabytes.push(bytes / 1e6);
    }
    println!(
        "Of the profiled CPU time: {all}%, with {kernel}% in the kernel. With maps: {megabytes:.1} MB."
    );
    Ok(())
}
