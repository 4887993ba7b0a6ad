#include "worker/plan/verdict.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/result.h"
#include "worker/plan/agent.h"
#include "worker/plan/container.h"
#include "worker/plan/output.h"

#define COMMAND_SHOWN_BYTES_MAX KIB
#define SHELL_SIGNAL_BASE 128

enum progress verdict_progress(const struct plan *plan, const struct outcome *outcome)
{
    if (outcome->step_count > plan->main_step) {
        const struct step_exit *exit = &outcome->steps[plan->main_step].exit;
        if (exit->error.code != ERR_NONE)
            return PROGRESS_NEVER_STARTED;
        return outcome->stopped && exit->signal != 0 ? PROGRESS_UNKNOWN : PROGRESS_ENDED;
    }
    bool was_spawned = outcome->step_count == plan->main_step &&
                       (plan->main_step == 0 || outcome->steps[plan->main_step - 1].exit.code == 0);
    return was_spawned && outcome->end.error.code == ERR_SYSTEM ? PROGRESS_UNKNOWN
                                                                : PROGRESS_NEVER_STARTED;
}

static int out_of_memory(const struct plan *plan, struct error *err)
{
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
        return out_of_memory(plan, err);
    *err = step->exit.error;
    if (err->code != ERR_NONE)
        return -1;
    return error_set(err, code, "%s",
                     step->errors.bytes.size > 0 ? step->errors.bytes.data
                                                 : "moving a file was cut short");
}

int verdict_of_steps(const struct plan *plan, const struct outcome *outcome, bool any_end_will_do,
                     struct error *err)
{
    for (size_t i = 0; i < plan->main_step; i++)
        if (check_helper(plan, outcome, i, ERR_STAGING_FAILED, err) < 0)
            return -1;
    if (outcome->step_count <= plan->main_step)
        return check_helper(plan, outcome, plan->main_step, ERR_SYSTEM, err);

    const struct step_exit *exit = &outcome->steps[plan->main_step].exit;
    *err = exit->error;
    if (err->code != ERR_NONE)
        return -1;
    if (exit->timed_out)
        return error_set(err, ERR_TIMEOUT, "the run was killed at its timeout of %g s",
                         plan->limits.amount[LIMIT_TIMEOUT_SECONDS]);
    if (exit->code != 0 && outcome->end.oom_kills > 0)
        return out_of_memory(plan, err);
    if (exit->code == 0 || any_end_will_do)
        return 0;
    if (exit->signal == 0)
        return error_set(err, ERR_NONZERO_EXIT, "the command exited with code %" PRId64,
                         exit->code);
    const char *name = sigabbrev_np((int)exit->signal);
    return error_set(err, ERR_KILLED_BY_SIGNAL, "the command was killed by signal %" PRId64 " (%s)",
                     exit->signal, name ? name : "real-time");
}

/* Messages quote parts of what is wrong, and a part of a secret could not be found in them. So only
 * what is redacted is ever explained. */
static int extract(enum output_mode mode, const struct capture *source, int64_t exit_code,
                   const struct secrets *secrets, struct json **ret_output, struct error *err)
{
    if (secrets->count == 0)
        return output_extract(mode, source, exit_code, ret_output, err);
    AUTO_JSON struct json *output = NULL;
    if (output_extract(mode, source, exit_code, &output, err) == 0) {
        *ret_output = secrets_redact_json(secrets, output);
        return 0;
    }
    if (source->truncated)
        return -1;
    AUTO_BUFFER struct buffer clean = secrets_redact(secrets, buffer_slice(&source->bytes), true);
    error_record(err, ERR_OUTPUT_UNREADABLE, 0,
                 "a secret in the output breaks its JSON; escape what the unit prints");
    output_extract(mode, &(struct capture){ .bytes = clean }, exit_code, &output, err);
    return -1;
}

static int judge(const struct plan *plan, const struct outcome *outcome, const struct unit *unit,
                 const struct secrets *secrets, struct json **ret_output, struct error *err)
{
    enum output_mode mode = unit ? unit->manifest->output_mode : OUTPUT_TEXT_STDOUT;
    if (verdict_of_steps(plan, outcome, mode == OUTPUT_EXIT_CODE_ONLY, err) < 0)
        return -1;
    if (!unit)
        return 0;

    size_t source = plan->main_step + (mode == OUTPUT_FILE_JSON);
    if (mode == OUTPUT_FILE_JSON &&
        check_helper(plan, outcome, source, ERR_OUTPUT_UNREADABLE, err) < 0) {
        if (error_means_nothing_ran(err->code))
            err->code = ERR_OUTPUT_UNREADABLE;
        return -1;
    }
    const struct step_exit *exit = &outcome->steps[plan->main_step].exit;
    AUTO_JSON struct json *output = NULL;
    const struct capture *printed = &outcome->steps[source].output;
    int64_t exit_code = exit->signal != 0 ? -exit->signal : exit->code;
    if ((unit_is_agent(unit) ? agent_read_answer(printed, secrets, &output, err)
                             : extract(mode, printed, exit_code, secrets, &output, err)) < 0)
        return -1;
    if (json_type(output) != JSON_OBJECT)
        return error_set(err, ERR_OUTPUT_INVALID, "the output must be a JSON object, not %s",
                         json_type_name(json_type(output)));
    if (contracts_check(&unit->contracts, SIDE_OUTPUT, output, err) < 0)
        return -1;
    *ret_output = TAKE(output);
    return 0;
}

/* A process that `was_killed` may have flushed only the start of a secret. */
static void write_stream(struct json *result, const char *key, const struct capture *capture,
                         const struct secrets *secrets, bool was_killed)
{
    AUTO_FREE char *flag = string_format("%s_truncated", key);
    AUTO_BUFFER struct buffer clean =
        secrets_redact(secrets, buffer_slice(&capture->bytes), capture->truncated || was_killed);
    json_put(result, key, json_new_bytes(buffer_slice(&clean)));
    json_put_boolean(result, flag, capture->truncated);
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
    container_describe(plan, &outcome->end, sandbox);

    struct json *usage = json_put(result, "usage", json_new_object());
    json_put_integer(usage, "wall_ms", (outcome->wall_us + 500) / 1000);
    json_put_integer(usage, "cpu_ms", (outcome->end.cpu_us + 500) / 1000);
    json_put_integer(usage, "peak_memory_bytes", outcome->end.peak_memory_bytes);
}

void verdict_write(const struct plan *plan, const struct outcome *outcome, const struct unit *unit,
                   const struct secrets *secrets, struct json *result)
{
    struct json *output = NULL;
    struct error err;
    if (judge(plan, outcome, unit, secrets, &output, &err) < 0)
        result_set_verdict(result, &err);
    json_put(result, "output", output);

    const struct step_outcome *main_step = &outcome->steps[plan->main_step];
    /* A shell reports the death of its child as an exit code. */
    bool was_killed = outcome->step_count <= plan->main_step || main_step->exit.code < 0 ||
                      main_step->exit.code > SHELL_SIGNAL_BASE;
    write_stream(result, "stdout", &main_step->output, secrets, was_killed);
    write_stream(result, "stderr", &main_step->errors, secrets, was_killed);
    if (outcome->step_count > plan->main_step && main_step->exit.code >= 0)
        json_put_integer(result, "exit_code", main_step->exit.code);
    if (outcome->step_count > plan->main_step && main_step->exit.signal > 0)
        json_put_integer(result, "signal", main_step->exit.signal);
    if (outcome->step_count > 0 && outcome->end.error.code == ERR_NONE)
        write_sandbox(plan, outcome, secrets, result);
}
