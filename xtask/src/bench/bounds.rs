//! Latencies, the highest rate, and how cost grows with size.

use anyhow::Result;

use super::figures::{Figures, repeat};
use super::rig::Rig;

pub fn run(rig: &Rig) -> Result<()> {
    println!("\n## Bounds\n");
    latencies(rig)?;
    repair_of_assembly(rig)?;

    let each_core = "sh -c 'for _ in $(seq $(nproc)); do ./wide 60 & done; wait'";
    let cost = rig.measure(&format!(
        "fp-profile -F 10000 -d 60 -o g.pb.gz --summary s.json -- {each_core}"
    ))?;
    let (samples, lost) = (rig.summary("/samples")?, rig.summary("/lost")?);
    println!(
        "10 kHz on every core for a minute: {samples} samples, {lost} lost, {:.0} MB, done after {:.1} s.",
        rig.our_megabytes()?,
        cost.wall_seconds
    );

    for size in [1, 10] {
        let processes =
            format!("sh -c 'for _ in $(seq {}); do ./shapes inlined 0.001; done'", 500 * size);
        grow(rig, &format!("{} processes", 500 * size), &format!("-- {processes}"))?;
        grow(
            rig,
            &format!("{} distinct stacks", 5000 * size),
            &format!("-F 5000 -- ./wide {size}"),
        )?;
    }
    Ok(())
}

fn latencies(rig: &Rig) -> Result<()> {
    let service = rig.start("exec python service.py 600")?;
    for flags in ["", "--repair"] {
        let mut start = Figures::default();
        let stop = repeat(|| {
            // Without job control the shell would make it ignore SIGINT.
            let nanoseconds = rig.as_root(&format!(
                "set -m; fp-profile -p {} {flags} -o g.svg --summary s.json 2>log & set +m; sleep 5
                 asked=$(date +%s%N); kill -INT $!; wait $!; echo $(($(date +%s%N) - asked))",
                service.0.id()
            ))?;
            start.push(rig.summary("/overhead/startup_s")?);
            Ok(nanoseconds.parse::<f64>()? / 1e9)
        })?;
        println!("fp-profile {flags}: sampling after {start} s; from Ctrl-C to exit {stop} s.");
    }
    println!("Tables of --repair: {:.1} MB.", rig.summary("/overhead/repair_table_bytes")? / 1e6);
    Ok(())
}

fn repair_of_assembly(rig: &Rig) -> Result<()> {
    let speed =
        "openssl speed -seconds 1 -bytes 1024 md5 sha256 sha512 aes-128-cbc rsa2048 ecdsap256";
    rig.measure(&format!("fp-profile --repair -F 999 -o g.svg --summary s.json -- {speed}"))?;
    let whole = rig.our_whole_samples()?;
    println!("`{speed}`: {:.1}% whole with --repair.", 100.0 * whole / rig.summary("/samples")?);
    Ok(())
}

fn grow(rig: &Rig, what: &str, arguments: &str) -> Result<()> {
    let cpu = repeat(|| {
        rig.measure(&format!("fp-profile --no-inline -o g.svg --summary s.json {arguments}"))?;
        rig.summary("/overhead/agent_cpu_s")
    })?;
    println!("{what}: {cpu} s of CPU, {:.0} MB.", rig.our_megabytes()?);
    Ok(())
}
