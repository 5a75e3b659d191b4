//! The daemon in steady state, on a cgroup with six kinds of work.

use std::fmt;

use anyhow::{Result, bail, ensure};

use super::figures::Figures;
use super::real_programs::{self, GOFMT, JAVAC, TSC};
use super::rig::Rig;
use crate::host;
use crate::tools::apt;

const DAEMON: &str = r#"rm -rf store
    printf "store = \"store\"\nrepair = true\ncgroups = [\"$CGROUP\"]\n" >config.toml
    exec fp-profile daemon --config config.toml"#;

/// What one profiler costs on the mixed host.
#[derive(Default)]
pub struct SteadyCost {
    /// The profiler's share of the profiled CPU time, the kernel's part included.
    pub percent: Figures,
    kernel_percent: Figures,
    /// Heaps, other resident pages and maps.
    pub megabytes: Figures,
    heap_megabytes: Figures,
    map_megabytes: Figures,
}

pub fn run(rig: &Rig) -> Result<()> {
    apt::install(&[("postgresql", None)])?;
    let (preamble, root) = (mixed_host_preamble("python $W/service.py 7200")?, host::root());
    let script = format!(
        "{preamble} WARM_UP=60 bash '{}/xtask/scripts/steady-cost.sh' '{DAEMON}'",
        root.display()
    );
    let [cost] = SteadyCost::parse(&rig.as_root(&script)?)?;
    println!("\n## The daemon\n\n{cost}");
    Ok(())
}

/// Enters the folder of the real programs, and says how to run them.
pub fn mixed_host_preamble(python: &str) -> Result<String> {
    let (preamble, workloads) =
        (real_programs::set_up()?.preamble, host::root().join("tests/workloads"));
    Ok(format!(
        "{preamble} export W='{}' TSC='{TSC}' JAVAC='{JAVAC}' GOFMT='{GOFMT}' PYTHON='{python}';",
        workloads.display()
    ))
}

impl SteadyCost {
    /// Reads what `steady-cost.sh` has printed for that many profilers.
    pub fn parse<const N: usize>(printed: &str) -> Result<[Self; N]> {
        ensure!(!printed.is_empty(), "the mixed host has given no figures");
        let mut costs = std::array::from_fn(|_| Self::default());
        for (index, line) in printed.lines().enumerate() {
            let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
            let [agent, kernel, profiled, heaps, others, maps] = numbers[..] else {
                bail!("cannot read `{line}`")
            };
            ensure!(agent > 0.0 && kernel > 0.0, "a profiler has done nothing: `{line}`");
            let cost: &mut Self = &mut costs[index % N];
            cost.percent.push(100.0 * (agent + kernel) / profiled);
            cost.kernel_percent.push(100.0 * kernel / profiled);
            cost.megabytes.push((heaps + others + maps) / 1e6);
            cost.heap_megabytes.push(heaps / 1e6);
            cost.map_megabytes.push(maps / 1e6);
        }
        Ok(costs)
    }
}

impl fmt::Display for SteadyCost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { percent, kernel_percent, megabytes, heap_megabytes, map_megabytes } = self;
        write!(
            out,
            "{percent}% of the profiled CPU time, with {kernel_percent}% in the kernel. \
             {megabytes:.1} MB, with {heap_megabytes:.1} of heaps and {map_megabytes:.1} of maps."
        )
    }
}
