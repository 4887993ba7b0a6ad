#include "worker/plan/verdict.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/result.h"
#include "worker/plan/agent.h"
#include "worker/plan/batch.h"
#include "worker/plan/blocks.h"
#include "worker/plan/container.h"
#include "worker/plan/native.h"
#include "worker/plan/output.h"
#include "worker/plan/resident.h"
#include "worker/plan/tools.h"

#define COMMAND_SHOWN_BYTES_MAX KIB
#define SHELL_SIGNAL_BASE 128

static enum progress progress_once_started(const struct plan *plan, const struct outcome *outcome)
{
    for (size_t i = plan->main_step; plan_is_main_step(plan, i); i++) {
        if (i == outcome->step_count)
            return outcome->stopped || outcome->end.error.code == ERR_SYSTEM ? PROGRESS_UNKNOWN
                                                                             : PROGRESS_ENDED;
        if (outcome->stopped && outcome->steps[i].exit.signal != 0)
            return PROGRESS_UNKNOWN;
    }
    return PROGRESS_ENDED;
}

static bool lacks_call(const struct plan *plan, const struct outcome *outcome)
{
    return plan_is_resident(plan) && outcome->call == CALL_UNSENT;
}

enum progress verdict_progress(const struct plan *plan, const struct outcome *outcome)
{
    if (lacks_call(plan, outcome))
        return PROGRESS_NEVER_STARTED;
    if (outcome->step_count > plan->main_step)
        return outcome->steps[plan->main_step].exit.error.code == ERR_NONE
                   ? progress_once_started(plan, outcome)
                   : PROGRESS_NEVER_STARTED;
    bool was_spawned = outcome->step_count == plan->main_step &&
                       (plan->main_step == 0 || outcome->steps[plan->main_step - 1].exit.code == 0);
    return was_spawned && outcome->end.error.code == ERR_SYSTEM ? PROGRESS_UNKNOWN
                                                                : PROGRESS_NEVER_STARTED;
}

bool verdict_is_whole(const struct plan *plan, const struct outcome *outcome)
{
    return verdict_progress(plan, outcome) == PROGRESS_ENDED &&
           outcome->step_count == plan->step_count &&
           outcome->steps[outcome->step_count - 1].exit.signal == 0;
}

static bool was_host_short(const struct outcome *outcome)
{
    return outcome->end.oom_kills > 0 && !(outcome->end.limits_met & MET_MEMORY);
}

static int out_of_memory(const struct plan *plan, const struct outcome *outcome, struct error *err)
{
    if (was_host_short(outcome))
        return error_set(err, ERR_HOST_OUT_OF_MEMORY,
                         "the worker's host ran out of memory and killed a process of the run, "
                         "which was within its own limit; give the workers more memory or fewer "
                         "--slots");
    return error_set(err, ERR_OUT_OF_MEMORY,
                     "the run needed more than its %g MB of memory, which its files count towards; "
                     "raise memory_mb",
                     plan->limits.amount[LIMIT_MEMORY_MB]);
}

/* Fails with `code` unless the step of that index, which is one of our helpers, did its work. */
static int check_helper(const struct plan *plan, const struct outcome *outcome, size_t index,
                        enum error_code code, struct error *err)
{
    const struct step_outcome *step = &outcome->steps[index];
    if (index >= outcome->step_count) {
        *err = outcome->end.error;
        return err->code != ERR_NONE ? -1 : error_set(err, ERR_SYSTEM, "the run was stopped");
    }
    if (step->exit.code == 0)
        return 0;
    if (outcome->end.oom_kills > 0 && step->exit.signal != 0)
        return out_of_memory(plan, outcome, err);
    *err = step->exit.error;
    if (err->code != ERR_NONE)
        return -1;
    return error_set(err, code, "%s",
                     step->errors.bytes.size > 0 ? step->errors.bytes.data
                                                 : "moving a file was cut short");
}

int verdict_of_helper(const struct plan *plan, const struct outcome *outcome, enum step_kind kind,
                      enum error_code code, struct error *err)
{
    size_t index = plan->main_step;
    while (plan->steps[index].spec.kind != kind)
        index++;
    return check_helper(plan, outcome, index, code, err);
}

int verdict_of_command(const struct plan *plan, const struct outcome *outcome, size_t index,
                       bool any_end_will_do, struct error *err)
{
    if (outcome->step_count <= index)
        return check_helper(plan, outcome, index, ERR_SYSTEM, err);

    const struct step_exit *exit = &outcome->steps[index].exit;
    *err = exit->error;
    if (err->code != ERR_NONE)
        return -1;
    if (exit->timed_out && !was_host_short(outcome))
        return error_set(err, ERR_TIMEOUT, "the run was killed at its timeout of %g s",
                         outcome->is_late ? plan->limits.amount[LIMIT_TIMEOUT_SECONDS]
                                          : (double)plan->steps[index].spec.timeout_ms / 1e3);
    /* After the host's kill even 0 is no success: a pipeline goes on with half the output. */
    if (was_host_short(outcome) || (exit->code != 0 && outcome->end.oom_kills > 0))
        return out_of_memory(plan, outcome, err);
    if (exit->code == 0 || any_end_will_do)
        return 0;
    if (exit->signal == 0)
        return error_set(err, ERR_NONZERO_EXIT, "the command exited with code %" PRId64,
                         exit->code);
    const char *name = sigabbrev_np((int)exit->signal);
    return error_set(err, ERR_KILLED_BY_SIGNAL, "the command was killed by signal %" PRId64 " (%s)",
                     exit->signal, name ? name : "real-time");
}

static int check_steps(const struct plan *plan, const struct outcome *outcome, bool any_end_will_do,
                       struct error *err)
{
    for (size_t i = 0; i < plan->main_step; i++)
        if (check_helper(plan, outcome, i, ERR_STAGING_FAILED, err) < 0)
            return -1;
    return verdict_of_command(plan, outcome, plan->main_step, any_end_will_do, err);
}

void verdict_of_load(const struct plan *plan, const struct outcome *outcome, struct error *err)
{
    if (check_steps(plan, outcome, false, err) == 0)
        error_record(err, ERR_LOAD_FAILED, 0,
                     "the resident exited before it took a call; make it print {\"ready\": true}, "
                     "and then read lines from stdin until that ends");
    else if (err->code == ERR_TIMEOUT)
        error_record(err, ERR_LOAD_FAILED, 0,
                     "the resident was not ready within %g s; raise its load_seconds, or see that "
                     "it prints and flushes {\"ready\": true}",
                     (double)plan->resident.load_ms / 1e3);
    else if (err->code == ERR_NONZERO_EXIT || err->code == ERR_KILLED_BY_SIGNAL ||
             err->code == ERR_OUT_OF_MEMORY || err->code == ERR_SYSTEM)
        error_prefix(err, ERR_LOAD_FAILED, "the resident did not load");
}

int verdict_of_steps(const struct plan *plan, const struct outcome *outcome, bool any_end_will_do,
                     struct error *err)
{
    if (!lacks_call(plan, outcome))
        return check_steps(plan, outcome, any_end_will_do, err);
    verdict_of_load(plan, outcome, err);
    return -1;
}

/* A program that cannot finish a file often removes it, and then only its complaint is left. */
static bool has_met_disk_limit(const struct plan *plan, const struct outcome *outcome)
{
    static const char complaint[] = "No space left on device";
    const struct strings *modes = &plan->sandbox.mount_modes;
    bool writes_elsewhere = outcome->end.backend == BACKEND_LOCAL ||
                            strings_contain(modes, mount_mode_names[MOUNT_WRITE]) ||
                            strings_contain(modes, mount_mode_names[MOUNT_AS_WORKSPACE]);
    for (size_t i = 0; i < outcome->step_count && !writes_elsewhere; i++) {
        const struct buffer *errors = &outcome->steps[i].errors.bytes;
        if (plan->steps[i].spec.kind == STEP_COMMAND && outcome->steps[i].exit.code != 0 &&
            memmem(buffer_text(errors), errors->size, complaint, strlen(complaint)))
            return true;
    }
    return outcome->end.limits_met & MET_DISK;
}

static void add_limit_met(struct error *err, const struct plan *plan, enum limit limit,
                          const char *unit, const char *name)
{
    error_append(err, "%s " RESULT_LIMIT_MET " %g %s; raise %s", *err->message ? ". The" : "the",
                 plan->limits.amount[limit], unit, name);
}

void verdict_add_limits_met(const struct plan *plan, const struct outcome *outcome,
                            struct error *err)
{
    if (outcome->end.limits_met & MET_PROCESSES)
        add_limit_met(err, plan, LIMIT_MAX_PROCESSES, "processes and threads", "max_processes");
    if (has_met_disk_limit(plan, outcome))
        add_limit_met(err, plan, LIMIT_DISK_MB, "MB of files", "disk_mb");
    if (err->code == ERR_NONE && outcome->end.oom_kills > 0)
        add_limit_met(err, plan, LIMIT_MEMORY_MB, "MB of memory, and lost a process", "memory_mb");
}

/* A run that has succeeded may have done less than it meant to, so it is told too. */
static void write_limits_met(const struct plan *plan, const struct outcome *outcome,
                             struct json *result)
{
    const char *message = json_get_string(result, "message");
    struct error remarks = { .code = message ? ERR_SYSTEM : ERR_NONE };
    error_append(&remarks, "%s", message ? message : "");
    size_t length = strlen(remarks.message);
    verdict_add_limits_met(plan, outcome, &remarks);
    if (strlen(remarks.message) > length)
        json_put_string(result, "message", remarks.message);
}

/* Messages quote parts of what is wrong, and a part of a secret could not be found in them. So only
 * what is redacted is ever explained. */
static int extract(enum output_mode mode, const struct capture *source, int64_t exit_code,
                   int depth_max, const struct secrets *secrets, struct json **ret_output,
                   struct error *err)
{
    if (secrets->count == 0)
        return output_extract(mode, source, exit_code, depth_max, ret_output, err);
    AUTO_JSON struct json *output = NULL;
    if (output_extract(mode, source, exit_code, depth_max, &output, err) == 0) {
        *ret_output = secrets_redact_json(secrets, output);
        return 0;
    }
    if (source->truncated)
        return -1;
    AUTO_BUFFER struct buffer clean = secrets_redact(secrets, buffer_slice(&source->bytes), true);
    error_record(err, ERR_OUTPUT_UNREADABLE, 0,
                 "a secret in the output breaks its JSON; escape what the unit prints");
    output_extract(mode, &(struct capture){ .bytes = clean }, exit_code, depth_max, &output, err);
    return -1;
}

static int read_output(const struct plan *plan, const struct outcome *outcome,
                       const struct unit *unit, const struct secrets *secrets,
                       struct json **ret_output, struct error *err)
{
    enum output_mode mode = unit->manifest->output_mode;
    size_t source = plan->main_step + (mode == OUTPUT_FILE_JSON);
    if (mode == OUTPUT_FILE_JSON &&
        check_helper(plan, outcome, source, ERR_OUTPUT_UNREADABLE, err) < 0) {
        if (error_means_nothing_ran(err->code))
            err->code = ERR_OUTPUT_UNREADABLE;
        return -1;
    }
    const struct step_exit *exit = &outcome->steps[plan->main_step].exit;
    const struct capture *printed = &outcome->steps[source].output;
    if (unit->manifest->mode == MODE_NATIVE && native_check_output(printed, secrets, err) < 0)
        return -1;
    int64_t exit_code = exit->signal != 0 ? -exit->signal : exit->code;
    return unit_is_agent(unit) ? agent_read_answer(printed, secrets, ret_output, err)
                               : extract(mode, printed, exit_code, batch_answer_depth(plan),
                                         secrets, ret_output, err);
}

/* `ret_exit_code` is set only for a resident's answer that reports an error. */
static int judge(const struct plan *plan, const struct outcome *outcome, const struct unit *unit,
                 const struct secrets *secrets, struct json **ret_output, int64_t *ret_exit_code,
                 struct error *err)
{
    bool any_end_will_do = unit && unit->manifest->output_mode == OUTPUT_EXIT_CODE_ONLY;
    if (verdict_of_steps(plan, outcome, any_end_will_do, err) < 0)
        return -1;
    if (!unit)
        return 0;

    AUTO_JSON struct json *output = NULL;
    if ((plan_is_resident(plan)
             ? resident_read_answer(plan, &outcome->answer, unit->manifest->mode == MODE_NATIVE,
                                    secrets, &output, ret_exit_code, err)
             : read_output(plan, outcome, unit, secrets, &output, err)) < 0)
        return -1;
    if (json_type(output) != JSON_OBJECT)
        return error_set(err, ERR_OUTPUT_INVALID, "the output must be a JSON object, not %s",
                         json_type_name(json_type(output)));
    if (plan->batch.size == 0 && contracts_check(&unit->contracts, SIDE_OUTPUT, output, err) < 0)
        return -1;
    *ret_output = TAKE(output);
    return 0;
}

/* A process that `was_killed` may have flushed only the start of a secret. */
static void write_stream(struct json *result, const char *key, const struct capture *capture,
                         const struct secrets *secrets, bool was_killed)
{
    AUTO_FREE char *flag = string_format("%s_truncated", key);
    struct slice kept = buffer_slice(&capture->bytes);
    bool is_cut = capture->truncated || kept.size > STREAM_BYTES_MAX;
    if (kept.size > STREAM_BYTES_MAX)
        kept.size = STREAM_BYTES_MAX;
    AUTO_BUFFER struct buffer clean = secrets_redact(secrets, kept, is_cut || was_killed);
    json_put(result, key, json_new_bytes(buffer_slice(&clean)));
    json_put_boolean(result, flag, is_cut);
}

void verdict_write_stream(struct json *result, const char *key, const struct capture *capture,
                          const struct secrets *secrets)
{
    write_stream(result, key, capture, secrets, false);
}

/* In the mode cli_args the command holds the whole input, which the result should not repeat. */
static struct json *describe_command(const struct strings *argv, const struct secrets *secrets)
{
    struct json *command = json_new_array();
    size_t room = COMMAND_SHOWN_BYTES_MAX;
    for (size_t i = 0; i < argv->count; i++) {
        AUTO_BUFFER struct buffer clean = secrets_redact(secrets, slice_of(argv->items[i]), false);
        size_t size = clean.size + 1;
        if (size > room) {
            struct slice start = utf8_prefix(slice_of(buffer_text(&clean)), room);
            AUTO_FREE char *cut = string_format("%.*s…", (int)start.size, start.data);
            json_append(command, json_new_string(cut));
            break;
        }
        json_append(command, json_new_string(buffer_text(&clean)));
        room -= size;
    }
    return command;
}

static struct json *describe_isolation(int64_t isolation)
{
    static const char *const names[] = { "namespaces", "seccomp", "own_user" }; /* By bit. */
    struct json *list = json_new_array();
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (isolation >> i & 1)
            json_append(list, json_new_string(names[i]));
    return list;
}

static void write_sandbox(const struct plan *plan, const struct outcome *outcome,
                          const struct secrets *secrets, struct json *result)
{
    static const char *const backend_names[BACKEND_KIND_COUNT] = { "native", "local", "docker" };
    bool is_local = outcome->end.backend == BACKEND_LOCAL;
    struct limits enforced = is_local ? (struct limits){ 0 } : plan->limits;
    enforced.amount[LIMIT_TIMEOUT_SECONDS] = plan->limits.amount[LIMIT_TIMEOUT_SECONDS];
    if (!outcome->end.has_cgroup)
        enforced.amount[LIMIT_CPU_CORES] = 0;

    struct json *sandbox = json_put(result, "sandbox", json_new_object());
    json_put_string(sandbox, "backend", backend_names[outcome->end.backend]);
    json_add(sandbox, "command",
             describe_command(&plan->steps[plan->main_step].spec.argv, secrets));
    json_put_boolean(json_add(sandbox, "limits", limits_to_json(&enforced)), "network_access",
                     is_local || plan->sandbox.has_network);
    const char *enforcer = outcome->end.has_cgroup ? "cgroup" : "rlimits";
    json_put_string(sandbox, "enforced_by", is_local ? "none" : enforcer);
    json_add(sandbox, "isolation", describe_isolation(outcome->end.isolation));
    json_add(sandbox, "reused", json_new_boolean(outcome->is_reused));
    container_describe(&outcome->end, sandbox);

    struct json *usage = json_put(result, "usage", json_new_object());
    json_put_integer(usage, "wall_ms", (outcome->wall_us + 500) / 1000);
    json_put_integer(usage, "cpu_ms", (outcome->end.cpu_us + 500) / 1000);
    json_put_integer(usage, "peak_memory_bytes", outcome->end.peak_memory_bytes);
}

void verdict_write_step(const struct outcome *outcome, size_t index, const struct secrets *secrets,
                        struct json *result)
{
    const struct step_outcome *step = &outcome->steps[index];
    bool has_ended = outcome->step_count > index;
    /* A shell reports the death of its child as an exit code. */
    bool was_killed = !has_ended || step->exit.code < 0 || step->exit.code > SHELL_SIGNAL_BASE;
    write_stream(result, "stdout", &step->output, secrets, was_killed);
    write_stream(result, "stderr", &step->errors, secrets, was_killed);
    if (has_ended && step->exit.code >= 0)
        json_put_integer(result, "exit_code", step->exit.code);
    if (has_ended && step->exit.signal > 0)
        json_put_integer(result, "signal", step->exit.signal);
}

static void write_main_step(const struct plan *plan, const struct outcome *outcome,
                            const struct unit *unit, const struct secrets *secrets,
                            struct json *result)
{
    struct json *output = NULL;
    int64_t answered_code = 0;
    struct error err;
    if (judge(plan, outcome, unit, secrets, &output, &answered_code, &err) < 0)
        result_set_verdict(result, &err);
    json_put(result, "output", output);
    verdict_write_step(outcome, plan->main_step, secrets, result);
    if (answered_code > 0)
        json_put_integer(result, "exit_code", answered_code);
}

void verdict_write(const struct plan *plan, const struct outcome *outcome, const struct unit *unit,
                   const struct secrets *secrets, struct json *result)
{
    bool has_started = verdict_progress(plan, outcome) != PROGRESS_NEVER_STARTED;
    if (plan->kind == KIND_CODE && has_started)
        blocks_write(plan, outcome, secrets, result);
    else
        write_main_step(plan, outcome, unit, secrets, result);
    if (plan->batch.size == 1 && has_started)
        batch_unwrap(plan, unit, result);
    write_limits_met(plan, outcome, result);
    if (plan->kind == KIND_TOOL && has_started)
        tools_write(plan, outcome, secrets, result);
    if (outcome->step_count > 0 && outcome->end.error.code == ERR_NONE)
        write_sandbox(plan, outcome, secrets, result);
}
