//! Node and a JVM for a guest, with the libraries that conda-forge links them to.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::cmd;

use crate::host;
use crate::tools::runtimes;

/// Enough to run a class. The whole JDK is twice as large, and a guest's files take its memory.
const JVM_FILES: &[&str] = &[
    "lib/jvm/bin/java",
    "lib/jvm/lib/jvm.cfg",
    "lib/jvm/lib/libjava.so",
    "lib/jvm/lib/libjimage.so",
    "lib/jvm/lib/modules",
    "lib/jvm/lib/server/classes.jsa",
    "lib/jvm/lib/server/libjvm.so",
];

/// Makes `opt/node`, `opt/jdk` and their workloads under `root`.
pub fn copy_into(root: &Path) -> Result<()> {
    let (sh, node, jdk) =
        (host::shell()?, runtimes::install(runtimes::NODE_22)?, runtimes::install(runtimes::JDK)?);
    copy_with_libraries(&node.join(".."), &["bin/node"], &root.join("opt/node"))?;
    copy_with_libraries(&jdk.join("../../.."), JVM_FILES, &root.join("opt/jdk"))?;
    let workloads = sh.create_dir(root.join("workloads"))?;
    sh.copy_file("tests/workloads/sorter.js", &workloads)?;
    Ok(cmd!(sh, "{jdk}/javac -d {workloads} tests/workloads/Nested.java").quiet().run()?)
}

/// Keeps each file's place within `prefix`, as the programs find their libraries by relative paths.
fn copy_with_libraries(prefix: &Path, files: &[&str], to: &Path) -> Result<()> {
    let (sh, prefix) = (host::shell()?, prefix.canonicalize()?);
    let mut paths = Vec::from_iter(files.iter().map(|file| prefix.join(file)));
    // ldd fails for the files that are not programs, and still lists the libraries of the rest.
    let listing = cmd!(sh, "ldd").args(&paths).ignore_status().ignore_stderr().read()?;
    let libraries = listing.lines().filter_map(|it| it.split_once(" => ")?.1.rsplit_once(" (0x"));
    for library in libraries.map(|(path, _address)| Path::new(path)) {
        let (folder, name) = library.parent().zip(library.file_name()).context("no library")?;
        paths.push(folder.canonicalize()?.join(name));
    }
    for within in paths.iter().filter_map(|path| path.strip_prefix(&prefix).ok()) {
        sh.create_dir(to.join(within).with_file_name(""))?;
        sh.copy_file(prefix.join(within), to.join(within))?;
    }
    Ok(())
}
