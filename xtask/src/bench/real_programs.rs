//! gofmt, tsc and javac, with large inputs.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use crate::host;
use crate::tools::{apt, runtimes};

const TYPESCRIPT: &str = "typescript@5.9.3";
const ASYNC_PROFILER: &str = "tools.profiler:async-profiler:4.6";
const MAVEN_COPY: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy";

pub struct Programs {
    /// Puts the runtimes on a script's `PATH`, and enters the folder of the inputs.
    pub preamble: String,
    pub folder: PathBuf,
}

pub const GOFMT: &str = "gofmt -l $(go env GOROOT)/src/[c-n]*/";
pub const TSC: &str =
    "node_modules/typescript/lib/_tsc.js --allowJs --checkJs --noEmit --target es2020 compiler.js";
pub const JAVAC: &str =
    "-nowarn -proc:none -d classes --patch-module java.desktop=java.desktop @sources";

pub fn set_up() -> Result<Programs> {
    let sh = host::shell()?;
    apt::install(&[("maven", Some("mvn")), ("procps", Some("pkill")), ("unzip", Some("unzip"))])?;
    let [go, node, jdk] = [runtimes::GO, runtimes::NODE, runtimes::JDK].map(runtimes::install);
    let (jdk, folders) = (jdk?, [go?, node?]);
    let path = format!(
        "PATH='{}:{}:{}':$PATH; ",
        folders[0].display(),
        folders[1].display(),
        jdk.display()
    );
    let folder = host::cached(
        "real-programs",
        &format!("{TYPESCRIPT} {ASYNC_PROFILER}"),
        |folder| {
            // Maven runs on the system's Java, which has the system's certificate authorities.
            let script = format!(
            "mkdir -p '{0}'; cd '{0}'; mvn -q {MAVEN_COPY} -Dartifact={ASYNC_PROFILER} -DoutputDirectory=.
             {path} npm install --silent --prefix . {TYPESCRIPT}
             cp node_modules/typescript/lib/_tsc.js compiler.js
             unzip -q async-profiler-*.jar 'linux-x64/*'; unzip -q '{1}/../lib/src.zip' 'java.desktop/*'
             find java.desktop -name '*.java' ! -name module-info.java ! -path '*snippet*' >sources",
            folder.display(),
            jdk.display()
        );
            Ok(cmd!(sh, "sh -ec {script}").run()?)
        },
    )?;
    let preamble = format!("{path} cd '{}';", folder.display());
    let build = format!(
        "{preamble} CGO_ENABLED=0 go build '-ldflags=-s -w' '{0}/shares.go'; go build '{0}/parked.go'
         javac -d . '{0}/Shares.java'",
        host::root().join("tests/workloads").display()
    );
    cmd!(sh, "sh -ec {build}").quiet().run()?;
    Ok(Programs { preamble, folder })
}
