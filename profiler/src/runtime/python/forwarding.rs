//! The interpreter's functions that only pass a call on.

const PREFIXES: &[&str] = &[
    // Starting a program, a module or a thread.
    "Py_BytesMain",
    "Py_Main",
    "Py_RunMain",
    "pymain_",
    "PyRun_",
    "_PyRun_",
    "pyrun_",
    "run_mod",
    "run_eval_code_obj",
    "thread_run",
    "pythread_wrapper",
    // Evaluation, and the instructions of a tail-calling build.
    "PyEval_Eval",
    "_PyEval_Eval",
    "_PyEval_Vector",
    "_TAIL_CALL_",
    "py_trampoline_evaluator",
    // Calls.
    "PyObject_Call",
    "_PyObject_Call",
    "_PyObject_FastCall",
    "_PyObject_MakeTpCall",
    "_PyCall",
    "_Py_Call",
    "_Py_Builtin",
    "_PyFunction_Call",
    "cfunction_call",
    "do_call_core",
    "object_vacall",
    "callmethod",
    "type_call",
    "slot_",
    "wrap_",
    "wrapper_call",
    "wrapperdescr_",
    "partial_call",
    "property_descr_",
    "context_run",
    // Resuming a generator or a coroutine.
    "gen_send",
    "gen_iternext",
    "gen_throw",
    "_gen_throw",
    "PyIter_Send",
    "PyGen_am_send",
];
/// The names of constructors end so, and a constructor does work of its own.
const WORKING_SUFFIX: &str = "_vectorcall";
const FORWARDERS: &[&str] = &["method", "partial", "type"];

/// `name` is that of a function in the interpreter's own file.
pub fn only_forwards_calls(name: &str) -> bool {
    // Compilers add suffixes such as `.lto_priv.0` and `.cold`.
    let name = name.split('.').next().unwrap_or_default();
    match name.strip_suffix(WORKING_SUFFIX) {
        Some(callable) => FORWARDERS.contains(&callable),
        None => {
            PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || ["Vectorcall", "VectorCall", "vectorcall_"]
                    .iter()
                    .any(|word| name.contains(word))
        }
    }
}
