#include "worker/plan/runtimes.h"

#include <stdlib.h>

#include "shared/base/path.h"
#include "shared/base/text.h"

/* Gives the value that the variable then has. */
static const char *set_default(struct strings *environment, const char *name, const char *value)
{
    if (!strings_variable(environment, name))
        strings_set_variable(environment, name, value);
    return strings_variable(environment, name);
}

static void size_pools(struct strings *environment, const char *cores)
{
    /* OpenBLAS and MKL prefer their own variables, which must not overrule a run's OMP_NUM_THREADS.
     */
    const char *threads = set_default(environment, "OMP_NUM_THREADS", cores);
    set_default(environment, "OPENBLAS_NUM_THREADS", threads);
    set_default(environment, "MKL_NUM_THREADS", threads);
    set_default(environment, "GOMAXPROCS", cores);
}

/* With -I, Python ignores its variables. */
static void unbuffer_python(struct step_spec *step)
{
    char **argv = step->argv.items;
    if (*set_default(&step->environment, "PYTHONUNBUFFERED", "1") && step->argv.count > 1 &&
        text_after(path_last(argv[0]), "python") && text_equal(argv[1], "-I")) {
        free(argv[1]);
        argv[1] = string_copy("-Iu");
    }
}

void runtimes_inform(struct plan *plan)
{
    struct digits cores = text_of_integer(sandbox_cores(&plan->sandbox));
    for (size_t i = 0; i < plan->step_count; i++) {
        struct step_spec *step = &plan->steps[i].spec;
        if (step->kind != STEP_COMMAND)
            continue;
        size_pools(&step->environment, cores.text);
        unbuffer_python(step);
    }
}
