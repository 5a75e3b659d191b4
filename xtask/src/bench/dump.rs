//! How long `dump` takes, from start to exit.

use anyhow::Result;

use super::figures::repeat;
use super::real_programs::{self, Programs};
use super::rig::Rig;
use crate::host;

pub fn run(rig: &Rig) -> Result<()> {
    let Programs { preamble, .. } = real_programs::set_up()?;
    println!("\n## Dump\n");
    let (workloads, built) = (host::root().join("tests/workloads"), rig.sh.current_dir());
    let (workloads, built) = (workloads.display(), built.display());
    let targets = [
        ("C, with 5,000 threads", format!("'{built}/waits' pool 5000")),
        ("Python, with 1,000 tasks", format!("python '{workloads}/tasks.py' 1000")),
        ("Go, with 100,000 goroutines", "./parked still 100000".into()),
        ("Node, busy", format!("node '{workloads}/shares.js'")),
        ("The JVM, busy", "java com.example.Shares".into()),
    ];
    for (name, command) in targets {
        rig.as_root(&format!("{preamble} rm -f ready printed"))?;
        let target = rig.start(&format!("{preamble} exec {command} >printed"))?;
        let pid = target.0.id();
        // A workload says that it is ready with a file, or with its first line.
        rig.as_root(&format!(
            "{preamble} timeout 60 sh -c 'until [ -e ready -o -s printed ]; do sleep 0.1; done'"
        ))?;
        let seconds =
            repeat(|| Ok(rig.measure(&format!("fp-profile dump --pid {pid}"))?.wall_seconds))?;
        println!("{name}: {seconds:.2} s");
    }
    Ok(())
}
