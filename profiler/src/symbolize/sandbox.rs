//! What confines the symbolizer process, which parses files that any user can choose.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::fs::File;
use std::io;

use anyhow::Result;
use memmap2::{Mmap, MmapOptions};
use nix::libc;
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::sys::user::UserIds;

/// System calls that only act on the process's own memory and descriptors, or look at a file's status.
const ALLOWED_CALLS: &[libc::c_long] = &[
    libc::SYS_brk,
    libc::SYS_clock_gettime,
    libc::SYS_close,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_fstat,
    libc::SYS_ftruncate,
    libc::SYS_futex,
    libc::SYS_getpid,
    libc::SYS_getrandom,
    libc::SYS_gettid,
    libc::SYS_lseek,
    libc::SYS_madvise,
    libc::SYS_memfd_create,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_newfstatat,
    libc::SYS_pread64,
    libc::SYS_pwrite64,
    libc::SYS_read,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sendto,
    libc::SYS_sigaltstack,
    libc::SYS_statx,
    libc::SYS_write,
];

pub fn drop_privileges() -> Result<()> {
    if geteuid().is_root() {
        // Root without CAP_SETUID stays root, though with no capabilities.
        let _ = UserIds::NOBODY.switch_to(&[]);
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    set_no_new_privs(true)?;
    Ok(setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?)
}

/// From now on this process can neither change a file, connect to anything, start or run new code,
/// nor touch another process. On a kernel without seccomp filters, having no privileges must do.
pub fn filter_system_calls() -> Result<()> {
    use SeccompCmpOp::{Eq, MaskedEq};
    let only_if = |argument, comparison, value| {
        let condition =
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?;
        SeccompRule::new(vec![condition]).map(|rule| vec![rule])
    };
    let without = |argument, flags: libc::c_int| only_if(argument, MaskedEq(flags as u64), 0);
    let mut calls = BTreeMap::from_iter(ALLOWED_CALLS.iter().map(|&call| (call, Vec::new())));
    calls.extend([
        // blazesym opens by path.
        (libc::SYS_openat, without(2, libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC)?),
        (libc::SYS_mmap, without(2, libc::PROT_EXEC)?),
        (libc::SYS_fcntl, only_if(1, Eq, libc::F_GETFD as u64)?),
        (libc::SYS_prlimit64, only_if(0, Eq, 0)?),
        // For `abort`.
        (libc::SYS_tgkill, only_if(0, Eq, std::process::id().into())?),
    ]);
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(calls, refusal, SeccompAction::Allow, ARCH.try_into()?)?;
    match seccompiler::apply_filter(&BpfProgram::try_from(filter)?) {
        Err(seccompiler::Error::Seccomp(error))
            if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EINVAL)) =>
        {
            Ok(())
        }
        applied => Ok(applied?),
    }
}

/// Sets the heap's limit, past which an allocation fails and the process aborts.
pub fn limit_heap(bytes: u64) -> io::Result<()> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Data);
    let current = Some(bytes.min(maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(Resource::Data, Rlimit { current, maximum })?)
}

#[expect(unsafe_code, reason = "tables can be gigabytes, of which a profile needs a little")]
pub fn map(file: &File, part: &MmapOptions) -> io::Result<Mmap> {
    // SAFETY: a file that changes gives garbage or SIGBUS. This process is there to take that:
    // it has no privileges, its answers are checked, and it is started again.
    unsafe { part.map(file) }
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_filter_allows_reading_and_nothing_that_reaches_further() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let attempts = || {
            [
                File::open("/dev/null").is_ok(),
                File::create(&path).is_ok(),
                UdpSocket::bind("127.0.0.1:0").is_ok(),
                Command::new("true").status().is_ok(),
                rustix::process::test_kill_process(rustix::process::getpid()).is_ok(),
            ]
        };
        assert_eq!(attempts(), [true; 5]);
        let filtered = || filter_system_calls().map(|()| attempts()).unwrap();
        let allowed = std::thread::scope(|scope| scope.spawn(filtered).join().unwrap());
        assert_eq!(allowed, [true, false, false, false, false]);
    }
}
