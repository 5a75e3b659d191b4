//! Text for people. That from a profiled process is made safe to show.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Longer names are cut. C++ templates can run to megabytes.
const MAX_CHARACTERS: usize = 1024;
/// A longer symbol is shown as it is mangled.
pub const MAX_SYMBOL_BYTES: usize = 64 << 10;

/// The bytes as one line that a terminal and an XML parser both take as plain text.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(bytes.as_ref());
    // A profile has tens of thousands of names, and nearly all are short and plain.
    if text.len() <= MAX_CHARACTERS && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into_owned();
    }
    // Few have that many bytes, so few are counted.
    let cut = (text.len() > MAX_CHARACTERS).then(|| text.char_indices().nth(MAX_CHARACTERS));
    let (end, mark) = cut.flatten().map_or((text.len(), ""), |(end, _)| (end, "…"));
    text[..end].replace(is_unprintable, "\u{fffd}") + mark
}

/// As [`printable`], for UTF-8 or the JVM's form of it, which has surrogate pairs.
pub fn printable_java(bytes: &[u8]) -> String {
    printable(&*simd_cesu8::mutf8::decode_lossy(bytes))
}

/// A symbol as its source spells it, without the version that follows `@`.
pub fn demangled(symbol: &str) -> String {
    let symbol = &symbol[..symbol.floor_char_boundary(MAX_SYMBOL_BYTES)];
    let raw = symbol.split('@').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    let rust = || Some(format!("{:#}", rustc_demangle::try_demangle(raw).ok()?));
    // Without the prefix it would read a type, and turn the C function `f` into `float`.
    let cpp =
        || raw.starts_with("_Z").then(|| cpp_demangle::Symbol::new(raw).ok()?.demangle().ok())?;
    printable(rust().or_else(cpp).as_deref().unwrap_or(raw))
}

/// The crates that a Rust function's name starts with: its own, or those of its type and its trait.
/// None for a name of another language, such as a C++ name with its parameters.
pub fn crates_of(name: &str) -> Option<Vec<&str>> {
    const POINTERS: [&str; 5] = ["&", "*", "mut ", "const ", "dyn "];
    if !name.contains("::") || name.rfind(')') > name.rfind('>') {
        return None;
    }
    let mut paths = vec![name];
    if let Some(inner) = name.strip_prefix('<') {
        let mut depth = 0;
        paths = vec![POINTERS.iter().fold(inner, |it, word| it.trim_start_matches(word))];
        for (at, character) in inner.char_indices() {
            match character {
                '<' => depth += 1,
                '>' if inner[..at].ends_with('-') => {}
                '>' if depth == 0 => break,
                '>' => depth -= 1,
                _ if depth == 0 => paths.extend(inner[at..].strip_prefix(" as ")),
                _ => {}
            }
        }
    }
    let is_word = |text: &&str| text.chars().all(|it| it.is_alphanumeric() || it == '_');
    let crates = paths.into_iter().filter_map(|path| Some(path.split_once("::")?.0));
    let crates = Vec::from_iter(crates.filter(is_word));
    (name.starts_with('<') || !crates.is_empty()).then_some(crates)
}

/// Whether a crate comes with the compiler.
pub fn is_standard_crate(name: &str) -> bool {
    name.starts_with("__")
        || ["std", "core", "alloc", "hashbrown", "compiler_builtins"].contains(&name)
}

pub fn printable_path(path: &Path) -> String {
    printable(path.as_os_str().as_bytes())
}

/// What went wrong, without the error's number.
pub fn cause(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file or directory".into(),
        // The kinds of such errors as EMFILE and EIO have no text of their own.
        kind if kind == io::ErrorKind::Other || kind.to_string().starts_with("uncategorized") => {
            let text = error.to_string();
            text.split(" (os error").next().unwrap_or_default().into()
        }
        kind => kind.to_string(),
    }
}

/// Cuts a name to fit a column.
pub fn shortened(name: &str, width: usize) -> String {
    match name.char_indices().nth(width) {
        Some(_) => name.chars().take(width - 1).chain(['…']).collect(),
        None => name.into(),
    }
}

pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Such as `48.2 MiB`.
pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// The last part of a path that is already text.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Judges by the file's name, since a program may be a shared object too.
pub fn is_shared_library(path: &str) -> bool {
    let name = file_name(path);
    name.contains(".so.") || name.ends_with(".so") || name.ends_with(".node")
}

/// Controls, line separators, changes of writing direction, and the two that XML forbids.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_any_script_and_disarms_the_rest() {
        assert_eq!(printable("größe 関数"), "größe 関数");
        assert_eq!(printable(b"a\x1b[2J\n\xff"), "a\u{fffd}[2J\u{fffd}\u{fffd}");
        assert_eq!(printable("a\u{202e}\u{ffff}"), "a\u{fffd}\u{fffd}");
    }

    #[test]
    fn a_library_is_known_by_its_suffix() {
        let libraries = ["/lib/libc.so.6", "/app/_ssl.cpython-311.so", "/app/sharp.node"];
        assert!(libraries.into_iter().all(is_shared_library));
        assert!(
            !["/bin/my.solver", "/lib.so.d/server", "/bin/node"].into_iter().any(is_shared_library)
        );
    }

    #[test]
    fn a_surrogate_pair_of_the_jvm_is_one_character() {
        assert_eq!(printable_java(b"\xed\xa1\x82\xed\xbe\xb7\xe7\x94\xb0"), "𠮷田");
        assert_eq!(printable_java("𠮷田".as_bytes()), "𠮷田");
        assert_eq!(printable_java(b"\xb0\xed\xa1\x82\xed\xbe\xb7"), "\u{fffd}𠮷");
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        let names = ["f", "_Z1fi@@V2", "_ZN4core3fmt5write17h0123456789abcdefE"];
        assert_eq!(names.map(demangled), ["f", "f(int)", "core::fmt::write"]);
    }

    #[test]
    fn cuts_very_long_names() {
        assert_eq!(printable("x".repeat(5000)).chars().count(), MAX_CHARACTERS + 1);
    }
}
