//! The audit of the environment of `service.py`, and of its largest library beside objdump.

use anyhow::Result;

use super::figures::{Figures, ROUNDS};
use super::rig::Rig;

pub fn run(rig: &Rig) -> Result<()> {
    let prefix = format!("'{}'", rig.python_prefix.display());
    let library = format!("{prefix}/lib/python3.15/site-packages/numpy.libs/libscipy_openblas*");
    let audit = |input: &str| rig.measure(&format!("fp-profile audit {input} || [ $? = 3 ]"));
    let [mut wall, mut peak, mut ours, mut objdump] = [(); 4].map(|()| Figures::default());
    for _ in 0..ROUNDS {
        let environment = audit(&prefix)?;
        wall.push(environment.wall_seconds);
        peak.push(environment.peak_megabytes);
        ours.push(audit(&library)?.wall_seconds);
        objdump.push(rig.measure(&format!("objdump -d {library} >/dev/null"))?.wall_seconds);
    }
    println!("\n## Audit\n\nThe environment: {wall:.2} s, {peak:.0} MB.");
    let ratio = objdump.median() / ours.median();
    println!("OpenBLAS: {ours} s, and objdump -d {objdump:.1} s: {ratio:.0} times as long.");
    Ok(())
}
