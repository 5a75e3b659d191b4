//! Names Ruby's frames, and says how they stand among the native ones.

use std::ops::Range;

use profiler_common::ruby::SINGLETON_METHOD;

use super::interpreter::LoadedInterpreter;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::Binary;
use crate::process::FileId;
use crate::profile::{Frame, FrameId, Language, SourceLine, language};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::interleave::{Evaluator, StepRole, Visibility};
use crate::runtime::naming::Namer;

/// How the names of the VM's functions start that only pass a call on.
const FORWARDERS: &[&str] = &[
    "vm_call",
    "vm_sendish",
    "vm_invoke",
    "vm_yield",
    "invoke_block",
    "invoke_iseq",
    "ractor_safe_call_cfunc",
    "call_cfunc",
    "rb_vm_send",
    "rb_vm_opt_send",
    "rb_vm_invoke",
    "rb_yield",
];

impl Evaluator for LoadedInterpreter {
    const LANGUAGE: Language = language::RUBY;
    const IS_ENTRY_LINKED_BY_CALLER: bool = true;

    fn file(&self) -> FileId {
        self.interpreter.file
    }

    fn runtime_address(&self) -> u64 {
        self.load_bias.wrapping_add(self.interpreter.landmarks.evaluation.start.0)
    }

    fn role_in_file(&self, binary: &Binary, entry: StackEntry<ElfAddress>) -> StepRole {
        let landmarks = &self.interpreter.landmarks;
        let is_in = |whole: &Range<ElfAddress>| {
            let is_part = |part| binary.functions.is_part_of(part, whole);
            whole.contains(&entry.instruction())
                || binary.sites.at(entry).function.is_some_and(is_part)
        };
        if is_in(&landmarks.instruction_loop) {
            StepRole::Hidden
        } else if is_in(&landmarks.evaluation) {
            StepRole::Evaluation
        } else {
            StepRole::Interpreter
        }
    }

    fn role_of_generated(&self, _: StepRole) -> StepRole {
        StepRole::Hidden
    }

    /// The walker gives the line for the instruction.
    fn frame(&self, code: &DecodedCode, line: u32, namer: &mut Namer<'_>) -> Option<FrameId> {
        let has_lines = namer.options.lines;
        // `eval` can be told to count from any line, even a negative one.
        let shown = |line: u32| Some(line).filter(|&line| has_lines && line.cast_signed() > 0);
        // From 3.3 the stand-in has the caller's path, and would pass for that file.
        let file =
            || if code.file.starts_with("(eval") { "<eval>".into() } else { code.file.clone() };
        Some(namer.function(code, line, |code| Frame {
            line: shown(line).map(|number| SourceLine { file: file(), number }),
            start_line: shown(code.first_line),
            ..Frame::in_language(language::RUBY, name_of(code)).in_file(file())
        }))
    }

    /// Ruby has a frame of its own for each method in C, so the VM's functions only tell more at the leaf.
    fn visibility(&self, frame: FrameId, namer: &mut Namer<'_>) -> Visibility {
        match namer.is_forwarding(frame, |name| FORWARDERS.iter().any(|it| name.starts_with(it))) {
            true => Visibility::Forwarding,
            false => Visibility::Unnamed,
        }
    }
}

/// As in the backtraces of Ruby 3.4. A block also has the line on which it starts, as a method may have several.
fn name_of(DecodedCode { name: label, owner, kind, first_line, .. }: &DecodedCode) -> String {
    let (nesting, method) = label.split_at(label.rfind(" in ").map_or(0, |at| at + " in ".len()));
    // Code that is in no method has a label such as `<main>`, or `<compiled>` if a method evaluates it.
    let is_method = !method.ends_with('>') || method.len() <= "<=>".len();
    // A class inside an anonymous one has a name such as `#<Class:0x7f00>::Inner`.
    let name = if is_method && !owner.is_empty() && !owner.starts_with('#') {
        format!("{nesting}{owner}{}{method}", if *kind == SINGLETON_METHOD { '.' } else { '#' })
    } else {
        label.clone()
    };
    if nesting.starts_with("block") { format!("{name}:{}", first_line.cast_signed()) } else { name }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use profiler_common::CodeObject;
    use profiler_common::ruby::INSTANCE_METHOD;

    use super::*;

    #[test]
    fn a_name_has_its_class_where_that_is_known() {
        for (label, owner, kind, expected) in [
            ("total", "Shop::Cart", INSTANCE_METHOD, "Shop::Cart#total"),
            ("find", "Cart", SINGLETON_METHOD, "Cart.find"),
            (
                "block (2 levels) in total",
                "Cart",
                INSTANCE_METHOD,
                "block (2 levels) in Cart#total:12",
            ),
            ("rescue in block in find", "Cart", SINGLETON_METHOD, "rescue in block in Cart.find"),
            ("total", "#<Class:0x7f00>::Cart", INSTANCE_METHOD, "total"),
            ("block in <class:Shop>", "", 0, "block in <class:Shop>:12"),
            ("block in <=>", "", 0, "block in <=>:12"),
            ("<main>", "", 0, "<main>"),
            ("<=>", "Cart", INSTANCE_METHOD, "Cart#<=>"),
            ("<compiled>", "Cart", INSTANCE_METHOD, "<compiled>"),
            ("block in <compiled>", "Cart", INSTANCE_METHOD, "block in <compiled>:12"),
        ] {
            let blank = DecodedCode::new(&CodeObject::zeroed(), &[]).unwrap();
            let (name, owner) = (label.into(), owner.into());
            assert_eq!(
                name_of(&DecodedCode { name, owner, kind, first_line: 12, ..blank }),
                expected
            );
        }
    }
}
