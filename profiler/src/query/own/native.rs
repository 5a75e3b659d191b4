//! Tells the program's machine code from its libraries': by binary, by source file and by name.

use crate::profile::language::{self, PackageNames};
use crate::profile::{Frame, Origin, Profile};
use crate::query::names::{PackagedFiles, short_native_name};
use crate::text::{crates_of, file_name, is_shared_library, is_standard_crate};

/// Programs that run another program, and their libraries, without `lib`, `.so` and a version.
const INTERPRETERS: &[&str] = &[
    "R", "bash", "beam", "bun", "busybox", "coreclr", "dash", "deno", "dotnet", "java", "julia",
    "jvm", "lua", "luajit", "mono", "node", "nodejs", "perl", "php", "php-cgi", "php-fpm", "pypy",
    "python", "ruby", "sh", "tclsh", "zsh",
];
/// Where the system keeps shared libraries. An executable there may well be what is profiled.
const SYSTEM_FOLDERS: &[&str] =
    &["/lib/", "/lib64/", "/usr/lib", "/usr/local/lib", "/nix/store/", "/gnu/store/", "/snap/"];
/// Where conda builds its packages, which keep their debug info.
const PACKAGE_BUILDS: &[&str] = &["/src/conda/", "/conda-bld/", "/feedstock_root/"];
/// Parts of the path of a dependency's binary or source.
const DEPENDENCY_FOLDERS: &[&str] = &[
    "/vendor/",
    "/gems/",
    "/third_party/",
    "/_deps/",
    "/.conan",
    "/vcpkg_installed/",
    "/pkg/mod/",
    "/registry/src/",
    "/git/checkouts/",
];
/// Parts of the path of a system header, or of a standard library's source.
const SYSTEM_SOURCES: &[&str] = &[
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/sysdeps/",
    "/libstdc++-v3/",
    "/nix/store/",
    "/rustc/",
    "/rust/deps/",
    "/rustlib/",
    "/library/std/src/",
    "/library/core/src/",
    "/library/alloc/src/",
];
/// How the names of the C and C++ libraries' functions start, for code that is linked statically.
const LIBRARY_PREFIXES: &[&str] = &[
    "std::",
    "boost::",
    "absl::",
    "tcmalloc::",
    "operator new",
    "operator delete",
    "__",
    "_IO_",
    "_dl_",
    "_int_",
    "_Unwind_",
    "_cgo",
    "x_cgo_",
    "crosscall",
    "pthread_",
    "malloc_",
    "tcache_",
    "je_",
    "_rjem_",
];
/// Cython's functions have reserved names, but are the program's.
const GENERATED_PREFIX: &str = "__pyx_";
const LIBRARY_FUNCTIONS: &[&str] = &[
    "_start",
    "start_thread",
    "clone",
    "clone3",
    "syscall",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "sysmalloc",
    "unlink_chunk",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "strchr",
    "strcmp",
    "strcpy",
    "strlen",
    "strncmp",
    "qsort",
    "qsort_r",
    "msort_with_tmp",
    "printf",
    "fprintf",
    "snprintf",
    "read",
    "write",
];

pub struct NativeRule<'a> {
    packaged: PackagedFiles<'a>,
}

impl<'a> NativeRule<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        Self { packaged: PackagedFiles::among(profile.frames()) }
    }

    /// None if neither the frame's binary nor its source is known, and its name says nothing.
    pub fn origin(&self, frame: &Frame) -> Option<Origin> {
        let (file, source) = (frame.file.as_deref(), frame.source.as_deref());
        if file.is_some_and(|file| is_library_file(file, source))
            || source.is_some_and(is_library_source)
            || (is_library_name(&frame.name) && !source.is_some_and(|it| it.ends_with(".rs")))
        {
            Some(Origin::Library)
        } else if let Some(names) = self.packaged.names_of(frame) {
            by_import_path(names, &frame.name, source)
        } else {
            file.or(source).map(|_| Origin::Program)
        }
    }
}

fn is_library_file(path: &str, source: Option<&str>) -> bool {
    let name = file_name(path);
    let is_shared = is_shared_library(name);
    let program = name.strip_prefix("lib").filter(|_| is_shared).unwrap_or(name);
    let (program, version) = program.split_at(program.find(is_in_version).unwrap_or(program.len()));
    let is_interpreter = INTERPRETERS.contains(&program.trim_end_matches('-'))
        && (is_shared || version.is_empty() || version.contains('.') || version.len() <= 2);
    // Other installations keep libraries in a `lib` too, and a JVM unpacks them into /tmp. What has
    // been built here tends to have its debug info.
    let is_built_here = source.is_some_and(|source| !has_part(source, PACKAGE_BUILDS));
    let is_installed = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || (!is_built_here
            && (has_part(path, &["/lib/", "/lib64/"]) || path.strip_prefix("/tmp/") == Some(name)));
    path.starts_with('[') || is_interpreter || (is_shared && (is_installed || is_dependency(path)))
}

fn is_in_version(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

fn is_library_source(path: &str) -> bool {
    has_part(path, SYSTEM_SOURCES) || is_dependency(path)
}

fn is_dependency(path: &str) -> bool {
    has_part(path, DEPENDENCY_FOLDERS)
        || language::ALL.iter().any(|language| language.import_path(path).is_some())
}

/// A relative path may start with the part.
fn has_part(path: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| path.contains(part) || path.starts_with(&part[1..]))
}

fn is_library_name(name: &str) -> bool {
    if let Some(crates) = crates_of(name) {
        return crates.into_iter().all(is_standard_crate);
    }
    let name = short_native_name(name);
    let has_prefix = LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    (has_prefix && !name.starts_with(GENERATED_PREFIX))
        || LIBRARY_FUNCTIONS.contains(&&*name)
        || name.ends_with("@plt")
}

/// For a function whose main module is not known. Only the standard library has no host in its
/// import paths, and a module from the cache has a version in its folder's name.
fn by_import_path(names: &PackageNames, name: &str, source: Option<&str>) -> Option<Origin> {
    let path = name.split(['(', '[']).next()?;
    let has_host = path.split_once('/').is_some_and(|(first, _)| first.contains('.'));
    match source.filter(|&source| source != names.generated_source) {
        _ if name.starts_with(names.main_prefix) => Some(Origin::Program),
        Some(source) if !names.source_endings.iter().any(|it| source.ends_with(it)) => {
            Some(Origin::Program)
        }
        Some(source) if has_host && !source.contains(names.version_mark) => Some(Origin::Program),
        None if has_host || !path.contains('.') => None,
        _ => Some(Origin::Library),
    }
}
