#include "worker/sandbox/warm/rules.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/warm/fork_protocol.h"

/* How the variables begin that the loader, the C library, the interpreter or a common .pth file
 * reads before the script runs. */
static const char *const read_at_start[] = {
    "COVERAGE_", "COV_CORE_", "GCONV_PATH=", "GLIBC_TUNABLES=", "LANGUAGE=",   "LC_",
    "LD_",       "LOCPATH=",  "MALLOC_",     "PYTHON",          "SETUPTOOLS_", "TZ=",
    "TZDIR=",    "_PYTHON",   "__PYVENV_",   "HOME=",           "LANG=",
};

static const char *const fixed_variables[] = { WARM_FIXED_VARIABLES };

static bool is_fixed(const char *variable)
{
    for (size_t i = 0; i < ARRAY_LENGTH(fixed_variables); i++)
        if (text_equal(variable, fixed_variables[i]))
            return true;
    return false;
}

static bool starts_alike(const struct strings *environment)
{
    for (size_t i = 0; i < ARRAY_LENGTH(fixed_variables); i++)
        if (!strings_contain(environment, fixed_variables[i]))
            return false;
    for (size_t i = 0; i < environment->count; i++)
        for (size_t j = 0; j < ARRAY_LENGTH(read_at_start); j++)
            if (text_after(environment->items[i], read_at_start[j]) &&
                !is_fixed(environment->items[i]))
                return false;
    return true;
}

static bool runs_a_script(const char *python, const struct strings *argv)
{
    if (argv->count < 3 || !text_equal(argv->items[0], python) ||
        !text_equal(argv->items[1], WARM_FLAGS))
        return false;
    const char *script = argv->items[text_equal(argv->items[2], "-B") ? 3 : 2];
    return script && script[0] != '-' && text_equal(strrchr(script, '.'), ".py");
}

static bool changes_any(const struct strings *targets, const struct strings *prefixes)
{
    for (size_t i = 0; i < targets->count; i++)
        for (size_t j = 0; j < prefixes->count; j++)
            if (path_within(targets->items[i], prefixes->items[j]) ||
                path_within(prefixes->items[j], targets->items[i]))
                return true;
    return false;
}

bool warm_suits(const char *python, const struct strings *prefixes,
                const struct sandbox_spec *sandbox, const struct step_spec *step)
{
    return step->kind == STEP_COMMAND && step->terminal.rows == 0 &&
           runs_a_script(python, &step->argv) && starts_alike(&step->environment) &&
           !changes_any(&sandbox->mount_targets, prefixes);
}

bool warm_should_stop(const struct warm_state *state, int64_t now_ms)
{
    return state->phase == WARM_BROKEN ||
           (state->phase != WARM_ABSENT &&
            (state->forks >= WARM_FORKS_MAX || now_ms - state->used_ms >= WARM_UNUSED_MS_MAX));
}

size_t warm_count(const struct warm_slot *slot)
{
    size_t count = 0;
    for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++)
        count += slot->parents[i].phase != WARM_ABSENT;
    return count;
}

int warm_find(const struct warm_slot *slot)
{
    for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++)
        if (slot->parents[i].phase != WARM_ABSENT &&
            text_equal(slot->parents[i].tenant, slot->tenant))
            return i;
    return -1;
}

int warm_place_to_start(const struct warm_slot *slot, int64_t now_ms)
{
    if (!slot->is_wanted || now_ms < slot->retry_ms || warm_find(slot) >= 0)
        return -1;
    int idlest = 0;
    for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++) {
        if (slot->parents[i].phase == WARM_ABSENT)
            return i;
        if (slot->parents[i].used_script < slot->parents[idlest].used_script)
            idlest = i;
    }
    int64_t passed_by = slot->scripts - slot->parents[idlest].used_script;
    return passed_by >= WARM_PASSED_BY_MAX ? idlest : -1;
}
