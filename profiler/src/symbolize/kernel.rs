//! Names code in the kernel, its modules and BPF programs.

use std::fs::{self, File};

use rangemap::RangeMap;

use super::client::Client;
use super::protocol::{Key, Table};
use crate::profile::{Frame, FrameKind, Unnamed};
use crate::sampler::KernelCode;
use crate::text::printable;

const KERNEL: &str = "[kernel]";
/// kallsyms has no sizes. This far past a symbol, an address is in something that it does not list.
const MAX_FUNCTION_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub struct KernelNames {
    /// Code that has come or gone since we started, which kallsyms may not show.
    generated: RangeMap<u64, String>,
    /// The table in the symbolizer, and the modules that were loaded when it was read.
    table: Option<(Key, Vec<String>)>,
}

impl KernelNames {
    pub fn add(&mut self, code: KernelCode) {
        if !code.range.is_empty() {
            self.generated.insert(code.range, printable(code.name));
        }
    }

    pub fn frames(&mut self, client: &mut Client, addresses: &[u64]) -> Vec<Frame> {
        let key = self.current_table(client);
        let kallsyms = File::open("/proc/kallsyms").ok();
        let symbols = kallsyms
            .and_then(|file| client.look_up(key, &file, Table::Kallsyms, addresses.to_vec()));
        log::debug!("read kallsyms for {} new addresses", addresses.len());
        let mut symbols = symbols.unwrap_or_default().into_iter();
        let frame = |address: &u64| {
            let symbol = symbols
                .next()
                .flatten()
                .filter(|symbol| address.wrapping_sub(symbol.start) < MAX_FUNCTION_BYTES);
            let listed = || Some(printable(&symbol?.functions.first()?.name));
            match self.generated.get(address).cloned().or_else(listed) {
                Some(name) => Frame::new(FrameKind::Kernel, name),
                None => Frame::new(FrameKind::Kernel, KERNEL).unnamed(Unnamed::KernelSymbolsHidden),
            }
        };
        addresses.iter().map(frame).map(|frame| frame.in_file(KERNEL)).collect()
    }

    /// Whether a module has come or gone, so that names found earlier may no longer hold.
    pub fn is_stale(&self) -> bool {
        self.table.as_ref().is_some_and(|(_, modules)| *modules != loaded_modules())
    }

    fn current_table(&mut self, client: &mut Client) -> Key {
        if self.is_stale()
            && let Some((key, _)) = self.table.take()
        {
            client.forget(key);
        }
        self.table.get_or_insert_with(|| (client.new_key(), loaded_modules())).0
    }
}

/// The name and address of each.
fn loaded_modules() -> Vec<String> {
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    modules.lines().map(|line| line.split(' ').step_by(5).collect()).collect()
}
