//! Generates the files in `profiler/web` that come from Rust, and fails if the committed ones differ.
//!
//! `cargo xtask build-web` runs these tests with `FP_PROFILE_GENERATE` set, which rewrites the files.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use ts_rs::{Config, TS, TypeVisitor};

use super::source::ServerOverview;
use crate::format::page::{PageData, Side};
use crate::profile::{State, golden};
use crate::query::Names;
use crate::query::chart_filter::ChartFilter;
use crate::query::history::HistoryChart;

/// The declarations of some types and of all that they refer to, by name.
struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only a derived type has a path.
        if T::output_path().is_some() {
            let text = format!("{}export {}", T::docs().unwrap_or_default(), T::decl(&self.config));
            if self.by_name.insert(T::ident(&self.config), text).is_none() {
                T::visit_dependencies(self);
            }
        }
    }
}

fn check(path: &str, generated: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("web").join(path);
    if env::var_os("FP_PROFILE_GENERATE").is_some() {
        fs::write(&file, generated).unwrap();
    }
    let is_current = fs::read_to_string(&file).is_ok_and(|committed| committed == generated);
    assert!(is_current, "profiler/web/{path} is stale: run `cargo xtask build-web`");
}

#[test]
fn the_pages_types_are_current() {
    let config = Config::new().with_large_int("number");
    let mut types = Declarations { config, by_name: BTreeMap::new() };
    types.visit::<PageData<'_>>();
    types.visit::<ChartFilter>();
    types.visit::<HistoryChart>();
    types.visit::<ServerOverview<'_>>();
    let head = format!(
        "// Generated from the Rust types by `cargo xtask build-web`. Do not edit.\n\n\
         export const RUNNING = {:?};\n\
         /** The state in another tool's wall-clock profile. */\n\
         export const UNKNOWN_STATE = {:?};",
        State::Running.name(),
        State::Unknown.name(),
    );
    let text = Vec::from_iter([head].into_iter().chain(types.by_name.into_values())).join("\n\n");
    let lines = text.lines().flat_map(|line| [line.trim_end(), "\n"]);
    check("src/model/generated.ts", &String::from_iter(lines));
}

#[test]
fn the_data_of_the_golden_profiles_is_current() {
    let lines = golden::profiles().into_iter().map(|(name, profile)| {
        let sides = [Side { title: &name, profile: &profile, notes: &[] }];
        let data = PageData::of(&sides, &Names::of(&[&profile], false), &Default::default());
        serde_json::to_string(&data).unwrap() + "\n"
    });
    check("test/golden/generated.jsonl", &String::from_iter(lines));
}
