//! The cases of a program, and which of its functions may call which.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownCalls {
    roots: BTreeSet<String>,
    cases: BTreeMap<String, Spanned<String>>,
    calls: BTreeMap<String, BTreeSet<String>>,
}

pub struct Case {
    pub name: String,
    /// Options of the runtime itself, or Go's environment variables.
    pub options: String,
}

impl Case {
    pub fn is_steady(&self) -> bool {
        self.name.starts_with("steady")
    }
}

/// A frame that has a listed name.
struct Listed<'a> {
    name: &'a str,
    generation: Option<u64>,
}

impl KnownCalls {
    pub fn parse(text: &str) -> Self {
        toml::from_str(text).unwrap()
    }

    /// The cases, in the order of the file.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::from_iter(&self.cases);
        cases.sort_by_key(|(_, options)| options.span().start);
        let cases = cases.into_iter();
        cases.map(|(name, it)| Case { name: name.clone(), options: it.get_ref().clone() }).collect()
    }

    /// The legal calls as a profiler that does not name native code sees them: a native function's
    /// callers may seem to call its callees.
    pub fn without_native_code(mut self) -> Self {
        let is_native = |name: &String| {
            name.starts_with(['*', '[']) || name.ends_with('*') || name.starts_with("Builtins_")
        };
        while let Some(native) = self.calls.keys().find(|it| is_native(it)).cloned() {
            let callees = self.calls.remove(&native).unwrap_or_default();
            for names in self.calls.values_mut().chain([&mut self.roots]) {
                if names.contains(&native) {
                    names.extend(callees.clone());
                }
            }
        }
        for names in self.calls.values_mut().chain([&mut self.roots]) {
            names.retain(|name| !is_native(name));
        }
        self
    }

    /// `frames` are the outermost first. None if no frame is listed, and else what is wrong, if anything.
    pub(super) fn check(&self, frames: &[String]) -> Option<Result<(), String>> {
        let listed = Vec::from_iter(frames.iter().filter_map(|frame| self.listed(frame)));
        let outermost = listed.first()?.name;
        let is_legal = |[caller, callee]: &&[Listed<'_>; 2]| {
            self.calls.get(caller.name).is_some_and(|callees| callees.contains(callee.name))
        };
        let generations = BTreeSet::from_iter(listed.iter().filter_map(|it| it.generation));
        Some(if !self.roots.contains(outermost) {
            Err(format!("{outermost} has no caller"))
        } else if let Some([caller, callee]) = listed.array_windows().find(|it| !is_legal(it)) {
            Err(format!("{} does not call {}", caller.name, callee.name))
        } else if generations.len() > 1 {
            Err("generations are mixed".into())
        } else {
            Ok(())
        })
    }

    /// The name by which a frame is listed, if it is.
    pub fn listed_name(&self, frame: &str) -> Option<&str> {
        Some(self.listed(frame)?.name)
    }

    /// The longest listed name that matches `frame`.
    fn listed(&self, frame: &str) -> Option<Listed<'_>> {
        let frame = frame.trim_end_matches("_[i]").trim_end_matches("_[j]");
        let frame = frame.split_once(" (").map_or(frame, |(function, _file)| function);
        let numbered = frame.rsplit_once('_').and_then(|(it, end)| Some((it, end.parse().ok()?)));
        let (function, generation) = numbered.map_or((frame, None), |(it, end)| (it, Some(end)));
        let names = self.roots.iter().chain(self.calls.keys()).chain(self.calls.values().flatten());
        let name = names.filter(|name| matches(name, function)).max_by_key(|name| name.len())?;
        Some(Listed { name, generation })
    }
}

fn matches(listed: &str, function: &str) -> bool {
    let text = listed.trim_matches('*');
    match (listed.starts_with('*'), listed.ends_with('*')) {
        (true, true) => function.contains(text),
        (true, false) => function.ends_with(text),
        (false, true) => function.starts_with(text),
        (false, false) => {
            function.strip_suffix(text).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    }
}
