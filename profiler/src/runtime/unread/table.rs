//! The interpreters that are recognized and not read, one row each.

pub const INTERPRETERS: &[UnreadInterpreter] = &[
    UnreadInterpreter {
        name: "Perl",
        export: "Perl_runops_standard",
        prefixes: &["Perl", "perl_"],
        max_code_bytes: 5 << 20,
        generates_code: false,
        needs: "a profiler for Perl, such as Devel::NYTProf",
    },
    // LuaJIT has Lua's exports too, so its row comes first.
    UnreadInterpreter {
        name: "LuaJIT",
        export: "luaJIT_setmode",
        prefixes: &["lua", "lj_"],
        max_code_bytes: 768 << 10,
        generates_code: true,
        needs: "its own profiler, jit.p",
    },
    UnreadInterpreter {
        name: "Lua",
        export: "lua_newstate",
        prefixes: &["lua"],
        max_code_bytes: 384 << 10,
        generates_code: false,
        needs: "a profiler for Lua, which uses debug.sethook",
    },
    UnreadInterpreter {
        name: "Tcl",
        export: "Tcl_CreateInterp",
        prefixes: &["Tcl"],
        max_code_bytes: 3 << 20,
        generates_code: false,
        needs: "a profiler for Tcl, such as Tcllib's",
    },
    UnreadInterpreter {
        name: "R",
        export: "Rf_eval",
        prefixes: &[],
        max_code_bytes: u64::MAX,
        generates_code: false,
        needs: "its own profiler, Rprof",
    },
    UnreadInterpreter {
        name: "Erlang",
        export: "enif_make_atom",
        prefixes: &[],
        max_code_bytes: u64::MAX,
        generates_code: true,
        needs: "a start with +JPperf true",
    },
];

pub struct UnreadInterpreter {
    pub name: &'static str,
    /// A function that every build exports.
    pub export: &'static str,
    /// How the names of the interpreter's functions start. Empty if no other program links it in.
    pub prefixes: &'static [&'static str],
    /// A file with more code than this is a program that has the interpreter built in.
    pub max_code_bytes: u64,
    pub generates_code: bool,
    /// What would show the interpreted functions.
    pub needs: &'static str,
}
