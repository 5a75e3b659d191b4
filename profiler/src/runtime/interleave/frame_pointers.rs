//! Tells whether an interpreter was built with frame pointers.

use crate::binary::{Binary, SymbolKind};

/// Enough functions to tell how the rest were compiled.
const FUNCTIONS_SURVEYED: usize = 100;

/// Goes by the machine code of the functions whose names start with `prefix`, as an embedded
/// interpreter has no record of its build to ask.
pub fn keeps_frame_pointers(binary: &Binary, prefix: &str) -> bool {
    let api = binary.elf.find_by_prefix(SymbolKind::Functions, &[prefix]);
    let functions = (api.iter().take(2 * FUNCTIONS_SURVEYED))
        .filter_map(|symbol| binary.unwind.entry_at(symbol.range.start));
    let with_frame = functions.filter(|it| it.rows.len() > 1).take(FUNCTIONS_SURVEYED);
    let (linking, others): (Vec<_>, _) = with_frame
        .map(|entry| entry.range.start)
        .partition(|&start| binary.functions.links_frame(start) == Some(true));
    linking.len() > 9 * others.len()
}
