//! How often `diff --fail-above 10` catches a regression, and passes an unchanged program.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::figures::Figures;
use crate::tools::apt;
use crate::{agent, host};

const RUNS: usize = 20;

pub fn run() -> Result<()> {
    apt::install(&[("build-essential", Some("gcc"))])?;
    let (sh, agent) = (host::shell()?, agent::build()?);
    let source = host::root().join("tests/workloads/thirds.c");
    sh.change_dir(sh.create_dir(host::target_dir().join("bench/gate"))?);
    cmd!(sh, "gcc -O2 -fno-omit-frame-pointer {source} -o thirds").quiet().run()?;
    let record = |name: String, percent: &str| {
        let options = ["-r", "-F", "999", "-o", &name, "--", "./thirds", "5", percent];
        let root = host::as_root(&sh, &agent)?;
        root.args(options).quiet().ignore_stderr().run()?;
        anyhow::Ok(name)
    };

    println!("\n## The check in diff\n");
    let [mut passed, mut caught] = [0; 2];
    let [mut unchanged_percent, mut regressed_percent] = <[Figures; 2]>::default();
    let mut before = record("same-0.pb.gz".into(), "0")?;
    for run in 1..=RUNS {
        let check = |after: &str| {
            let diff = cmd!(sh, "{agent} diff {before} {after} --fail-above 10 --summary s.json");
            let code = diff.quiet().ignore_status().output()?.status.code();
            ensure!(matches!(code, Some(0 | 3)), "diff has failed on {before} and {after}");
            let summary: Value = serde_json::from_str(&sh.read_file("s.json")?)?;
            let mut changes = summary["changes"].as_array().into_iter().flatten();
            let parse =
                changes.find(|it| it["function"] == "parse").context("parse has no samples")?;
            Ok((code == Some(3), parse.clone()))
        };
        let (has_failed, parse) = check(&record(format!("slower-{run}.pb.gz"), "20")?)?;
        caught += usize::from(has_failed && parse["finding"] == "regression");
        regressed_percent.push(parse["change_percent"].as_f64().unwrap_or(f64::NAN));
        let same = record(format!("same-{run}.pb.gz"), "0")?;
        let (has_failed, parse) = check(&same)?;
        passed += usize::from(!has_failed);
        unchanged_percent.push(parse["change_percent"].as_f64().unwrap_or(f64::NAN));
        before = same;
    }
    println!("20% more in a third: caught in {caught} of {RUNS} runs, as {regressed_percent:.1}%");
    println!("Unchanged: passed in {passed} of {RUNS} runs, as {unchanged_percent:.1}%");
    Ok(())
}
