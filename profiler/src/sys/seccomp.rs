//! Keeps aya from reading the kernel's BTF, by taking `openat` away from one thread.
//!
//! aya 0.14 has no way to make an `EbpfLoader` that does not parse `/sys/kernel/btf/vmlinux`, which
//! our object does not need. The parse adds about 20 ms and 11 MB to a start of 50 ms and 34 MB.
//! aya 0.15 reads the file only on demand, but needs Rust 1.98. Delete this module with that upgrade.

use std::env::consts::ARCH;
use std::{panic, thread};

use anyhow::Result;
use nix::libc::{EACCES, SYS_openat};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Runs `work` on a thread that cannot open files, if the host lets us install a filter.
pub fn without_opening_files<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let filtered = || {
        deny_opening().unwrap_or_else(|error| log::debug!("no seccomp filter: {error}"));
        work()
    };
    thread::scope(|scope| scope.spawn(filtered).join())
        .unwrap_or_else(|it| panic::resume_unwind(it))
}

fn deny_opening() -> Result<()> {
    let (calls, refusal) = ([(SYS_openat, Vec::new())].into(), SeccompAction::Errno(EACCES as u32));
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn other_threads_can_open_files_meanwhile() {
        let (can_open, in_step) = (|| File::open("/dev/null").is_ok(), Barrier::new(2));
        let try_in_step = || (in_step.wait(), can_open(), in_step.wait()).1;
        thread::scope(|scope| {
            let other = scope.spawn(try_in_step);
            assert!(!without_opening_files(try_in_step));
            assert!(other.join().unwrap() && can_open());
        });
    }
}
