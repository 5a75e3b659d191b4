//! Under `-v`, passes on what the kernel side says about dropped samples and failed walks.

use anyhow::Result;
use aya::Ebpf;
use aya::util::KernelVersion;
use aya_log::EbpfLogger;
use profiler_common::{Arch, Stage};

use super::loading::{self, Triggers};

/// The module that the eBPF program logs as.
pub const KERNEL_LOG_TARGET: &str = "profiler_ebpf";

pub struct KernelLog(EbpfLogger<Trimmed>);

impl KernelLog {
    pub fn is_wanted() -> bool {
        // The log is reached by a tail call, which arm64 used to refuse in a program with functions.
        let has_tail_calls = || {
            Arch::HOST == Arch::X86_64
                || KernelVersion::current().is_ok_and(|it| it >= KernelVersion::new(6, 0, 0))
        };
        log::log_enabled!(target: KERNEL_LOG_TARGET, log::Level::Debug) && has_tail_calls()
    }

    pub fn start(ebpf: &mut Ebpf, triggers: Triggers) -> Result<Self> {
        if let Err(error) = loading::load_stage(ebpf, Stage::Explain, triggers) {
            log::warn!("the eBPF program cannot log: {error:#}");
        }
        Ok(Self(EbpfLogger::init_with_logger(ebpf, Trimmed)?))
    }

    pub fn flush(&mut self) {
        self.0.flush();
    }
}

/// Passes messages on without the spaces that the kernel side pads them with.
struct Trimmed;

impl log::Log for Trimmed {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        log::debug!(target: KERNEL_LOG_TARGET, "{}", record.args().to_string().trim_end());
    }

    fn flush(&self) {}
}
