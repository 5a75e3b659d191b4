//! Names code in the kernel, its modules and BPF programs.

use std::fs::{self, File};

use rangemap::{RangeMap, RangeSet};

use super::client::{Question, SymbolizerClient};
use super::protocol::{Key, NameSource, Symbol};
use crate::profile::{Frame, Role, Unnamed};
use crate::sampler::{KernelCode, KernelNamer};
use crate::text::printable;

const KERNEL: &str = "[kernel]";
/// kallsyms has no sizes. This far past a symbol, an address is in something that it does not list.
const MAX_SYMBOL_OFFSET: u64 = 128 << 10;

#[derive(Default)]
pub struct KernelNames {
    /// Code that has come or gone since we started, which kallsyms may not show.
    generated: RangeMap<u64, String>,
    /// Freed code keeps its name for the batch in which it was freed, and no longer.
    freed: RangeSet<u64>,
    /// Without a namer, the symbolizer reads kallsyms.
    namer: Option<KernelNamer>,
    table: Option<Key>,
    modules: Vec<String>,
}

impl KernelNames {
    pub fn new(namer: Option<KernelNamer>) -> Self {
        Self { namer, ..Self::default() }
    }

    /// Says whether any name may have changed.
    pub fn update_generated(&mut self, changes: Vec<KernelCode>) -> bool {
        let has_changed = !changes.is_empty() || !self.freed.is_empty();
        std::mem::take(&mut self.freed).into_iter().for_each(|range| self.generated.remove(range));
        for code in changes.into_iter().filter(|code| !code.range.is_empty()) {
            match code.is_freed {
                true => self.freed.insert(code.range.clone()),
                false => self.freed.remove(code.range.clone()),
            }
            self.generated.insert(code.range, printable(code.name));
        }
        has_changed
    }

    pub fn frames(&mut self, client: &mut SymbolizerClient, addresses: &[u64]) -> Vec<Frame> {
        let by_namer = |namer: &KernelNamer| {
            let names = addresses.iter().map(|&address| Ok(namer.name(address)?.map(printable)));
            names.collect::<anyhow::Result<Vec<_>>>().ok()
        };
        let names =
            self.namer.as_ref().and_then(by_namer).or_else(|| self.listed(client, addresses));
        log::debug!("looked up {} new kernel addresses", addresses.len());
        let mut names = names.unwrap_or_default().into_iter();
        let frame = |address: &u64| {
            let listed = names.next().flatten();
            match self.generated.get(address).cloned().or(listed) {
                Some(name) => Frame::new(Role::Kernel, name),
                None => Frame::new(Role::Kernel, KERNEL).unnamed(Unnamed::KernelSymbolsHidden),
            }
        };
        addresses.iter().map(frame).map(|frame| frame.in_file(KERNEL)).collect()
    }

    /// Says whether a module has come or gone, so that names found earlier may no longer hold.
    pub fn notice_modules(&mut self, client: &mut SymbolizerClient) -> bool {
        let has_changed = std::mem::replace(&mut self.modules, loaded_modules()) != self.modules;
        client.forget(self.table.take_if(|_| has_changed));
        has_changed
    }

    fn listed(
        &mut self,
        client: &mut SymbolizerClient,
        addresses: &[u64],
    ) -> Option<Vec<Option<String>>> {
        let (key, file) = (
            *self.table.get_or_insert_with(|| client.new_key()),
            File::open("/proc/kallsyms").ok()?,
        );
        let question = Question { key, file: &file, table: NameSource::Kallsyms, addresses };
        let symbols = client.look_up(&question, &mut |_, _| None).ok()?;
        let name = |(symbol, address): (Option<Symbol>, &u64)| {
            let symbol = symbol.filter(|it| address.wrapping_sub(it.start) < MAX_SYMBOL_OFFSET)?;
            Some(printable(&symbol.functions.first()?.name))
        };
        Some(symbols.into_iter().zip(addresses).map(name).collect())
    }
}

/// The name and address of each loaded module.
fn loaded_modules() -> Vec<String> {
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    modules.lines().map(|line| line.split(' ').step_by(5).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_code_keeps_its_name_for_one_batch() {
        let mut names = KernelNames::default();
        names.update_generated(vec![KernelCode {
            range: 16..32,
            name: "old".into(),
            is_freed: true,
        }]);
        assert!(names.generated.contains_key(&20));
        assert!(names.update_generated(Vec::new()));
        assert!(!names.generated.contains_key(&20));
    }
}
