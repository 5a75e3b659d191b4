//! Finds the C++ functions that only their parameters tell apart.

use foldhash::{HashMap, HashSet};

use super::native::{without_arguments, without_suffixes};
use crate::profile::{Frame, Role};

/// The names, without parameters, of several functions. A template's instances are one function.
#[derive(Default)]
pub struct Overloads<'a>(HashSet<&'a str>);

impl<'a> Overloads<'a> {
    pub fn among(frames: impl Iterator<Item = &'a Frame>) -> Self {
        let (mut first, mut overloaded) = (HashMap::default(), HashSet::default());
        for (name, parameters) in frames.filter_map(split) {
            if *first.entry(name).or_insert(parameters) != parameters {
                overloaded.insert(name);
            }
        }
        Self(overloaded)
    }

    /// The name with its parameters in short. None unless the function needs them.
    pub fn name(&self, frame: &Frame) -> Option<String> {
        let (name, parameters) = split(frame).filter(|(name, _)| self.0.contains(name))?;
        Some(format!("{name}{}", without_arguments(parameters)))
    }
}

fn split(frame: &Frame) -> Option<(&str, &str)> {
    let has_parameters = frame.role == Role::Native && frame.name.contains('(');
    let text = has_parameters.then(|| without_suffixes(&frame.name))?;
    let (name, parameters) = text.split_at(text.find('(')?);
    let is_plain = name.ends_with(|it: char| it.is_alphanumeric() || it == '_')
        && !name.contains(['<', '[', '.']);
    // A lambda's name goes on after the parameters of its function, and folded stacks may add a line.
    let after = parameters.split_once(')')?.1;
    (is_plain && !after.contains([':', '('])).then_some((name, parameters))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_overloads_keep_their_parameters() {
        let cases = [
            ("a::store(int)", Some("a::store(int)")),
            (
                "a::store(std::vector<int> const&) const [clone .cold]",
                Some("a::store(std::vector const&) const"),
            ),
            ("a::store(int)::{lambda()#1}::operator()() const", None),
            ("load(int)", None),
            ("load(int) [clone .isra.0]", None),
            ("void put<int>(int)", None),
            ("void put<double>(double)", None),
            ("main.(*A).Run", None),
            ("main.(*B).Run", None),
        ];
        let frames = cases.map(|(name, _)| Frame::new(Role::Native, name));
        let overloads = Overloads::among(frames.iter());
        for (frame, (_, expected)) in frames.iter().zip(cases) {
            assert_eq!(overloads.name(frame).as_deref(), expected);
        }
    }
}
