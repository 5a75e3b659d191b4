//! Says how many stacks have a frame whose compiled code was gone before it could be read.

use crate::profile::percent;

/// There are few, because the service logs and stores each note that reads differently.
const PERCENTAGES: [f64; 4] = [50.0, 25.0, 10.0, 2.0];

/// Counts the stacks of Node and the JVM.
#[derive(Default)]
pub struct LostDetail {
    stacks: u64,
    affected: u64,
}

impl LostDetail {
    pub fn count(&mut self, is_affected: bool) {
        self.stacks += 1;
        self.affected += u64::from(is_affected);
    }

    pub fn note(&self) -> Option<String> {
        let share = PERCENTAGES.into_iter().find(|&it| percent(self.affected, self.stacks) > it)?;
        Some(format!(
            "over {share}% of the JavaScript and Java stacks may lack inlined calls, as their \
             compiled code was gone before it could be read; --no-inline shows all stacks without them"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_note_has_the_highest_percentage_that_is_passed() {
        let start = |affected| {
            let note = LostDetail { stacks: 100, affected }.note()?;
            note.split_once(" of ").map(|(start, _)| start.to_owned())
        };
        let starts = [2, 3, 25, 100].map(start);
        let expected = [None, Some("over 2%"), Some("over 10%"), Some("over 50%")];
        assert_eq!(starts.each_ref().map(Option::as_deref), expected);
    }
}
