#include "worker/plan/plan.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define HELPER_TIMEOUT_MS (60 * MS_PER_SECOND)
#define USUAL_STEPS_MAX 8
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
    plan_make_room(plan, USUAL_STEPS_MAX);
}

void plan_make_room(struct plan *plan, size_t more)
{
    plan->step_room += more;
    plan->steps = memory_resize(plan->steps, plan->step_room, sizeof *plan->steps);
}

void plan_add_mount(struct plan *plan, const char *source, const char *target, enum mount_mode mode)
{
    strings_add(&plan->sandbox.mount_sources, source);
    strings_add_owned(&plan->sandbox.mount_targets, path_normalise(target));
    strings_add(&plan->sandbox.mount_modes, mount_mode_names[mode]);
}

static struct step *add_step(struct plan *plan, enum step_kind kind, const char *directory)
{
    assert(plan->step_count < plan->step_room);
    struct step *step = &plan->steps[plan->step_count++];
    *step = (struct step){ .spec.kind = kind, .input_fd = -1, .output_fd = -1 };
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

void step_shorten(struct step *step, double seconds)
{
    if (seconds > 0 && seconds * 1e3 < (double)step->spec.timeout_ms)
        step->spec.timeout_ms = llround(ceil(seconds * 1e3));
}

static void copy_list(struct strings *list)
{
    struct strings copy = { 0 };
    strings_add_all(&copy, list);
    *list = copy;
}

static void copy_text(char **text)
{
    *text = *text ? string_copy(*text) : NULL;
}

struct sandbox_spec plan_copy_sandbox(const struct plan *plan)
{
    struct sandbox_spec sandbox = plan->sandbox;
    copy_text(&sandbox.tree);
    copy_text(&sandbox.container);
    copy_text(&sandbox.tenant);
    copy_list(&sandbox.mount_sources);
    copy_list(&sandbox.mount_targets);
    copy_list(&sandbox.mount_modes);
    copy_list(&sandbox.read_only_paths);
    copy_list(&sandbox.denied);
    return sandbox;
}

struct step step_copy(const struct step *original)
{
    struct step step = *original;
    copy_text(&step.spec.directory);
    copy_list(&step.spec.argv);
    copy_list(&step.spec.environment);
    copy_list(&step.spec.folders);
    copy_list(&step.spec.texts);
    step.input = (struct buffer){ 0 };
    buffer_add_slice(&step.input, buffer_slice(&original->input));
    return step;
}

bool plan_is_resident(const struct plan *plan)
{
    return plan->resident.load_ms > 0;
}

bool plan_is_main_step(const struct plan *plan, size_t index)
{
    return index >= plan->main_step && index <= plan->main_step + plan->more_main_steps;
}

bool plan_goes_on(const struct plan *plan, struct outcome *outcome)
{
    bool has_failed = false;
    for (size_t i = 0; i < outcome->step_count; i++)
        has_failed |= outcome->steps[i].exit.code != 0;
    bool has_started = outcome->step_count > plan->main_step &&
                       outcome->steps[plan->main_step].exit.error.code == ERR_NONE;
    bool takes_commands = !has_started || !(outcome->interrupted || outcome->is_late);

    for (size_t next = outcome->step_count; next < plan->step_count && !outcome->stopped; next++) {
        const struct step *step = &plan->steps[next];
        if ((has_failed && !(step->runs_anyway && has_started)) ||
            (step->spec.kind == STEP_COMMAND && !takes_commands))
            continue;
        for (; outcome->step_count < next; outcome->step_count++)
            outcome->steps[outcome->step_count].was_skipped = true;
        return true;
    }
    return false;
}

void batch_entry_done(struct batch_entry *entry)
{
    buffer_done(&entry->input);
    buffer_done(&entry->run);
}

void plan_done(struct plan *plan)
{
    batch_entry_done(&plan->batch.own_entry);
    sandbox_spec_done(&plan->sandbox);
    for (size_t i = 0; i < plan->step_count; i++) {
        step_spec_done(&plan->steps[i].spec);
        buffer_done(&plan->steps[i].input);
    }
    free(plan->steps);
    buffer_done(&plan->resident.call);
    json_free(plan->blocks);
    strings_done(&plan->scaffold);
    *plan = (struct plan){ 0 };
}

void outcome_init(struct outcome *outcome, const struct plan *plan)
{
    *outcome = (struct outcome){ memory_zeroed(plan->step_count, sizeof *outcome->steps),
                                 .step_room = plan->step_count };
}

static size_t capture_bytes(const struct capture *capture)
{
    return capture->bytes.size + capture->tail.size;
}

void capture_done(struct capture *capture)
{
    buffer_done(&capture->bytes);
    buffer_done(&capture->tail);
    *capture = (struct capture){ 0 };
}

size_t outcome_bytes(const struct outcome *outcome)
{
    size_t size = capture_bytes(&outcome->answer);
    for (size_t i = 0; i < outcome->step_room; i++)
        size += capture_bytes(&outcome->steps[i].output) + capture_bytes(&outcome->steps[i].errors);
    return size;
}

void outcome_done(struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->step_room; i++) {
        capture_done(&outcome->steps[i].output);
        capture_done(&outcome->steps[i].errors);
    }
    capture_done(&outcome->answer);
    free(outcome->steps);
    *outcome = (struct outcome){ 0 };
}
