//! The list of runtimes.

use super::go::Go;
use super::hotspot::HotSpot;
use super::interface::Runtime;
use super::node::Node;
use super::python::Python;
use crate::binary::RuntimeHooks;

/// A process gets one walker of each placement, that of the first runtime here that it has.
const RUNTIMES: &[&dyn Runtime] = &[&Python, &Go, &HotSpot, &Node];

pub const HOOKS: RuntimeHooks = RuntimeHooks {
    function_table: |elf| all().find_map(|runtime| runtime.function_table(elf)),
    built_ins: |elf| all().find_map(|runtime| runtime.built_ins(elf)),
};

pub fn all() -> impl Iterator<Item = &'static dyn Runtime> {
    RUNTIMES.iter().copied()
}
