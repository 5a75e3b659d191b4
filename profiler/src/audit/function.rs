//! What one function would do to a frame-pointer walk.

use std::ops::Range;

use serde::Serialize;

use crate::address::ElfAddress;
use crate::binary::UnwindEntry;
use crate::binary::instruction::{Action, Destination, Instruction};
use crate::binary::rule::Link;

/// What a function does to the chain of frame pointers, from harmless to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Leaf,
    TailCall,
    Keeps,
    Unknown,
    Skips,
    Truncates,
}

impl Class {
    pub fn is_harmless(self) -> bool {
        self <= Self::Keeps
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Leaf => "leaf",
            Self::TailCall => "tail call",
            Self::Keeps => "keeps",
            Self::Unknown => "unknown",
            Self::Skips => "skips",
            Self::Truncates => "truncates",
        }
    }
}

pub struct AuditedFunction {
    pub range: Range<ElfAddress>,
    pub class: Class,
    pub call_sites: u64,
    pub call_sites_linked: u64,
    pub is_assembly: bool,
}

impl AuditedFunction {
    /// Classifies by the rule at each call, which is the one that the judge would look up.
    pub fn by_unwind_rules(entry: &UnwindEntry, code: impl Iterator<Item = Instruction>) -> Self {
        let link_at = |call: &Instruction| {
            entry.rule_at(call.end().back(1)).map_or(Link::Outermost, |rule| rule.link)
        };
        let ever = |link| entry.rows.iter().any(|(_, rule)| rule.link == link);
        // Every prologue saves the register a moment before it links it.
        let overall = [Link::Linked, Link::Clobbered].into_iter().find(|&link| ever(link));
        Self::new(entry.range.clone(), code, link_at, overall.unwrap_or(Link::Untouched))
    }

    /// Classifies code without unwind data: the frame is linked from the usual two instructions on.
    pub fn by_prologue(range: Range<ElfAddress>, code: &[Instruction]) -> Self {
        let saved = code.iter().position(|each| each.action == Action::SavesFramePointer);
        let linked = saved.and_then(|saved| {
            // Compilers schedule other work between the two.
            let next = code[saved + 1..].iter().find(|each| {
                matches!(
                    each.action,
                    Action::SetsFramePointer
                        | Action::GrowsStack
                        | Action::Call(_)
                        | Action::Return
                )
            });
            next.filter(|next| next.action == Action::SetsFramePointer)
        });
        let overall = match (saved, linked) {
            (None, _) => Link::Untouched,
            (Some(_), None) => Link::Clobbered,
            (Some(_), Some(_)) => Link::Linked,
        };
        Self::new(range, code.iter().copied(), |_| overall, overall)
    }

    pub fn unknown(range: Range<ElfAddress>) -> Self {
        Self {
            range,
            class: Class::Unknown,
            call_sites: 0,
            call_sites_linked: 0,
            is_assembly: false,
        }
    }

    fn new(
        range: Range<ElfAddress>,
        code: impl Iterator<Item = Instruction>,
        link_at: impl Fn(&Instruction) -> Link,
        overall: Link,
    ) -> Self {
        let class = match overall {
            Link::Linked => Class::Keeps,
            Link::Clobbered => Class::Truncates,
            Link::Untouched | Link::Outermost => Class::Leaf,
        };
        let mut function = Self { class, ..Self::unknown(range) };
        let (mut returns, mut jumps_anywhere) = (false, false);
        for instruction in code {
            let class = match instruction.action {
                Action::Call(_) => function.count_call(link_at(&instruction)),
                Action::Jump(Destination::Direct(to)) if !function.range.contains(&to) => {
                    Class::TailCall
                }
                Action::Jump(Destination::Slot) => Class::TailCall,
                action => {
                    returns |= action == Action::Return;
                    jumps_anywhere |= action == Action::Jump(Destination::Computed);
                    continue;
                }
            };
            function.class = function.class.max(class);
        }
        // With a return beside it, a computed jump is more likely a `switch`.
        if jumps_anywhere && !returns {
            function.class = function.class.max(Class::TailCall);
        }
        function
    }

    fn count_call(&mut self, link: Link) -> Class {
        self.call_sites += u64::from(link != Link::Outermost);
        self.call_sites_linked += u64::from(link == Link::Linked);
        match link {
            Link::Linked | Link::Outermost => Class::Keeps,
            Link::Untouched => Class::Skips,
            Link::Clobbered => Class::Truncates,
        }
    }
}
