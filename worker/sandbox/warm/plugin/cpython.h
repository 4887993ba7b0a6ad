/* The little of CPython's C interface that the plugin uses, which is the same from 3.8 on. It is
 * looked up in the running interpreter, so building needs neither its headers nor its library. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#define PY_FILE_INPUT 257

struct py_object;

typedef int py_audit_hook(const char *event, struct py_object *arguments, void *context);

#define OBJECT struct py_object *
#define CPYTHON_FUNCTIONS(X)                                                                       \
    X(OBJECT, PyBytes_FromStringAndSize, const char *, ssize_t)                                    \
    X(const char *, PyBytes_AsString, OBJECT)                                                      \
    X(void, PyDict_Clear, OBJECT)                                                                  \
    X(OBJECT, PyDict_Copy, OBJECT)                                                                 \
    X(int, PyDict_DelItemString, OBJECT, const char *)                                             \
    X(OBJECT, PyDict_GetItemString, OBJECT, const char *)                                          \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, PyErr_Fetch, OBJECT *, OBJECT *, OBJECT *)                                             \
    X(void, PyErr_NormalizeException, OBJECT *, OBJECT *, OBJECT *)                                \
    X(void, PyErr_Print, void)                                                                     \
    X(void, PyErr_Restore, OBJECT, OBJECT, OBJECT)                                                 \
    X(OBJECT, PyEval_EvalCode, OBJECT, OBJECT, OBJECT)                                             \
    X(OBJECT, PyImport_AddModule, const char *)                                                    \
    X(long, PyLong_AsLong, OBJECT)                                                                 \
    X(OBJECT, PyLong_FromLong, long)                                                               \
    X(OBJECT, PyModule_GetDict, OBJECT)                                                            \
    X(void, PyOS_AfterFork_Child, void)                                                            \
    X(void, PyOS_BeforeFork, void)                                                                 \
    X(OBJECT, PyObject_CallFunctionObjArgs, OBJECT, ...)                                           \
    X(OBJECT, PyObject_CallMethod, OBJECT, const char *, const char *, ...)                        \
    X(void *, PyObject_Malloc, size_t)                                                             \
    X(OBJECT, PyRun_FileExFlags, FILE *, const char *, int, OBJECT, OBJECT, int, void *)           \
    X(void, PyStructSequence_SetItem, OBJECT, ssize_t, OBJECT)                                     \
    X(int, PySys_AddAuditHook, py_audit_hook *, void *)                                            \
    X(OBJECT, PySys_GetObject, const char *)                                                       \
    X(OBJECT, PyTuple_GetItem, OBJECT, ssize_t)                                                    \
    X(OBJECT, Py_BuildValue, const char *, ...)                                                    \
    X(OBJECT, Py_CompileStringExFlags, const char *, const char *, int, void *, int)               \
    X(void, Py_DecRef, OBJECT)                                                                     \
    X(int, Py_FinalizeEx, void)

struct cpython {
#define X(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(*macro-parentheses) */
    CPYTHON_FUNCTIONS(X)
#undef X
    struct py_object *none;
    struct py_object **keyboard_interrupt;
};

/* A process has one interpreter. */
extern struct cpython py;

/* Fills in `py`. Gives the name of what the program lacks, or NULL. */
const char *cpython_find(void);
