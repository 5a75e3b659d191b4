//! Every version of a runtime that the tests use.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fp_profile_tests::truth::Runtime;

use super::{apt, node, php, python, runtimes};
use crate::host;

/// Returns each version's `gcc`, `node`, `java`, `go`, `python` or `ruby`. The newest is last.
pub fn install(runtime: Runtime) -> Result<Vec<PathBuf>> {
    let of_full_run = |program: &str| {
        let all = runtimes::install_all()?.into_iter().map(|folder| folder.join(program));
        anyhow::Ok(Vec::from_iter(all.filter(|path| path.exists())))
    };
    let versions = match runtime {
        Runtime::Native => {
            apt::install(&[("build-essential", Some("gcc"))])?;
            [vec![host::which("gcc").context("no gcc")?], Vec::new()]
        }
        Runtime::Node => [vec![node::install()?], of_full_run("node")?],
        Runtime::Jvm => {
            apt::install(&[("default-jdk-headless", Some("javac"))])?;
            let javac = host::which("javac").context("no javac")?.canonicalize()?;
            [vec![javac.with_file_name("java")], of_full_run("java")?]
        }
        Runtime::Php => {
            apt::install(&[("php8.2-cli", Some("php8.2"))])?;
            [
                vec!["/usr/bin/php8.2".into()],
                php::install_others()?.iter().map(|it| it.join("php")).collect(),
            ]
        }
        Runtime::Go => [of_full_run("go")?, Vec::new()],
        Runtime::Python => {
            apt::install(&[("python3.11-dev", None)])?;
            [python::install_others()?, vec!["/usr/bin/python3.11".into(), python::install()?]]
        }
        Runtime::Ruby => {
            apt::install(&[("ruby", None)])?;
            [vec!["/usr/bin/ruby".into()], of_full_run("ruby")?]
        }
    };
    Ok(versions.concat())
}
