//! The languages whose frames are read, one row each. No other file outside `runtime/` names one,
//! except for a released flag or field.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::path::Path;

/// Every language, in the order of the summary's tables and of the legend.
pub const ALL: &[Language] = &[PYTHON, JAVASCRIPT, JAVA];

/// The programs that run a script, by which `--name` knows their processes. A version may follow each.
pub const SCRIPT_RUNNERS: &[&str] = &[
    "bash", "bun", "dash", "dotnet", "java", "lua", "luajit", "node", "nodejs", "perl", "php",
    "pypy", "python", "ruby", "sh", "zsh",
];

/// Go's frames are native ones, so its files are known by their functions' names.
pub const PACKAGED: &[PackageNames] = &[PackageNames {
    runtime_prefix: "runtime.",
    main_prefix: "main.",
    source_endings: &[".go", ".s"],
    version_mark: "@v",
}];

pub const PYTHON: Language = Language(&LanguageRow {
    label: "Python",
    stored_name: "python",
    otlp_type: "cpython",
    missing_marker: "[Python frames missing]",
    palette: Some(Palette { base: [190, 150, 220], shades: 30 }),
    is_script: true,
    has_own_table: true,
    package_separator: None,
    folded_endings: &[".py"],
    runtime_frames: &[],
    perf_map_prefix: None,
    package_folders: &["/site-packages/", "/dist-packages/", "/vendor/"],
    standard_folders: &["/lib/python3", "/lib64/python3"],
    built_in_files: &["<frozen "],
    library_names: &[],
    interpreter: Some(Interpreter {
        program: "python",
        module_folder: "lib-dynload",
        rebuild: "build CPython 3.15 or later without --without-frame-pointers, or an earlier one",
        in_brief: "use a CPython with frame pointers, which is the default from 3.15 on",
    }),
});

pub const JAVASCRIPT: Language = Language(&LanguageRow {
    label: "JavaScript",
    stored_name: "javascript",
    otlp_type: "v8js",
    missing_marker: "[JavaScript frames missing]",
    palette: None,
    is_script: true,
    has_own_table: true,
    package_separator: None,
    folded_endings: &[".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"],
    runtime_frames: &[],
    perf_map_prefix: Some("JS:"),
    package_folders: &["/node_modules/", "/vendor/"],
    standard_folders: &[],
    built_in_files: &["node:"],
    library_names: &[],
    interpreter: None,
});

pub const JAVA: Language = Language(&LanguageRow {
    label: "Java",
    stored_name: "java",
    otlp_type: "jvm",
    missing_marker: "[Java frames missing]",
    palette: None,
    is_script: false,
    has_own_table: false,
    package_separator: Some('.'),
    folded_endings: &[".java", ".kt", ".scala", ".groovy", ".clj"],
    runtime_frames: &["JavaMain", "JavaCalls::call", "call_stub"],
    perf_map_prefix: None,
    package_folders: &[],
    standard_folders: &[],
    built_in_files: &[],
    library_names: &[
        "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", "java/", "javax/",
        "jdk/", "sun/",
    ],
    interpreter: None,
});

/// A row of the table. Languages compare by their stored names.
#[derive(Clone, Copy)]
pub struct Language(&'static LanguageRow);

/// Everything in which the outputs treat one language differently from another.
pub struct LanguageRow {
    /// The name that people read.
    pub label: &'static str,
    /// The name in pprof files, JSON fields and the viewer's URLs, which cannot change.
    pub stored_name: &'static str,
    /// The value of `profile.frame.type` in OpenTelemetry's semantic conventions.
    pub otlp_type: &'static str,
    /// The marker that stands where the language's frames could not be read. Profiles store it.
    pub missing_marker: &'static str,
    /// None if the language shares the colour of all generated code.
    pub palette: Option<Palette>,
    /// Whether a frame's file is its source. A name says little without it, so titles show both.
    pub is_script: bool,
    /// Whether the summary ranks the language's functions in a table of their own.
    pub has_own_table: bool,
    /// What separates the parts of a name that has the form package, class, method.
    pub package_separator: Option<char>,
    /// The file endings by which a frame is recognized in folded stacks, which store no language.
    pub folded_endings: &'static [&'static str],
    /// How the names of native functions start that show a folded stack to be in the language.
    pub runtime_frames: &'static [&'static str],
    /// How the name of a function starts in the runtime's perf map.
    pub perf_map_prefix: Option<&'static str>,
    /// The folders that dependencies are installed in.
    pub package_folders: &'static [&'static str],
    /// How the standard library's folder starts. The rest of that folder's name is a version.
    pub standard_folders: &'static [&'static str],
    /// How the file name of a module that is built into the runtime starts.
    pub built_in_files: &'static [&'static str],
    /// How the names of the standard library's functions start.
    pub library_names: &'static [&'static str],
    /// None unless the runtime's own files need advice on frame pointers.
    pub interpreter: Option<Interpreter>,
}

/// How an interpreter's files are recognized, and given frame pointers.
pub struct Interpreter {
    /// The name of its executable and its library, without `lib` and a version.
    pub program: &'static str,
    /// The folder of its standard library's native modules.
    pub module_folder: &'static str,
    /// The fix, up to the compiler's flags. Profiles store it.
    pub rebuild: &'static str,
    /// The fix in the summary's one line.
    pub in_brief: &'static str,
}

/// A compiled language in which a function's name starts with its package's import path.
pub struct PackageNames {
    /// How the names of the runtime's functions start. Every file of the language has some.
    pub runtime_prefix: &'static str,
    /// How the names in the program's main package start.
    pub main_prefix: &'static str,
    /// The endings of the language's source files. Any other source is linked in from C.
    pub source_endings: &'static [&'static str],
    /// What the path of a module in the download cache has.
    pub version_mark: &'static str,
}

/// The colours of one kind of box in a flame graph.
#[derive(Clone, Copy)]
pub struct Palette {
    /// Red, green and blue.
    pub base: [u8; 3],
    /// How many lighter shades tell neighbouring boxes apart.
    pub shades: u32,
}

impl Interpreter {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        ALL.iter().filter_map(|language| language.0.interpreter.as_ref())
    }

    /// Whether the file's name is that of the executable or of its library.
    pub fn is_in(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let version =
            name.strip_prefix(b"lib").unwrap_or(name).strip_prefix(self.program.as_bytes());
        version.is_some_and(|version| version.first().is_none_or(u8::is_ascii_digit))
    }
}

impl Language {
    /// Whether the file is the language's [interpreter](Interpreter::is_in).
    pub fn is_interpreter(self, path: &Path) -> bool {
        self.interpreter.as_ref().is_some_and(|interpreter| interpreter.is_in(path))
    }

    pub fn of_stored_name(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|language| language.stored_name == name)
    }

    /// The language of a frame that folded stacks give as `name (file)` or `name (file:line)`.
    pub fn of_folded_frame(text: &str) -> Option<Self> {
        let (_, place) = text.strip_suffix(')')?.rsplit_once(" (")?;
        let has_ending = |ending: &&str| {
            place.rsplit_once(ending).is_some_and(|(_, it)| it.is_empty() || it.starts_with(':'))
        };
        ALL.iter().copied().find(|language| {
            language.folded_endings.iter().any(has_ending)
                || language.built_in_files.iter().any(|start| place.starts_with(start))
        })
    }

    /// Whether the function belongs to the standard library or to a dependency.
    pub fn is_library(self, function: &str, file: &str) -> bool {
        self.import_path(file).is_some()
            || self.library_names.iter().any(|prefix| function.starts_with(prefix))
    }

    /// The path under which a library's file is imported. None for a file of the program's own.
    pub fn import_path(self, file: &str) -> Option<&str> {
        let is_built_in = self.built_in_files.iter().any(|prefix| file.starts_with(prefix));
        let in_standard_library = || Some(after(file, self.standard_folders)?.split_once('/')?.1);
        after(file, self.package_folders)
            .or(is_built_in.then_some(file))
            .or_else(in_standard_library)
    }

    /// The installed dependency that a file belongs to.
    pub fn dependency(self, file: &str) -> Option<&str> {
        let path = after(file, self.package_folders)?;
        let name = match path.match_indices('/').nth(usize::from(path.starts_with('@'))) {
            Some((end_of_folder, _)) => &path[..end_of_folder],
            None => path.split('.').next()?,
        };
        Some(name).filter(|name| !name.is_empty())
    }

    /// The package that a function's name starts with.
    pub fn package(self, function: &str) -> Option<&str> {
        function.rsplitn(3, self.package_separator?).nth(2)
    }
}

/// The rest of `path` after the first of `folders` that it has. A relative path may start with one.
fn after<'a>(path: &'a str, folders: &[&str]) -> Option<&'a str> {
    let at_start = |folder: &str| path.strip_prefix(folder.strip_prefix('/')?);
    folders.iter().find_map(|folder| path.rsplit_once(folder).map(|it| it.1).or(at_start(folder)))
}

impl Deref for Language {
    type Target = LanguageRow;

    fn deref(&self) -> &LanguageRow {
        self.0
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.stored_name == other.stored_name
    }
}

impl Eq for Language {}

impl PartialOrd for Language {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Language {
    fn cmp(&self, other: &Self) -> Ordering {
        self.stored_name.cmp(other.stored_name)
    }
}

impl Hash for Language {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.stored_name.hash(hasher);
    }
}

impl fmt::Debug for Language {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_told_from_the_programs_own_code() {
        for (language, function, file, is_library) in [
            (PYTHON, "get", "/usr/lib/python3.11/queue.py", true),
            (PYTHON, "get", "/srv/env/site-packages/requests/api.py", true),
            (PYTHON, "walk", "<frozen os>", true),
            (PYTHON, "get", "/srv/shop/cart.py", false),
            (JAVASCRIPT, "read", "node:fs", true),
            (JAVASCRIPT, "use", "/srv/node_modules/express/index.js", true),
            (JAVASCRIPT, "use", "/srv/app.js", false),
            (JAVA, "java.lang.Thread.sleep", "[jit]", true),
            (JAVA, "com.shop.Cart.total", "[jit]", false),
        ] {
            assert_eq!(language.is_library(function, file), is_library, "{function} in {file}");
        }
    }

    #[test]
    fn a_dependency_is_named_after_its_folder_or_its_only_file() {
        assert_eq!(PYTHON.dependency("/env/site-packages/requests/api.py"), Some("requests"));
        assert_eq!(PYTHON.dependency("/env/site-packages/six.py"), Some("six"));
        assert_eq!(JAVASCRIPT.dependency("/node_modules/@babel/core/a.js"), Some("@babel/core"));
        assert_eq!(PYTHON.dependency("/usr/lib/python3.11/queue.py"), None);
    }

    #[test]
    fn a_folded_frame_is_recognized_by_its_file() {
        let frames = ["f (a.py)", "f (a.py:3)", "f (a.pyx)", "a.py", "f (a.c:3)"];
        let expected = [Some(PYTHON), Some(PYTHON), None, None, None];
        assert_eq!(frames.map(Language::of_folded_frame), expected);
    }
}
