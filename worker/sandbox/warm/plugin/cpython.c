#include "worker/sandbox/warm/plugin/cpython.h"

#include <dlfcn.h>

struct cpython py;

static void *find(const char *name, const char **missing)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address)
        *missing = name;
    return address;
}

const char *cpython_find(void)
{
    const char *missing = NULL;
#define X(result, name, ...) py.name = find(#name, &missing);
    CPYTHON_FUNCTIONS(X)
#undef X
    py.none = find("_Py_NoneStruct", &missing);
    py.keyboard_interrupt = find("PyExc_KeyboardInterrupt", &missing);
    return missing;
}
