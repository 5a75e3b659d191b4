//! What `--memory` costs its target, beside heaptrack and memray.

use anyhow::Result;
use xshell::cmd;

use super::figures::{Figures, ROUNDS, repeat};
use super::rig::Rig;
use crate::host;
use crate::tools::{apt, python};

const OURS: &str = "fp-profile --memory --max-slowdown 1000000 -o m.folded --summary s.json --";
const HEAPTRACK: &str = "heaptrack -o heaptrack";
const TIMED_CALLS: u32 = 300_000;

pub fn run(rig: &Rig) -> Result<()> {
    apt::install(&[("heaptrack", Some("heaptrack")), ("sqlite3", Some("sqlite3"))])?;
    let (python, workloads) =
        (python::install_servers()?.join("python"), host::root().join("tests/workloads"));
    cmd!(rig.sh, "gcc -O2 {workloads}/leak.c -o leak").quiet().run()?;
    println!("\n## Memory\n");
    for (tool, prefix) in [("nothing", ""), ("fp-profile", OURS), ("heaptrack", HEAPTRACK)] {
        // The pause lets the probes be there for the first call.
        let script = format!(
            "(sleep 1; echo) | {prefix} ./leak timed {TIMED_CALLS} 2>&1 | grep -Eo '^[0-9]+[.][0-9]{{6}}$'"
        );
        let time = repeat(|| Ok(rig.as_root(&script)?.parse()?))?;
        println!("A small malloc and its free, under {tool}: {time:.0} ns");
    }

    let (python, workloads) = (python.display(), workloads.display());
    let compile =
        "-m compileall -f -q -x '/test|site-packages' $(dirname $(dirname $PYTHON))/lib/python3.12";
    let memray = format!("{python} -m memray run -q -f -o memray.bin");
    let programs = [
        (
            "Python compiling its library",
            format!("{python} {compile}"),
            Some(format!("{memray} {compile}")),
        ),
        (
            "cc1plus on shop.cpp",
            "$(g++ -print-prog-name=cc1plus) -quiet -O2 -fpreprocessed shop.ii -o shop.s".into(),
            None,
        ),
        (
            "SQLite sorting and indexing",
            format!("sqlite3 :memory: '.read {workloads}/orders.sql'"),
            None,
        ),
    ];
    rig.as_root(&format!("g++ -E {workloads}/own/shop.cpp -o shop.ii"))?;
    for (name, command, under_memray) in programs {
        // The target's own time, without what a tool does before and after.
        let seconds = |prefix: &str, command: &str| {
            let timed = if prefix == OURS {
                format!("{OURS} $TIME {command}")
            } else {
                format!("$TIME {prefix} {command}")
            };
            rig.measure(&format!(
                "export PYTHON={python}; TIME='/usr/bin/time -o elapsed -f %e'; {timed}"
            ))?;
            anyhow::Ok(rig.sh.read_file("elapsed")?.trim().parse::<f64>()?)
        };
        let [mut ours, mut said, mut heaptrack, mut memray] = <[Figures; 4]>::default();
        for _ in 0..ROUNDS {
            let alone = seconds("", &command)?;
            ours.push(seconds(OURS, &command)? / alone);
            said.push(1.0 + rig.summary("/memory/slowdown_percent")? / 100.0);
            heaptrack.push(seconds(HEAPTRACK, &command)? / alone);
            if let Some(command) = &under_memray {
                memray.push(seconds("", command)? / alone);
            }
        }
        let memray = under_memray.map(|_| format!(", memray {memray:.2}")).unwrap_or_default();
        println!(
            "{name}, to its time alone: fp-profile {ours:.2} (it says {said:.2}), heaptrack {heaptrack:.2}{memray}"
        );
    }
    Ok(())
}
