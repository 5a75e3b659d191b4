/* A Python extension with one function of each harmless class. */
#include <Python.h>

static PyObject *pair(PyObject *module, PyObject *item) {
    PyObject *text = PyObject_Repr(item);
    return text ? Py_BuildValue("(ON)", item, text) : NULL;
}

static PyObject *nothing(PyObject *module, PyObject *unused) { return Py_None; }

static PyMethodDef methods[] = {{"pair", pair, METH_O}, {"nothing", nothing, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "extension", NULL, 0, methods};

PyMODINIT_FUNC PyInit_extension(void) { return PyModuleDef_Init(&definition); }
