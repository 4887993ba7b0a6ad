#include "worker/plan/blocks.h"

#include <string.h>

#include "shared/record/mount.h"
#include "shared/record/result.h"
#include "worker/plan/variables.h"
#include "worker/plan/verdict.h"

#define SHOWN_BYTES_MAX (8 * KIB)

/* Other runs may start beside a live one in a kept sandbox, and must not replace its scripts. */
static char *script_name(const struct plan_spec *spec, enum language language, size_t index)
{
    bool has_company = spec->keeping != KEEPING_NONE && spec->request->live.is_wanted;
    return string_format("runfleet-code%s%.16s.%zu.%s", has_company ? "-" : "",
                         has_company ? spec->operation_key : "", index,
                         language == LANGUAGE_PYTHON ? "py" : "sh");
}

void blocks_add_script(const struct plan_spec *spec, struct plan *plan, enum language language,
                       size_t index, const char *code)
{
    AUTO_FREE char *name = script_name(spec, language, index);
    json_add_bytes_to(&plan_add_helper(plan, STEP_STAGE, name, "/tmp")->input, code);
}

struct step *blocks_add_command(const struct plan_spec *spec, struct plan *plan,
                                enum language language, size_t index, const char *directory)
{
    AUTO_FREE char *name = script_name(spec, language, index);
    struct step *step = plan_add_command(plan, directory, spec->python);
    strings_add(&step->spec.argv, language == LANGUAGE_PYTHON ? spec->python : "bash");
    strings_add_owned(&step->spec.argv, string_format("/tmp/%s", name));
    variables_inherit(&step->spec.environment, spec->variables, spec->policy, NULL);
    if (language == LANGUAGE_PYTHON) {
        /* It imports from where it runs, leaves no caches there, and loses no output if killed. */
        strings_set_variable(&step->spec.environment, "PYTHONPATH", directory);
        strings_set_variable(&step->spec.environment, "PYTHONDONTWRITEBYTECODE", "1");
        strings_set_variable(&step->spec.environment, "PYTHONUNBUFFERED", "1");
    }
    return step;
}

int blocks_compile(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    if (code_blocks(spec->request->body, &plan->blocks, err) < 0)
        return -1;
    size_t first = plan->step_count;
    size_t index = 0;
    plan_make_room(plan, 2 * json_count(plan->blocks));
    JSON_FOR_EACH(block, plan->blocks) {
        if (code_language(block) != LANGUAGE_OTHER)
            blocks_add_script(spec, plan, code_language(block), index,
                              json_get_string(block, "code"));
        json_free(json_remove(block, "code"));
        index++;
    }

    size_t count = plan->step_count - first;
    index = 0;
    for (const struct json *block = json_first(plan->blocks); block;
         block = json_next(block), index++) {
        if (code_language(block) == LANGUAGE_OTHER)
            continue;
        struct step *step =
            blocks_add_command(spec, plan, code_language(block), index, WORKSPACE_PATH);
        plan->shared_timeout_ms = step->spec.timeout_ms;
        step_shorten(step, json_double(json_get(block, "timeout_seconds"), 0));
        step->output_limit = STREAM_BYTES_MAX / count;
        step->runs_anyway = !json_is_true(json_get(spec->request->body, "stop_on_failure"));
        if (json_first(spec->request->input) && plan->step_count == first + count + 1)
            json_write(&step->input, spec->request->input, JSON_SPACED);
    }
    plan->main_step = first + count;
    plan->more_main_steps = count - 1;
    return 0;
}

/* Moves a block's stream to the end of `all`, and leaves its start. */
static void pass_stream_on(struct json *block, const char *key, struct capture *all)
{
    AUTO_FREE char *flag = string_format("%s_truncated", key);
    size_t start = all->bytes.size;
    json_add_bytes_to(&all->bytes, json_get_string(block, key));
    all->truncated |= json_is_true(json_get(block, flag));
    struct slice own = slice_from(buffer_slice(&all->bytes), start);
    struct slice shown = result_stream_prefix(own, SHOWN_BYTES_MAX);
    if (shown.size < own.size) {
        json_put(block, key, json_new_bytes(shown));
        json_put_boolean(block, flag, true);
    }
}

static struct json *describe_skipped(size_t index, const struct json *block)
{
    struct json *row = json_new_object();
    json_put_integer(row, "index", (int64_t)index);
    json_add(row, "language", json_copy(json_get(block, "language")));
    json_put_string(row, "status", "skipped");
    json_put_string(row, "reason", NULL);
    json_put_string(row, "message", "the run had ended before its turn");
    if (code_language(block) == LANGUAGE_OTHER) {
        bool is_unclosed = json_get(block, "is_unclosed") != NULL;
        json_put_string(row, "reason", is_unclosed ? "unclosed_block" : "unsupported_language");
        json_put_string(row, "message",
                        is_unclosed ? "the text ends before the block does"
                                    : "only python and bash run");
    }
    json_add(row, "exit_code", NULL);
    json_add(row, "signal", NULL);
    verdict_write_stream(row, "stdout", &(struct capture){ 0 }, &(struct secrets){ 0 });
    verdict_write_stream(row, "stderr", &(struct capture){ 0 }, &(struct secrets){ 0 });
    json_put_integer(row, "wall_ms", 0);
    return row;
}

/* The first failure is the run's. */
static void blame(struct json *result, const struct json *row, size_t index, struct error *err)
{
    if (json_get_string(result, "reason"))
        return;
    error_prefix(err, err->code, "block %zu", index);
    result_set_verdict(result, err);
    json_put(result, "exit_code", json_copy(json_get(row, "exit_code")));
    json_put(result, "signal", json_copy(json_get(row, "signal")));
}

static int write_block(const struct plan *plan, const struct outcome *outcome, size_t step,
                       const struct secrets *secrets, struct json *row, struct error *err)
{
    bool has_ended = step < outcome->step_count;
    if (has_ended ? outcome->steps[step].was_skipped
                  : step > outcome->step_count || outcome->end.error.code == ERR_NONE)
        return outcome->is_late
                   ? error_set(err, ERR_TIMEOUT, "the run's time was over before it")
                   : error_set(err, ERR_KILLED_BY_SIGNAL, "the run was ended before it");
    int status = verdict_of_command(plan, outcome, step, false, err);
    if (status < 0 && error_means_nothing_ran(err->code))
        err->code = ERR_SYSTEM;
    result_set_verdict(row, status < 0 ? err : &(struct error){ 0 });
    verdict_write_step(outcome, step, secrets, row);
    json_put_integer(row, "wall_ms", (outcome->steps[step].wall_us + 500) / 1000);
    return status;
}

void blocks_write(const struct plan *plan, const struct outcome *outcome,
                  const struct secrets *secrets, struct json *result)
{
    struct json *rows =
        json_add(json_put(result, "output", json_new_object()), "blocks", json_new_array());
    struct capture output = { 0 };
    struct capture errors = { 0 };
    size_t index = 0;
    size_t step = plan->main_step;
    json_put_integer(result, "exit_code", 0);
    JSON_FOR_EACH(block, plan->blocks) {
        struct json *row = json_append(rows, describe_skipped(index, block));
        struct error err;
        if (code_language(block) != LANGUAGE_OTHER &&
            write_block(plan, outcome, step++, secrets, row, &err) < 0)
            blame(result, row, index, &err);
        pass_stream_on(row, "stdout", &output);
        pass_stream_on(row, "stderr", &errors);
        index++;
    }
    verdict_write_stream(result, "stdout", &output, &(struct secrets){ 0 });
    verdict_write_stream(result, "stderr", &errors, &(struct secrets){ 0 });
    buffer_done(&output.bytes);
    buffer_done(&errors.bytes);
}
