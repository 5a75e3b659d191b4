//! Has the kernel name its own addresses, so that kallsyms is neither printed nor parsed.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, MapData};
use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use profiler_common::KernelName;

use super::loading;
use super::maps::take_map;
use super::program::Program;

const PROGRAM: &str = "name_address";

pub struct KernelNamer {
    ebpf: Arc<Mutex<Ebpf>>,
    answer: Array<MapData, KernelName>,
}

impl KernelNamer {
    /// Fails without `bpf_snprintf`, from Linux 5.13. Call the result once the eBPF object is shared.
    pub(super) fn load(
        program: &mut Program,
    ) -> Result<impl FnOnce(Arc<Mutex<Ebpf>>) -> Self + use<>> {
        <&mut RawTracePoint>::try_from(loading::named(&mut program.ebpf, PROGRAM)?)?.load()?;
        let answer = take_map(&mut program.ebpf, "KERNEL_NAME")?;
        Ok(|ebpf| Self { ebpf, answer })
    }

    /// None for an address in no function that the kernel knows.
    pub fn name(&self, address: u64) -> Result<Option<Vec<u8>>> {
        let ebpf = self.ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let program: &RawTracePoint = ebpf.program(PROGRAM).context(PROGRAM)?.try_into()?;
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = address;
        program.test_run(options)?;
        let answer = self.answer.get(&0, 0)?;
        // It reads `function`, `function [module]`, or the address again.
        let mut words = CStr::from_bytes_until_nul(&answer)?.to_bytes().split(|&byte| byte == b' ');
        Ok(words.next().filter(|name| !name.starts_with(b"0x")).map(Vec::from))
    }
}
