//! The kernel's array of rules, which all tables share. A number is free again with its last table.

use anyhow::Result;
use foldhash::HashMap;
use profiler_common::unwind::{MAX_RULES, Rule};

use crate::sampler::UnwindMaps;

/// Keeps one file from taking all of the kernel's rules. Large libraries have about a thousand.
pub const MAX_RULES_PER_FILE: usize = MAX_RULES as usize / 4;

/// Numbers the rules of one file as they come.
pub struct FileRules {
    /// Each rule's number, by the rule's bits, which are quicker to hash.
    numbers: HashMap<u128, u16>,
    /// The rules by number. The first is [`Rule::FOLLOW`].
    pub rules: Vec<Rule>,
    /// The file had too many rules, and the rest of its code follows the frame pointer.
    pub is_cut: bool,
}

impl FileRules {
    pub fn new() -> Self {
        let follow = Rule::of_kind(Rule::FOLLOW);
        Self {
            numbers: HashMap::from_iter([(bits(&follow), 0)]),
            rules: vec![follow],
            is_cut: false,
        }
    }

    #[inline(always)]
    pub fn number_of(&mut self, rule: Rule) -> u16 {
        self.numbers.get(&bits(&rule)).copied().unwrap_or_else(|| self.add(rule))
    }

    #[cold]
    fn add(&mut self, rule: Rule) -> u16 {
        if self.rules.len() == MAX_RULES_PER_FILE {
            self.is_cut = true;
            return 0;
        }
        self.numbers.insert(bits(&rule), self.rules.len() as u16);
        self.rules.push(rule);
        self.rules.len() as u16 - 1
    }
}

pub struct SharedRules {
    /// Each rule's number, and how many tables use it.
    used: HashMap<u128, (u16, u32)>,
    /// Numbers below `used.len() + free.len()` that no rule has.
    free: Vec<u16>,
}

impl SharedRules {
    pub fn new() -> Self {
        // The array starts out as zeros, which is this rule. It is never released.
        let follow = (bits(&Rule::of_kind(Rule::FOLLOW)), (0, 1));
        Self { used: HashMap::from_iter([follow]), free: Vec::new() }
    }

    pub fn has_room_for(&self, rules: &[Rule]) -> bool {
        let new = rules.iter().filter(|rule| !self.used.contains_key(&bits(rule))).count();
        self.used.len() + new <= MAX_RULES as usize
    }

    /// Returns the kernel's number for each rule. Even after an error the rules must be
    /// [released](Self::release).
    pub fn acquire(&mut self, rules: &[Rule], maps: &mut UnwindMaps) -> Result<Vec<u16>> {
        let mut new = Vec::new();
        let mut number_of = |rule: &Rule| {
            let next = self.used.len() as u16;
            let (number, users) = self.used.entry(bits(rule)).or_insert_with(|| {
                let number = self.free.pop().unwrap_or(next);
                new.push((number, *rule));
                (number, 0)
            });
            *users += 1;
            *number
        };
        let numbers = rules.iter().map(&mut number_of).collect();
        new.iter().try_for_each(|(number, rule)| maps.set_rule((*number).into(), rule))?;
        Ok(numbers)
    }

    pub fn release(&mut self, rules: &[Rule]) {
        for rule in rules.iter().map(bits) {
            if let Some((number, users)) = self.used.get_mut(&rule) {
                *users -= 1;
                if *users == 0 {
                    self.free.push(*number);
                    self.used.remove(&rule);
                }
            }
        }
    }
}

#[inline(always)]
fn bits(rule: &Rule) -> u128 {
    bytemuck::cast(*rule)
}
