//! What `.go.buildinfo` says from Go 1.18: the version, and the modules that the file was built from.

use crate::binary::Elf;
use crate::profile::{Frame, Origin};
use crate::text::printable;

/// Where the section has the version's length, and then the version. The modules follow as lines.
const VERSION_OFFSET: usize = 32;
/// The version of a module that was built from a workspace's folder.
const UNRELEASED: &str = "(devel)";

#[derive(Default)]
pub struct BuildInfo {
    pub version: Option<String>,
    /// Each module's path.
    modules: Vec<(String, Origin)>,
}

impl BuildInfo {
    pub fn of(elf: &Elf) -> Self {
        Self::parse(&elf.small_section(".go.buildinfo").unwrap_or_default()).unwrap_or_default()
    }

    fn parse(section: &[u8]) -> Option<Self> {
        let (&length, text) = section.get(VERSION_OFFSET..)?.split_first()?;
        let (version, rest) = text.split_at_checked(length.into())?;
        let module = |line: &str| {
            let mut words = line.split('\t');
            match [words.next()?, words.next()?, words.next()?] {
                ["mod", path, _] | ["dep", path, UNRELEASED] => {
                    Some((path.into(), Origin::Program))
                }
                ["dep", path, _] => Some((path.into(), Origin::Library)),
                _ => None,
            }
        };
        Some(Self {
            version: version.strip_prefix(b"go").map(printable),
            modules: String::from_utf8_lossy(rest).lines().filter_map(module).collect(),
        })
    }

    /// None for C code, and if the file was built without modules.
    pub fn origin(&self, frame: &Frame) -> Option<Origin> {
        let is_go = |source: &str| source.ends_with(".go") || source.ends_with(".s");
        if self.modules.is_empty() || !frame.source.as_deref().is_some_and(is_go) {
            return None;
        }
        // The linker escapes the dots in the last part of a package's path.
        let name = frame.name.replace("%2e", ".");
        let is_in =
            |path: &str| name.strip_prefix(path).is_some_and(|it| it.starts_with(['.', '/']));
        let modules = self.modules.iter().filter(|(path, _)| is_in(path));
        Some(match modules.max_by_key(|(path, _)| path.len()) {
            Some(&(_, origin)) => origin,
            None if name.starts_with("main.") => Origin::Program,
            None => Origin::Library,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Role;

    #[test]
    fn the_main_module_is_the_programs_and_a_module_below_it_is_not() {
        let lines =
            "\x08go1.22.1..path\tshop\nmod\tshop\t(devel)\t\ndep\tshop/sdk.v2\tv2.0.0\th1:\n";
        let info = BuildInfo::parse(&[&[0; VERSION_OFFSET], lines.as_bytes()].concat()).unwrap();
        assert_eq!(info.version.as_deref(), Some("1.22.1"));
        let origin = |name: &str, source: &str| {
            info.origin(&Frame { source: Some(source.into()), ..Frame::new(Role::Native, name) })
        };
        for name in ["main.run", "shop.Total", "shop/cart.(*Cart).Add"] {
            assert_eq!(origin(name, "a.go"), Some(Origin::Program), "{name}");
        }
        for name in ["sort.Slice", "shopping.F", "shop/sdk%2ev2.Call", "memeqbody"] {
            assert_eq!(origin(name, "a.go"), Some(Origin::Library), "{name}");
        }
        assert_eq!(origin("compress", "a.c"), None);
    }
}
