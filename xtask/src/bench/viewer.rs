//! How soon the viewer shows a large profile, in headless Chromium.

use anyhow::{Result, bail, ensure};

use super::figures::{Figures, ROUNDS};
use super::rig::Rig;
use crate::host;
use crate::tools::{apt, node};

const STACKS: usize = 100_000;

pub fn run(rig: &Rig) -> Result<()> {
    println!("\n## The viewer\n");

    // `--processes` raises the number of stacks past which rare ones are merged.
    let stacks = rig.as_root(&format!(
        "fp-profile -F 10000 --no-inline --processes -o wide.html -o wide.folded -- ./wide 12 2>log
         head -{STACKS} wide.folded >most.folded; wc -l <wide.folded"
    ))?;
    ensure!(stacks.parse::<usize>()? >= STACKS, "the recording has only {stacks} stacks");
    measure(
        rig,
        &format!("A recording of {stacks} stacks, as a file"),
        &format!("{} file://$PWD/wide.html", visit()?),
    )?;
    measure_served(rig, &format!("{STACKS} of them, from `view`"), "most.folded")
}

/// Each round has a new `view`, with these arguments.
pub fn measure_served(rig: &Rig, what: &str, arguments: &str) -> Result<()> {
    let script = format!(
        "exec 3< <(exec fp-profile view --no-open {arguments} 2>/dev/null); trap \"kill $!\" EXIT; read -u 3 url; {} $url",
        visit()?
    );
    measure(rig, what, &script)
}

/// The command that opens a URL and prints its times.
fn visit() -> Result<String> {
    apt::install(&[("chromium", Some("chromium"))])?;
    node::web_shell()?;
    let script = host::root().join("profiler/web/test/bench.ts");
    Ok(format!("'{}' '{}'", node::install()?.display(), script.display()))
}

fn measure(rig: &Rig, what: &str, script: &str) -> Result<()> {
    let [mut drawn, mut charted, mut zoomed] = <[Figures; 3]>::default();
    for _ in 0..ROUNDS {
        let line = rig.as_root(script)?;
        let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [graph, chart, zoom] = numbers[..] else { bail!("cannot read `{line}`") };
        drawn.push(graph / 1000.0);
        charted.push(chart / 1000.0);
        zoomed.push(zoom);
    }
    println!(
        "{what}: drawn after {drawn:.2} s, with all of its chart after {charted:.2} s. The slowest zoom takes {zoomed:.0} ms."
    );
    Ok(())
}
