//! The agent's modules are those of the architecture page, and imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};
use walkdir::WalkDir;

/// A path from the crate's root, such as `["binary", "elf", "Elf"]`.
type ItemPath = Vec<String>;

/// What one file refers to, as it is written there.
#[derive(Default)]
struct Module {
    children: BTreeSet<String>,
    reexports: BTreeMap<String, ItemPath>,
    references: Vec<ItemPath>,
}

impl Visit<'_> for Module {
    /// A module with a body holds tests or constants.
    fn visit_item_mod(&mut self, item: &ItemMod) {
        self.children.insert(item.ident.to_string());
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        for path in flatten(&item.tree) {
            match item.vis {
                Visibility::Inherited => self.references.push(path),
                _ => drop(self.reexports.insert(path.last().unwrap().clone(), path)),
            }
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names = Vec::from_iter(path.segments.iter().map(|it| it.ident.to_string()));
        // A variable may have the name of a module.
        if names.len() > 1 || !self.children.contains(&names[0]) {
            self.references.push(names);
        }
        visit::visit_path(self, path);
    }
}

fn flatten(tree: &UseTree) -> Vec<ItemPath> {
    match tree {
        UseTree::Path(path) => {
            let prefixed = |rest| [vec![path.ident.to_string()], rest].concat();
            flatten(&path.tree).into_iter().map(prefixed).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(name) => vec![vec![name.ident.to_string()]],
        UseTree::Glob(_) => vec![Vec::new()],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    /// Each file's path is relative to `src/`.
    fn parse(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let parse = |(path, source): (String, String)| {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&source).unwrap());
            let path = path.trim_end_matches(".rs").trim_end_matches("/mod");
            (path.split('/').map(String::from).collect(), module)
        };
        Self(files.into_iter().map(parse).collect())
    }

    /// The file that defines what `path` means in the module `here`, if that is one of ours.
    fn definition(&self, here: &[String], path: &[String]) -> Option<&ItemPath> {
        let (name, module) = self.0.get_key_value(here)?;
        let Some((first, rest)) = path.split_first() else { return Some(name) };
        match first.as_str() {
            "crate" => self.definition(&rest[..1], &rest[1..]),
            "super" => self.definition(&here[..here.len() - 1], rest),
            "self" => self.definition(here, rest),
            // A function may be re-exported from a module of the same name.
            _ if module.reexports.contains_key(first)
                && (rest.is_empty() || !module.children.contains(first)) =>
            {
                self.definition(here, &module.reexports[first])
            }
            _ if module.children.contains(first) => {
                self.definition(&[here, &path[..1]].concat(), rest)
            }
            _ => Some(name),
        }
    }

    fn imports(&self) -> DiGraphMap<&ItemPath, ()> {
        let imports = self.0.iter().flat_map(|(here, module)| {
            let imported = module.references.iter().filter_map(|it| self.definition(here, it));
            imported.filter(move |&there| there != here).map(move |there| (here, there))
        });
        DiGraphMap::from_edges(imports)
    }

    fn upward_imports(&self, order: &[&str]) -> Vec<String> {
        let rank = |path: &ItemPath| order.iter().position(|&name| name == path[0]);
        let imports = self.imports();
        let wrong = imports.all_edges().filter(|(here, there, ())| rank(there) > rank(here));
        wrong
            .map(|(here, there, ())| format!("{} -> {}", here.join("/"), there.join("/")))
            .collect()
    }

    /// The files that import from one of `folders` and are not in it.
    fn importers(&self, folders: &[ItemPath]) -> BTreeSet<String> {
        let crosses = |here: &ItemPath, there: &ItemPath| {
            folders.iter().any(|folder| there.starts_with(folder) && !here.starts_with(folder))
        };
        let imports = self.imports();
        let crossing = imports.all_edges().filter(|(here, there, ())| crosses(here, there));
        crossing.map(|(here, ..)| here.join("/")).collect()
    }

    fn cycles(&self) -> Vec<BTreeSet<String>> {
        let cycles = tarjan_scc(&self.imports()).into_iter().filter(|files| files.len() > 1);
        cycles.map(|files| files.iter().map(|path| path.join("/")).collect()).collect()
    }
}

fn agent() -> Crate {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../profiler/src");
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    Crate::parse(paths.filter_map(|path| {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        (name.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&&*name))
            .then(|| (name, fs::read_to_string(&path).unwrap()))
    }))
}

/// The first column of the page's table of modules.
fn documented_order() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    let table = page.split_once("| Module |").unwrap().1.split_once("\n\n").unwrap().0;
    table.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect()
}

#[test]
fn the_page_lists_exactly_the_modules_that_there_are() {
    let modules = BTreeSet::from_iter(agent().0.into_keys().map(|mut path| path.remove(0)));
    assert_eq!(modules, documented_order().into_iter().map(String::from).collect());
}

#[test]
fn no_module_imports_from_one_below_it() {
    assert_eq!(agent().upward_imports(&documented_order()), [""; 0]);
}

#[test]
fn no_files_import_each_other() {
    assert_eq!(agent().cycles(), []);
}

#[test]
fn only_the_list_and_the_fuzz_targets_import_from_a_runtime() {
    let agent = agent();
    let is_in_folder = |path: &&ItemPath| {
        path.len() == 3 && path[0] == "runtime" && !["jit", "interleave"].contains(&&*path[1])
    };
    let folders =
        Vec::from_iter(agent.0.keys().filter(is_in_folder).map(|path| path[..2].to_vec()));
    let mut importers = agent.importers(&folders);
    importers.retain(|file| file.split('/').next() != Some("fuzz"));
    assert_eq!(importers, ["runtime".to_owned()].into());
}

#[test]
fn the_checks_see_through_reexports_and_inline_paths() {
    let files = [
        ("low/mod.rs", "mod a; mod b; pub use self::a::A; pub use self::b::B;"),
        ("low/a.rs", "use super::B; pub struct A(crate::high::High);"),
        ("low/b.rs", "use super::{a::A}; pub struct B;"),
        ("high.rs", "pub struct High;"),
    ];
    let sample = Crate::parse(files.map(|(path, source)| (path.into(), source.into())));
    assert_eq!(sample.upward_imports(&["low", "high"]), ["low/a -> high"]);
    assert_eq!(sample.cycles(), [["low/a", "low/b"].map(String::from).into()]);
}
