//! How to make a file keep frame pointers.

use crate::profile::language::Interpreter;

pub const ASSEMBLY: &str = "hand-written assembly; flags will not help";
pub const NO_EVIDENCE: &str = "it has neither unwind data nor symbols to go by: audit an unstripped build, or rebuild with -fasynchronous-unwind-tables";
pub const C_FLAGS: [&str; 2] = ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"];
const RUST_FLAGS: &str = "RUSTFLAGS=\"-C force-frame-pointers=yes\"";
const DISTRIBUTIONS: &str = "Ubuntu 24.04 and Fedora 38 and later keep frame pointers";

/// Who built a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuiltBy {
    Wheel { project: String, version: String, backend: BuildBackend, vendored: bool },
    Distribution,
    Conda,
    Unknown,
}

/// What turns a Python project into a wheel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildBackend {
    Setuptools,
    Meson,
    CMake,
    Maturin,
}

#[derive(Clone, Copy)]
pub enum Toolchain {
    C,
    Rust,
    /// An interpreter, or a module of its standard library.
    Interpreter(&'static Interpreter),
}

impl BuildBackend {
    /// Goes by the `Generator` line of a wheel's `WHEEL` file.
    pub fn of_wheel(description: &str) -> Self {
        let generator =
            description.lines().find(|line| line.starts_with("Generator:")).unwrap_or_default();
        let known = [
            ("maturin", Self::Maturin),
            ("meson", Self::Meson),
            ("scikit", Self::CMake),
            ("cmake", Self::CMake),
            ("skbuild", Self::CMake),
        ];
        known
            .into_iter()
            .find(|(name, _)| generator.contains(name))
            .map_or(Self::Setuptools, |(_, backend)| backend)
    }
}

pub fn text(builder: &BuiltBy, toolchain: Toolchain) -> String {
    let flags = C_FLAGS.join(" ");
    let rebuild = match toolchain {
        Toolchain::C => format!("rebuild with {flags}"),
        Toolchain::Rust => format!("rebuild with {RUST_FLAGS}"),
        Toolchain::Interpreter(Interpreter { rebuild, .. }) => {
            format!("{rebuild} with CFLAGS=\"{flags}\"")
        }
    };
    match builder {
        BuiltBy::Wheel { project, vendored: true, .. } => format!(
            "a library bundled in a wheel binary: {rebuild} and build {project} against it, or ask its maintainers to"
        ),
        BuiltBy::Wheel { project, version, backend, .. } => {
            let pin = if version.is_empty() { "" } else { "==" };
            let install = format!(
                "pip install --force-reinstall --no-deps --no-cache-dir --no-binary {project} {project}{pin}{version}"
            );
            let command = match (backend, toolchain) {
                (BuildBackend::Maturin, _) | (_, Toolchain::Rust) => {
                    format!("{RUST_FLAGS} CFLAGS=\"-O2 {flags}\" {install}")
                }
                // setuptools puts these in place of the interpreter's flags, its -O3 included.
                (BuildBackend::Setuptools, _) => {
                    format!("CFLAGS=\"-O2 {flags}\" CXXFLAGS=\"-O2 {flags}\" {install}")
                }
                (BuildBackend::Meson, _) => {
                    format!(
                        "{install} -Csetup-args=-Dc_args=\"{flags}\" -Csetup-args=-Dcpp_args=\"{flags}\""
                    )
                }
                (BuildBackend::CMake, _) => {
                    format!(
                        "CMAKE_ARGS=\"-DCMAKE_C_FLAGS={0} -DCMAKE_CXX_FLAGS={0}\" {install}",
                        C_FLAGS[0]
                    )
                }
            };
            let backend = match backend {
                BuildBackend::Setuptools => "setuptools",
                BuildBackend::Meson => "Meson",
                BuildBackend::CMake => "CMake",
                BuildBackend::Maturin => "maturin",
            };
            format!("a wheel binary, built by {backend}; rebuild it: {command}")
        }
        BuiltBy::Distribution => format!("a distribution binary ({DISTRIBUTIONS}): {rebuild}"),
        BuiltBy::Conda => format!("a conda distribution binary: {rebuild}"),
        BuiltBy::Unknown => rebuild,
    }
}

/// A fix of [`text`], as stored profiles have it too, in one short line.
pub fn in_brief(fix: &str) -> &str {
    if fix.starts_with("a wheel binary") {
        "build the wheel from source with frame pointers; -v prints the pip command"
    } else if fix.starts_with("a library bundled in a wheel") {
        "rebuild the library that the wheel bundles, or ask its maintainers to"
    } else if let Some(interpreter) = Interpreter::all().find(|it| fix.contains(it.rebuild)) {
        interpreter.in_brief
    } else {
        fix.find("rebuild with").map_or(fix, |start| &fix[start..])
    }
}
