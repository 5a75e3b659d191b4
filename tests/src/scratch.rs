//! A test's own directory, and the programs that it builds there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use crate::binary;

pub const FRAME_POINTERS: &str = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

pub fn workload(name: &str) -> PathBuf {
    let parent = if cfg!(feature = "guest") { "/" } else { env!("CARGO_MANIFEST_DIR") };
    Path::new(parent).join("workloads").join(name)
}

pub struct Scratch {
    directory: TempDir,
    /// The workloads and a link to the binary, at a path that scripts need not quote.
    inputs: TempDir,
    /// Tests take turns, as each wants a CPU for its workload and another for the profiler.
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Default for Scratch {
    fn default() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self::new(Some(TURN.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Scratch {
    /// Another folder for the same test, within its turn.
    pub fn sibling(&self) -> Self {
        Self::new(None)
    }

    fn new(_turn: Option<MutexGuard<'static, ()>>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        // Some tests run as another user.
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        let inputs = tempfile::tempdir().unwrap();
        fs::set_permissions(&inputs, Permissions::from_mode(0o755)).unwrap();
        symlink(binary(), inputs.path().join("fp-profile")).unwrap();
        // A guest has no sources.
        for source in fs::read_dir(workload("")).into_iter().flatten().map(Result::unwrap) {
            if source.path().is_file() {
                fs::copy(source.path(), inputs.path().join(source.file_name())).unwrap();
            }
        }
        Self { directory, inputs, _turn }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).env("FP", FRAME_POINTERS);
        command.env("W", self.inputs.path()).env("BIN", self.inputs.path().join("fp-profile"));
        for inherited in ["SUDO_UID", "SUDO_GID", "DEBUGINFOD_URLS", "NO_COLOR", "CLICOLOR_FORCE"] {
            command.env_remove(inherited);
        }
        command
    }

    /// Runs a script that must succeed. `$W` is the workloads, and `$FP` keeps frame pointers.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("bash").args(["-euc", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Builds `./chain` with frame pointers, and `libbridge.so` with these flags.
    pub fn build_chain(&self, bridge_flags: &str) {
        self.sh(&format!("gcc -O2 -shared -fPIC {bridge_flags} $W/bridge.c -o libbridge.so"));
        self.sh("gcc -O2 $FP $W/chain.c -o chain -L. -lbridge -Wl,-rpath,'$ORIGIN'");
    }

    /// Builds `faults.c` with this flag, and returns the command that puts it into later programs.
    pub fn fault(&self, flag: &str) -> &'static str {
        self.sh(&format!("gcc -O2 -shared -fPIC {flag} $W/faults.c -o faults.so"));
        "export LD_PRELOAD=$PWD/faults.so"
    }

    /// Builds `./NAME` from `NAME.c`, with frame pointers.
    pub fn build(&self, name: &str) {
        self.sh(&format!("gcc -O2 -g $FP -pthread $W/{name}.c -o {name}"));
    }
}
