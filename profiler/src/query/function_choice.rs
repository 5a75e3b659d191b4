//! Finds the one function that a name from the command line stands for.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};

use super::names::{Names, short_native_name};
use super::tables;
use crate::profile::{Frame, Profile, percent};
use crate::text::{file_name, printable};

const LISTED: usize = 10;

pub struct ChosenFunction<'a> {
    /// The name that the summary has.
    pub name: String,
    /// The function's frames, which differ in their lines and addresses. Never empty.
    pub frames: Vec<&'a Frame>,
    total: u64,
    /// The names that stand for the function, the plainest first.
    spellings: Vec<String>,
}

/// A whole name is preferred to the end of one, such as `total` for `shop::Cart::total`.
pub fn choose<'a>(
    profile: &'a Profile,
    names: &Names<'_>,
    wanted: &str,
) -> Result<ChosenFunction<'a>> {
    let mut all = functions(profile, names);
    let matching = |is_match: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..all.len()).filter(|&at| all[at].spellings.iter().any(|it| is_match(it))))
    };
    let mut found = matching(&|name| name == wanted);
    if found.is_empty() {
        found = matching(&|name| {
            name.strip_suffix(wanted).is_some_and(|it| it.ends_with(['.', ':', '/', '#', '\\']))
        });
    }
    let (shown, lower) = (printable(wanted), wanted.to_lowercase());
    let list = |indexes: &[usize]| listing(&all, indexes, profile.samples());
    match found[..] {
        [only] => Ok(all.swap_remove(only)),
        [] => {
            let is_similar = |name: &str| {
                let last = name.rsplit(['.', ':']).next().unwrap_or(name);
                name.to_lowercase().contains(&lower) || strsim::jaro(last, wanted) > 0.85
            };
            let (what, listed) = match matching(&is_similar) {
                none if none.is_empty() => ("these have the most", matching(&|_| true)),
                similar => ("these are similar", similar),
            };
            bail!("no function named `{shown}` has samples; {what}:{}", list(&listed))
        }
        _ => bail!("`{shown}` names {} functions; give one of these:{}", found.len(), list(&found)),
    }
}

/// Every function that has samples, the one with the most first.
fn functions<'a>(profile: &'a Profile, names: &Names<'_>) -> Vec<ChosenFunction<'a>> {
    let code = || profile.frames().filter(|frame| frame.is_code());
    let row = |frame: &'a Frame| (names.function(frame), frame.file.as_deref());
    // Java's overloads share a row of the summary. Where it has one start, a frame without any belongs to that.
    let mut starts = HashMap::<_, BTreeSet<u32>>::default();
    code().for_each(|frame| starts.entry(row(frame)).or_default().extend(frame.start_line));
    let key = |frame: &'a Frame| {
        let row = row(frame);
        let only = starts.get(&row).filter(|it| it.len() == 1).and_then(|it| it.first().copied());
        (row, frame.start_line.or(only))
    };
    let mut frames = HashMap::<_, Vec<_>>::default();
    code().for_each(|frame| frames.entry(key(frame)).or_default().push(frame));
    let counts = tables::functions(profile, |frame| frame.is_code().then(|| key(frame)));
    let mut all = Vec::from_iter(counts.into_iter().filter_map(|counts| {
        let frames = frames.remove(&counts.key)?;
        let ((name, _), start) = counts.key;
        let spellings = spellings(&name, &frames, start);
        Some(ChosenFunction { name, frames, total: counts.total, spellings })
    }));
    all.sort_by_key(|function| Reverse(function.total));
    all
}

fn spellings(shown: &str, frames: &[&Frame], start: Option<u32>) -> Vec<String> {
    let first = frames[0];
    let short = short_native_name(shown);
    let bare = if first.is_script() { &*first.name } else { &short };
    let mut all = vec![shown.to_owned(), bare.to_owned(), first.title().into_owned()];
    all.extend(
        BTreeSet::from_iter(frames.iter().map(|it| &*it.name)).into_iter().map(String::from),
    );
    let line = start.map(|line| format!(":{line}")).unwrap_or_default();
    let source = frames.iter().find_map(|frame| frame.source_file());
    let binary = first.file.as_deref().filter(|_| first.language.is_none());
    all.extend(source.map(|file| format!("{bare} ({}{line})", file_name(file))));
    all.extend(binary.map(|file| format!("{bare} ({})", file_name(file))));
    all.extend(source.map(|file| format!("{bare} ({file}{line})")));
    all.extend(binary.map(|file| format!("{bare} ({file}{line})")));
    all.extend(source.filter(|_| start.is_none()).map(|file| format!("{bare} ({file}:?)")));
    all
}

/// A line for each function, with its share and a name that no other has.
fn listing(all: &[ChosenFunction<'_>], indexes: &[usize], samples: u64) -> String {
    let row = |&index: &usize| {
        let others = all.iter().enumerate().filter(|it| it.0 != index);
        let taken = HashSet::from_iter(others.flat_map(|(_, it)| &it.spellings));
        let function = &all[index];
        let name = function.spellings.iter().find(|it| !taken.contains(it));
        format!("\n  {:5.1}%  {}", percent(function.total, samples), name.unwrap_or(&function.name))
    };
    let more = (indexes.len() > LISTED).then(|| format!("\n  and {} more", indexes.len() - LISTED));
    indexes.iter().take(LISTED).map(row).chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Labels, Role, SampleKey, SourceLine, Stack, State, Verdict};

    #[test]
    fn each_candidate_is_listed_by_a_name_that_chooses_it() {
        let mut profile = Profile::default();
        for (name, source, start) in [
            ("shop::total(int)", "a.cpp", 3),
            ("shop::total(int) [clone .cold]", "a.cpp", 3),
            ("shop::total(long)", "a.cpp", 9),
            ("helper", "a.cpp", 20),
            ("helper", "b.cpp", 5),
            (r"Shop\plain", "c.php", 1),
        ] {
            let line = Some(SourceLine { file: source.into(), number: start + 1 });
            let frame = Frame { line, start_line: Some(start), ..Frame::new(Role::Native, name) };
            let frames = [profile.intern(frame.in_file("/bin/app"))];
            let stack = profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &frames });
            let labels = profile.intern_labels(&Labels::new());
            profile.add(SampleKey { stack, labels, pid: None, state: State::Running }, 1);
        }
        let names = Names::of(&[&profile], false);
        let error = |name| choose(&profile, &names, name).err().unwrap().to_string();
        for ambiguous in ["total", "helper"] {
            let error = error(ambiguous);
            assert!(error.contains("names 2 functions"), "{error}");
            for (_, name) in error.lines().skip(1).map(|it| it.split_once("%  ").unwrap()) {
                assert!(choose(&profile, &names, name).is_ok(), "{name}");
            }
        }
        assert_eq!(choose(&profile, &names, "shop::total(int)").unwrap().frames.len(), 2);
        assert!(choose(&profile, &names, "plain").is_ok());
        assert!(error("helpr").contains("similar:\n   16.7%  helper ("));
    }
}
