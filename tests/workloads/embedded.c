/* embedded SCRIPT [ARG...]: a program with Python inside, which hooks the evaluation of frames. */
#include <Python.h>
#include "spin.h"

KEEP PyObject *hook(PyThreadState *thread, struct _PyInterpreterFrame *frame, int throws) {
    PyObject *result = _PyEval_EvalFrameDefault(thread, frame, throws);
    NO_TAIL_CALL();
    return result;
}

KEEP int run_plugin(const char *path) {
    int failed = PyRun_SimpleFile(fopen(path, "r"), path);
    NO_TAIL_CALL();
    return failed;
}

int main(int argc, char **argv) {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    PyConfig_SetBytesArgv(&config, argc, argv);
    Py_InitializeFromConfig(&config);
    if (getenv("HOOK")) _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Get(), hook);
    return run_plugin(argv[1]) != 0;
}
