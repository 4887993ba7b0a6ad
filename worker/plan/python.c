#include "worker/plan/python.h"

#include <stdlib.h>

#include "shared/base/embed.h"
#include "shared/base/text.h"
#include "shared/record/mount.h"
#include "shared/unit/dependencies.h"

#define VENV WORKSPACE_PATH "/.runfleet/venv"
#define VENV_PYTHON VENV "/bin/python3"
#define NO_INDEX "--no-index"
#define SHIM_FOLDER "/tmp"
#define SHIM_NAME "runfleet-native.py"
#define RESIDENT_SHIM_NAME "runfleet-resident.py"
#define RESIDENT_READY_ID "runfleet-has-loaded"
#define RESIDENT_SHIM_PATH SHIM_FOLDER "/" RESIDENT_SHIM_NAME

EMBED_TEXT(native_shim, "worker/sandbox/guest/native.py");
EMBED_TEXT(resident_shim, "worker/sandbox/guest/resident.py");

const char *python_for(const struct unit *unit, const char *host_python)
{
    return json_at(unit->manifest->document, "/dependencies/0") ? VENV_PYTHON : host_python;
}

void python_substitute(struct strings *argv, const char *python)
{
    if (!text_equal(argv->items[0], "python3"))
        return;
    free(argv->items[0]);
    argv->items[0] = string_copy(python);
}

static void stage(struct plan *plan, const char *name, const char *source)
{
    buffer_add_text(&plan_add_helper(plan, STEP_STAGE, name, SHIM_FOLDER)->input, source);
}

const char *python_ready_id(const struct step_spec *step)
{
    return strings_contain(&step->argv, RESIDENT_SHIM_PATH) ? RESIDENT_READY_ID : NULL;
}

struct strings python_add_shim(struct plan *plan, const struct manifest *manifest)
{
    bool is_resident = json_is_set(json_at(manifest->document, "/metadata/runfleet/resident"));
    stage(plan, SHIM_NAME, native_shim);
    if (is_resident)
        stage(plan, RESIDENT_SHIM_NAME, resident_shim);
    struct strings argv = { 0 };
    strings_add_split(&argv, "python3 -I -B", ' ');
    strings_add(&argv, is_resident ? RESIDENT_SHIM_PATH : SHIM_FOLDER "/" SHIM_NAME);
    strings_add(&argv, json_get_string(manifest->document, "callable_ref"));
    strings_add(&argv, json_string(json_at(manifest->document, "/artifact_source/ref")));
    return argv;
}

static struct step_spec *add_module(struct plan *plan, const char *python, const char *words,
                                    const struct strings *variables)
{
    struct step_spec *spec = &plan_add_command(plan, WORKSPACE_PATH, python)->spec;
    strings_add(&spec->argv, python);
    strings_add_split(&spec->argv, words, ' ');
    strings_set_variables(&spec->environment, variables);
    return spec;
}

void python_add_install(struct plan *plan, const struct unit *unit, const char *host_python,
                        const struct strings *variables, bool has_network)
{
    const struct json *dependencies = json_get(unit->manifest->document, "dependencies");
    if (!json_first(dependencies))
        return;
    add_module(plan, host_python, "-I -m venv --without-pip " VENV, variables);
    struct step_spec *pip = add_module(
        plan, host_python,
        "-I -m pip --python " VENV_PYTHON " install --no-input --no-cache-dir "
        "--disable-pip-version-check --progress-bar=off --find-links=. --find-links=wheels",
        variables);
    if (!has_network)
        strings_add(&pip->argv, NO_INDEX);
    dependencies_add_arguments(dependencies, &pip->argv);
    /* Bytecode is then checked by hash: a packed tree keeps no times. */
    strings_set_variable(&pip->environment, "SOURCE_DATE_EPOCH", "315532800");
}

bool python_installs_offline(const struct step_spec *step)
{
    return strings_contain(&step->argv, VENV_PYTHON) && strings_contain(&step->argv, NO_INDEX);
}
