/* What `python3` does from the opening of its script to its exit. It is in C so that the script's
 * frame is the first; prepared.py does what happens before and after. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/embed.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "worker/sandbox/warm/plugin/cpython.h"
#include "worker/sandbox/warm/plugin/plugin.h"

#define SCRIPT_BYTES_MAX (4 * MIB)
#define SHIM_PATH "/tmp/runfleet-native.py"
#define FLAG_DONT_WRITE_BYTECODE 4 /* Its place in sys.flags. */
#define EXIT_FLUSH_FAILED 120

EMBED_TEXT(prepared_source, "worker/sandbox/warm/plugin/prepared.py");
EMBED_TEXT(shim_source, "worker/sandbox/guest/native.py");

/* How the audit events begin after which prepared.py cannot know what finalising would do. */
static const char *const unsettling_events[] = {
    "_thread.", "sys.addaudithook", "sys.monitoring.", "sys.setprofile", "sys.settrace",
};

static struct {
    struct py_object *helpers; /* The globals of prepared.py, while they may be called. */
    struct py_object *shim;    /* Compiled. */
    bool must_finalise;
    const char *path;
    FILE *file; /* NULL if the script is the shim. */
} script;

static struct py_object *call(const char *name, struct py_object *first, struct py_object *second)
{
    struct py_object *function = py.PyDict_GetItemString(script.helpers, name);
    return py.PyObject_CallFunctionObjArgs(function, first, second, NULL);
}

static bool succeeded(struct py_object *result)
{
    if (result)
        py.Py_DecRef(result);
    else
        py.PyErr_Clear();
    return result != NULL;
}

int script_prepare(struct error *err)
{
    bool must_finalise = script.must_finalise;
    struct py_object *modules = py.PyDict_Copy(py.PySys_GetObject("modules"));
    struct py_object *helpers =
        py.Py_BuildValue("{sssOsO}", "__name__", "prepared", "__builtins__",
                         py.PyImport_AddModule("builtins"), "STARTED_WITH", modules);
    struct py_object *code =
        py.Py_CompileStringExFlags(prepared_source, "<prepared>", PY_FILE_INPUT, NULL, -1);
    script.shim = py.Py_CompileStringExFlags(shim_source, SHIM_PATH, PY_FILE_INPUT, NULL, -1);
    if (!helpers || !code || !script.shim || !py.PyEval_EvalCode(code, helpers, helpers)) {
        py.PyErr_Print();
        return error_set(err, ERR_SYSTEM, "it cannot import its standard library");
    }
    py.Py_DecRef(modules);
    script.helpers = helpers;
    script.must_finalise = must_finalise; /* The extensions that were just loaded need none. */
    return 0;
}

/* An import names a file only if that is an extension, whose code may do anything at exit. */
void script_notice(const char *event, void *arguments)
{
    if (strcmp(event, "import") == 0) {
        if (py.PyTuple_GetItem(arguments, 1) != py.none)
            script.must_finalise = true;
        else if (script.helpers)
            succeeded(call("reveal", py.PyTuple_GetItem(arguments, 0), NULL));
    } else if (event[0] == '_' || event[0] == 's') {
        for (size_t i = 0; i < ARRAY_LENGTH(unsettling_events); i++)
            script.must_finalise |= text_after(event, unsettling_events[i]) != NULL;
    }
}

static bool streams_are_pipes(void)
{
    struct stat status;
    for (int fd = 0; fd < STREAM_COUNT; fd++)
        if (fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode))
            return false;
    return true;
}

/* Bytecode and zip files hold a NUL, and source does not. */
static int open_source(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size > SCRIPT_BYTES_MAX)
        return -1;
    size_t size = (size_t)status.st_size;
    AUTO_FREE char *source = memory_zeroed(size + 1, 1);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || pread(fd, source, size, 0) != status.st_size || strlen(source) != size)
        return -1;
    if (text_equal(path, SHIM_PATH) && text_equal(source, shim_source))
        return 0;
    script.file = fdopen(fd_take(&fd), "rb");
    return script.file ? 0 : -1;
}

static struct py_object *joined(const struct strings *list)
{
    return py.PyBytes_FromStringAndSize(list->items[0], (ssize_t)strings_bytes(list) - 1);
}

int script_open(const struct step_spec *step)
{
    struct py_object *argv = joined(&step->argv);
    struct py_object *variables = joined(&step->environment);
    struct py_object *path = argv && variables ? call("begin", argv, variables) : NULL;
    if (!path || !streams_are_pipes())
        return -1;
    if (text_equal(step->argv.items[2], "-B"))
        py.PyStructSequence_SetItem(py.PySys_GetObject("flags"), FLAG_DONT_WRITE_BYTECODE,
                                    py.PyLong_FromLong(1));
    script.path = py.PyBytes_AsString(path);
    return open_source(script.path);
}

static void flush(const char *name)
{
    struct py_object *stream = py.PySys_GetObject(name);
    if (stream)
        succeeded(py.PyObject_CallMethod(stream, "flush", NULL));
}

/* Finalising writes to nearly every page, and so copies the parent. It is skipped where nobody
 * could tell. */
static void exit_if_settled(struct py_object *exception)
{
    struct py_object *result = script.must_finalise ? NULL : call("settle", exception, NULL);
    long status = result ? py.PyLong_AsLong(result) : -1;
    if (status >= 0)
        _exit((int)status);
    py.PyErr_Clear();
    succeeded(call("thaw", NULL, NULL));
    py.PyDict_Clear(TAKE(script.helpers));
}

void script_run(void)
{
    struct py_object *module = py.Py_BuildValue("O", py.PyImport_AddModule("__main__"));
    struct py_object *globals = py.PyModule_GetDict(module);
    py.Py_DecRef(script.file ? py.PyRun_FileExFlags(script.file, script.path, PY_FILE_INPUT,
                                                    globals, globals, true, NULL)
                             : py.PyEval_EvalCode(script.shim, globals, globals));
    struct py_object *type, *exception, *traceback;
    py.PyErr_Fetch(&type, &exception, &traceback);
    if (type)
        py.PyErr_NormalizeException(&type, &exception, &traceback);
    flush("stderr");
    flush("stdout");
    exit_if_settled(type ? exception : py.none);

    int status = type ? EXIT_FAILED : EXIT_OK;
    bool was_interrupted = type == *py.keyboard_interrupt;
    if (type) {
        py.PyErr_Restore(type, exception, traceback);
        py.PyErr_Print(); /* For a SystemExit, this finalises and exits. */
    }
    if (py.PyDict_DelItemString(globals, "__file__") < 0)
        py.PyErr_Clear();
    if (py.PyDict_DelItemString(globals, "__cached__") < 0)
        py.PyErr_Clear();
    py.Py_DecRef(module);
    if (py.Py_FinalizeEx() < 0)
        status = EXIT_FLUSH_FAILED;
    if (was_interrupted && signal(SIGINT, SIG_DFL) != SIG_ERR)
        kill(getpid(), SIGINT);
    exit(status);
}
