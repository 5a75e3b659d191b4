//! What a test needs from the machine.

use std::env;
use std::io::Write;
use std::path::PathBuf;

/// Ends the test unless it is root, where asked for, and the programs are installed.
#[macro_export]
macro_rules! needs {
    (root $(, $program:literal)*) => {
        if !$crate::may_run($crate::is_root(), "root") {
            return;
        }
        $crate::needs!($($program),*);
    };
    ($($program:literal),*) => {
        $(if !$crate::may_run($crate::has_program($program), $program) {
            return;
        })*
    };
}

/// A test that cannot run says so past the harness's capture, and fails in CI.
pub fn may_run(is_there: bool, what: &str) -> bool {
    if !is_there {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        assert!(env::var_os("CI").is_none(), "{test} needs {what}");
        let notice = format!("NOT RUN: {test} needs {what}; `cargo xtask test` provides it\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    is_there
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn has_program(name: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap()).any(|folder| folder.join(name).is_file())
}

/// Python 3.15 with the wheels of `service.py`.
pub fn python() -> Option<PathBuf> {
    let python = env::var_os("FP_PROFILE_PYTHON").map(PathBuf::from);
    may_run(python.is_some(), "Python 3.15");
    python
}

/// The start of a command that runs a script of `profiler/web/test/`.
pub fn web_test(script: &str) -> Option<String> {
    let node = env::var("FP_PROFILE_NODE").ok();
    may_run(node.is_some(), "Node 24");
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../profiler/web/test").join(script);
    Some(format!("'{}' '{}'", node?, path.display()))
}

/// The supported versions between Debian's and the newest.
pub fn other_pythons() -> Vec<PathBuf> {
    let pythons = env::var_os("FP_PROFILE_OTHER_PYTHONS");
    may_run(pythons.is_some(), "Python 3.12 to 3.14, from a full run");
    pythons.iter().flat_map(env::split_paths).collect()
}

/// More supported versions of a runtime's program, the oldest first. Only a full run has them.
pub fn other_versions(program: &str) -> Vec<PathBuf> {
    let folders = env::var_os("FP_PROFILE_RUNTIMES");
    let all = folders.iter().flat_map(env::split_paths).map(|folder| folder.join(program));
    let found = Vec::from_iter(all.filter(|path| path.exists()));
    may_run(!found.is_empty(), &format!("other versions of {program}, from a full run"));
    found
}

/// A program of `tests/peers`, or another that only a full run installs.
pub fn peer(program: &str) -> Option<PathBuf> {
    other_versions(program).pop()
}

/// The file that `cargo xtask package` has made, by the end of its name.
pub fn package(ending: &str) -> Option<PathBuf> {
    let folder = env::var_os("FP_PROFILE_PACKAGES");
    may_run(folder.is_some(), "the packages, from a full run");
    let mut files = std::fs::read_dir(folder?).unwrap().map(|entry| entry.unwrap().path());
    Some(files.find(|path| path.to_str().unwrap().ends_with(ending)).expect(ending))
}

pub fn is_full_run() -> bool {
    env::var_os("FP_PROFILE_FULL").is_some()
}
