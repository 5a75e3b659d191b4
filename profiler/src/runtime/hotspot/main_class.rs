//! The packages of a JVM's main class, which tell the program's classes from its libraries'.

use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::read::DeflateDecoder;
use memchr::memmem;

use super::structs::Structs;
use crate::process::Snapshot;
use crate::profile::{Origin, language};
use crate::sys::blocking::{self, Subject};
use crate::text::printable;

/// A longer first package is the project's name, and no domain such as `com` or `io`.
const MAX_DOMAIN_BYTES: usize = 3;
const MANIFEST: &[u8] = b"META-INF/MANIFEST.MF";
/// Build tools put the manifest first, after a launch script at most. The archive's index may be huge.
const HEAD_BYTES: u64 = 128 << 10;
/// What a ZIP entry's header takes before the entry's name.
const HEADER_BYTES: usize = 30;
const DEFLATED: u8 = 8;
/// Spring Boot's `Main-Class` is its loader.
const CLASS_KEYS: [&str; 2] = ["Start-Class:", "Main-Class:"];
/// The main class of `java Main.java`, which compiles the program and then runs it.
const SOURCE_LAUNCHER: &str = "com.sun.tools.javac.launcher.";

/// The main class's top packages, such as `com.shop`. Empty for a class without a package.
pub struct MainPackage(String);

impl MainPackage {
    /// None if the JVM is embedded, runs a source file, or runs an archive that cannot be read.
    pub fn of(structs: &Structs, process: &Snapshot) -> Option<Self> {
        let command = structs.text("Arguments::_java_command")?;
        let class = in_archive(&command, process).or_else(|| named_class(&command))?;
        Some(Self::of_class(&class))
    }

    fn of_class(class: &str) -> Self {
        let packages = class.rsplit_once('.').map_or("", |(packages, _)| packages);
        let is_domain = packages.split('.').next().is_some_and(|it| it.len() <= MAX_DOMAIN_BYTES);
        Self(Vec::from_iter(packages.split('.').take(1 + usize::from(is_domain))).join("."))
    }

    pub fn origin(&self, method: &str) -> Origin {
        let package = language::JAVA.package(method).unwrap_or_default();
        let rest = package.strip_prefix(&self.0);
        match rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.')) {
            true => Origin::Program,
            false => Origin::Library,
        }
    }
}

/// `command` is a class, `module/class` or an archive, and then the program's arguments.
fn named_class(command: &str) -> Option<String> {
    let class = command.split(' ').next()?.rsplit('/').next()?;
    let is_class = !is_archive(class) && !class.is_empty() && !class.starts_with(SOURCE_LAUNCHER);
    is_class.then(|| printable(class))
}

fn is_archive(path: &str) -> bool {
    path.ends_with(".jar") || path.ends_with(".war")
}

fn in_archive(command: &str, process: &Snapshot) -> Option<String> {
    // The path may have spaces.
    let ends = command.match_indices(' ').map(|(at, _)| at).chain([command.len()]);
    let path = Path::new(ends.map(|end| &command[..end]).find(|path| is_archive(path))?);
    let pid = process.key().pid;
    let folder =
        blocking::call(Subject::Process(pid), move || fs::read_link(format!("/proc/{pid}/cwd")));
    let root = process.root.as_ref()?.blaming(Subject::Process(pid));
    let root = root.on_behalf_of(process.perf_map.as_ref()?.owner);
    let archive = root.open(&folder.unwrap_or_default().join(path)).ok()?;
    let mut head = Vec::new();
    archive.reader_at(0).take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    class_in_manifest(&manifest(&head)?)
}

fn manifest(head: &[u8]) -> Option<String> {
    let name = memmem::find(head, MANIFEST)?;
    let header = head[name.checked_sub(HEADER_BYTES)?..name].strip_prefix(b"PK\x03\x04")?;
    let extra_bytes = usize::from(u16::from_le_bytes(*header.last_chunk()?));
    let data = head.get(name + MANIFEST.len() + extra_bytes..)?;
    let mut text = Vec::new();
    if header[4] == DEFLATED {
        DeflateDecoder::new(data).take(HEAD_BYTES).read_to_end(&mut text).ok()?;
    } else {
        text.extend(data);
    }
    Some(String::from_utf8_lossy(&text).into_owned())
}

/// A line that starts with a space continues the one before, and an empty one ends the main section.
fn class_in_manifest(text: &str) -> Option<String> {
    let text = text.replace("\r\n", "\n").replace("\n ", "");
    let lines = || text.lines().take_while(|line| !line.is_empty());
    let class =
        CLASS_KEYS.iter().find_map(|key| lines().find_map(|line| line.strip_prefix(key)))?;
    Some(printable(class.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_two_packages_are_the_programs() {
        for (class, own, other) in [
            ("com.shop.web.Main", "com.shop.cart.Cart.total", "com.shopify.Api.get"),
            ("shop.Main", "shop.Main$Item.price", "java.util.Arrays.sort"),
            ("shop.cli.Main", "shop.core.Orders.hash", "shopify.Api.get"),
            ("Main", "Cart.total", "org.json.Parser.parse"),
        ] {
            let origins = [own, other].map(|method| MainPackage::of_class(class).origin(method));
            assert_eq!(origins, [Origin::Program, Origin::Library], "{class}");
        }
    }

    #[test]
    fn the_class_is_in_the_command_or_in_the_manifest() {
        assert_eq!(named_class("shop/com.shop.Main in.jar").unwrap(), "com.shop.Main");
        assert_eq!(named_class("/srv/shop.jar 80"), None);
        assert_eq!(named_class("jdk.compiler/com.sun.tools.javac.launcher.Main A.java"), None);
        let manifest = "Main-Class: org.boot.Loader\r\nStart-Class: com.sh\r\n op.Main\r\n\r\n";
        assert_eq!(class_in_manifest(manifest).unwrap(), "com.shop.Main");
    }
}
