//! Explains what a kernel lacks, and why it has refused the program.

use std::sync::LazyLock;

use aya::maps::MapType;
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported, is_map_supported};
use rustix::io::Errno;

use super::{loading, program};
use crate::host::checks::{self, Problem};

/// Whether the kernel would take the stage for repair, without the cost of verifying it.
///
/// The stage needs `bpf_loop`, and hash maps that grow on demand. Nothing tells whether perf
/// events may use those, but they came in Linux 6.1 together with the user ring buffer.
pub(super) fn may_run_repair() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        is_helper_supported(ProgramType::PerfEvent, BpfHelper::BPF_FUNC_loop).unwrap_or(false)
            && is_map_supported(MapType::UserRingBuf).unwrap_or(false)
    });
    *ANSWER
}

/// Why loading failed, although the host's settings allow it.
pub(super) fn diagnose(error: &anyhow::Error) -> Problem {
    log::debug!("{error:?}");
    if error.is::<program::NoBtf>() {
        let remedy = "boot a kernel with CONFIG_DEBUG_INFO_BTF, or sample only CPU time".into();
        return Problem { cause: error.to_string(), remedy };
    }
    if let Some(shortage) = loading::shortage(error) {
        let cause = format!("cannot load the eBPF program: {shortage}");
        return Problem { cause, remedy: "try again, or raise the limit that was reached".into() };
    }
    let os_error = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
    if let Some(Errno::PERM | Errno::NOSYS) = os_error.and_then(Errno::from_io_error) {
        return checks::unexplained_refusal();
    }
    if is_map_supported(MapType::RingBuf).is_ok_and(|supported| !supported) {
        let cause = "this kernel has no eBPF ring buffer".into();
        return Problem { cause, remedy: "boot Linux 5.10 or later".into() };
    }
    // securityfs, which would have told us, is not mounted in a container.
    if program::is_denied_kernel_memory() {
        return checks::locked_down();
    }
    let details = format!("cannot start sampling: {error:#}");
    let cause = details.lines().next().unwrap_or_default().into();
    Problem { cause, remedy: "run it again with -v for the details".into() }
}
