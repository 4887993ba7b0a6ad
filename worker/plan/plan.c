#include "worker/plan/plan.h"

#include <assert.h>
#include <math.h>

#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define HELPER_TIMEOUT_MS (60 * MS_PER_SECOND)
#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"

void plan_init(struct plan *plan, const struct limits *limits, const char *tree)
{
    *plan = (struct plan){ .limits = *limits };
    plan->sandbox = (struct sandbox_spec){
        .tree = string_copy(tree),
        .memory_bytes = (int64_t)(limits->amount[LIMIT_MEMORY_MB] * (double)MIB),
        .disk_bytes = (int64_t)(limits->amount[LIMIT_DISK_MB] * (double)MIB),
        .cpu_us_per_second = llround(limits->amount[LIMIT_CPU_CORES] * 1e6),
        .processes = (int64_t)limits->amount[LIMIT_MAX_PROCESSES],
        .demands = DEMAND_ALL, /* Until whoever compiles the plan knows better. */
    };
}

static struct step *add_step(struct plan *plan, enum step_kind kind, const char *directory)
{
    assert(plan->step_count < PLAN_STEPS_MAX);
    struct step *step = &plan->steps[plan->step_count++];
    step->spec.kind = kind;
    step->spec.directory = string_copy(directory);
    return step;
}

struct step *plan_add_helper(struct plan *plan, enum step_kind kind, const char *name,
                             const char *directory)
{
    struct step *step = add_step(plan, kind, directory);
    strings_add(&step->spec.argv, name);
    step->spec.timeout_ms = HELPER_TIMEOUT_MS;
    step->output_limit = COLLECTED_BYTES_MAX;
    return step;
}

struct step *plan_add_command(struct plan *plan, const char *directory, const char *python)
{
    plan->main_step = plan->step_count;
    struct step *step = add_step(plan, STEP_COMMAND, directory);
    step->spec.timeout_ms = llround(plan->limits.amount[LIMIT_TIMEOUT_SECONDS] * 1e3);
    step->output_limit = STREAM_BYTES_MAX;

    AUTO_FREE char *folder = path_parent(python);
    AUTO_FREE char *longer = string_format("%s:" SYSTEM_PATH, folder);
    struct strings *environment = &step->spec.environment;
    if (python[0] == '/') /* Otherwise it is an image's, and so is the PATH. */
        strings_set_variable(environment, "PATH",
                             text_equal(folder, "/usr/bin") ? SYSTEM_PATH : longer);
    strings_add(environment, "HOME=/tmp");
    strings_add(environment, "TMPDIR=/tmp");
    strings_add(environment, "LANG=C.UTF-8");
    return step;
}

void plan_done(struct plan *plan)
{
    sandbox_spec_done(&plan->sandbox);
    for (size_t i = 0; i < plan->step_count; i++) {
        step_spec_done(&plan->steps[i].spec);
        buffer_done(&plan->steps[i].input);
    }
    *plan = (struct plan){ 0 };
}

void outcome_done(struct outcome *outcome)
{
    for (size_t i = 0; i < PLAN_STEPS_MAX; i++) {
        buffer_done(&outcome->steps[i].output.bytes);
        buffer_done(&outcome->steps[i].errors.bytes);
    }
    *outcome = (struct outcome){ 0 };
}
