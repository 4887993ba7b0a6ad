#include "worker/plan/batch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/result.h"
#include "shared/record/tick.h"
#include "worker/plan/input.h"
#include "worker/plan/native.h"
#include "worker/plan/resident.h"

#define BATCH_VARIABLE "RUNFLEET_BATCH"
#define LEVELS_AROUND_OUTPUT 2 /* {"outputs": [ */
#define RUN_USUAL_BYTES 192
#define COMPLAINT_SHOWN_BYTES 400

/* The input. */

static void add_member(struct buffer *text, const char *key, const char *value)
{
    AUTO_JSON struct json *string = json_new_string(value);
    buffer_add_text(text, key);
    json_write(text, string, JSON_COMPACT);
}

int batch_entry_write(const struct plan_spec *spec, struct batch_entry *entry, struct error *err)
{
    const struct context *context = &spec->request->context;
    batch_entry_done(entry);
    if (input_check_type(spec->request->input, err) < 0)
        return -1;
    json_write(&entry->input, spec->request->input, JSON_SPACED);

    buffer_reserve(&entry->run, RUN_USUAL_BYTES);
    add_member(&entry->run, "{\"run_id\": ", spec->run_id);
    add_member(&entry->run, ", \"operation_key\": ", spec->operation_key);
    if (*context->traceparent)
        add_member(&entry->run, ", \"traceparent\": ", context->traceparent);
    if (context->tracestate)
        add_member(&entry->run, ", \"tracestate\": ", context->tracestate);
    if (spec->tick)
        add_member(&entry->run, ", \"tick\": ", tick_format(spec->tick).text);
    return 0;
}

size_t batch_entry_bytes(const struct batch_entry *entry)
{
    return entry->input.size + entry->run.size;
}

int batch_compile(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    struct step *step = &plan->steps[plan->main_step];
    if (!plan_is_resident(plan) && step->output_limit < BATCH_OUTPUT_BYTES_MAX)
        step->output_limit = BATCH_OUTPUT_BYTES_MAX;
    strings_set_variable(&step->spec.environment, BATCH_VARIABLE, "1");
    plan->batch.size = 1;
    return batch_entry_write(spec, &plan->batch.own_entry, err);
}

static void write_input(struct buffer *text, const struct batch_entry *const *entries, size_t count)
{
    buffer_add_text(text, "{\"inputs\": [");
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(text, i > 0 ? ", " : "");
        buffer_add_slice(text, buffer_slice(&entries[i]->input));
    }
    buffer_add_text(text, "], \"runs\": [");
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(text, i > 0 ? ", " : "");
        buffer_add_slice(text, buffer_slice(&entries[i]->run));
        buffer_printf(text, ", \"attempt\": %" PRId64 "}", entries[i]->attempt);
    }
    buffer_add_text(text, "]}");
}

void batch_fill(struct plan *plan, struct token id, const struct batch_entry *const *entries,
                size_t count)
{
    plan->batch.id = id;
    plan->batch.size = count;
    AUTO_BUFFER struct buffer input = { 0 };
    write_input(&input, entries, count);
    if (plan_is_resident(plan)) {
        resident_set_input(plan, buffer_slice(&input));
        return;
    }
    buffer_done(&plan->steps[plan->main_step].input);
    plan->steps[plan->main_step].input = buffer_take(&input);
}

/* The answer. */

int batch_answer_depth(const struct plan *plan)
{
    return JSON_DEPTH_MAX + (plan->batch.size > 0 ? LEVELS_AROUND_OUTPUT : 0);
}

/* What the unit says of one request. Both are borrowed. */
struct part {
    const struct json *output, *error;
};

static int read_error_list(const struct json *errors, struct part *parts, size_t count,
                           struct error *err)
{
    if (json_count(errors) != count && json_first(errors))
        return error_set(err, ERR_OUTPUT_INVALID,
                         "the list \"errors\" has %zu items for %zu inputs; give null for each "
                         "input that has succeeded, or an object such as {\"3\": \"why\"}",
                         json_count(errors), count);
    JSON_FOR_EACH(error, errors)
        parts++->error = error;
    return 0;
}

static int read_errors(const struct json *errors, struct part *parts, size_t count,
                       struct error *err)
{
    if (json_type(errors) == JSON_ARRAY)
        return read_error_list(errors, parts, count, err);
    if (json_is_set(errors) && json_type(errors) != JSON_OBJECT)
        return error_set(err, ERR_OUTPUT_INVALID,
                         "\"errors\" must be an object such as {\"3\": \"why\"}, or a list, not %s",
                         json_type_name(json_type(errors)));
    JSON_FOR_EACH(error, errors) {
        int64_t index;
        if (!text_to_integer(json_key(error), &index) || index < 0 || (size_t)index >= count) {
            struct slice shown = utf8_prefix(slice_of(json_key(error)), 60);
            return error_set(err, ERR_OUTPUT_INVALID,
                             "\"errors\" has the key \"%.*s\"; use the index of an input, from 0 "
                             "to %zu",
                             (int)shown.size, shown.data, count - 1);
        }
        parts[index].error = error;
    }
    return 0;
}

static int read_parts(const struct json *answer, struct part *parts, size_t count,
                      struct error *err)
{
    const struct json *outputs = json_get(answer, "outputs");
    if (json_type(outputs) != JSON_ARRAY)
        return error_set(err, ERR_OUTPUT_INVALID,
                         "a unit with `batch` must answer {\"outputs\": [...]}, with one output "
                         "for each of its \"inputs\"");
    if (json_count(outputs) != count)
        return error_set(err, ERR_OUTPUT_INVALID,
                         "the unit gave %zu outputs for %zu inputs; give one for each, in the same "
                         "order, with null for an input that is in \"errors\"",
                         json_count(outputs), count);
    struct part *part = parts;
    JSON_FOR_EACH(output, outputs)
        part++->output = output;
    return read_errors(json_get(answer, "errors"), parts, count, err);
}

/* Many languages write a string that is not set as "". */
static bool has_error(struct part part)
{
    return json_is_set(part.error) &&
           !(text_equal(json_string(part.error), "") && json_is_set(part.output));
}

static int report_error(const struct json *error, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (json_string(error))
        json_add_bytes_to(&text, json_string(error));
    else
        json_write(&text, error, JSON_COMPACT);
    struct slice shown = utf8_prefix(slice_of(buffer_text(&text)), COMPLAINT_SHOWN_BYTES);
    return error_set(err, ERR_NONZERO_EXIT, "the unit reports an error%s%.*s",
                     shown.size > 0 ? ": " : "", (int)shown.size, shown.data);
}

static int check_part(struct part part, const struct unit *unit, struct error *err)
{
    if (has_error(part))
        return report_error(part.error, err);
    if (unit->manifest->mode == MODE_NATIVE && native_check_batch_output(part.output, err) < 0)
        return -1;
    if (json_type(part.output) != JSON_OBJECT)
        return error_set(err, ERR_OUTPUT_INVALID, "the output must be a JSON object, not %s",
                         json_type_name(json_type(part.output)));
    return contracts_check(&unit->contracts, SIDE_OUTPUT, part.output, err);
}

static void write_part(struct part part, const struct unit *unit, struct json *result)
{
    struct error err;
    if (check_part(part, unit, &err) == 0) {
        json_put(result, "output", json_copy(part.output));
        return;
    }
    result_set_verdict(result, &err);
    if (err.code == ERR_NONZERO_EXIT)
        json_put_integer(result, "exit_code", 1);
}

static void write_place(const struct plan *plan, size_t index, struct json *result)
{
    struct json *batch = json_add(result, "batch", json_new_object());
    json_add(batch, "id", json_new_string(plan->batch.id.text));
    json_add(batch, "size", json_new_integer((int64_t)plan->batch.size));
    json_add(batch, "index", json_new_integer((int64_t)index));
}

/* Takes the answer out of a verdict, and finds its parts. Gives NULL if the batch has failed as a
 * whole, which the verdict then says. */
static struct json *take_answer(struct json *whole, struct part *parts, size_t count)
{
    if (json_is_set(json_get(whole, "reason")))
        return NULL;
    AUTO_JSON struct json *answer = json_copy(json_get(whole, "output"));
    json_put(whole, "output", NULL);
    struct error err;
    if (read_parts(answer, parts, count, &err) == 0)
        return TAKE(answer);
    result_set_verdict(whole, &err);
    return NULL;
}

void batch_unwrap(const struct plan *plan, const struct unit *unit, struct json *result)
{
    struct part part = { 0 };
    AUTO_JSON struct json *answer = take_answer(result, &part, 1);
    if (answer)
        write_part(part, unit, result);
    write_place(plan, 0, result);
}

/* Keeps only the last `room` bytes of a stream. */
static void cut_stream(struct json *result, const char *key, const char *flag, size_t room)
{
    struct slice text = slice_of(json_get_string(result, key));
    struct slice end = result_stream_suffix(text, room);
    if (end.size == text.size)
        return;
    json_put(result, key, json_new_string(end.data));
    json_put_boolean(result, flag, true);
}

/* The shares of all requests add up to the batch's figure. */
static void take_share(struct json *result, const char *key, size_t index, size_t count)
{
    struct json *usage = json_get(result, "usage");
    if (!json_get(usage, key))
        return;
    size_t all = (size_t)json_integer(json_get(usage, key), 0);
    json_put_integer(usage, key, (int64_t)(all / count + (index < all % count)));
}

/* Each of the requests might have kept within the limit on its own. */
static void blame_size(struct json *whole, size_t count)
{
    static const enum error_code limits[] = { ERR_OUTPUT_TOO_LARGE, ERR_TIMEOUT,
                                              ERR_OUT_OF_MEMORY };
    for (size_t i = 0; i < ARRAY_LENGTH(limits); i++) {
        if (!text_equal(json_get_string(whole, "reason"), error_name(limits[i])))
            continue;
        struct error err;
        error_record(&err, limits[i], 0,
                     "%s. That limit was for a whole batch of %zu requests, so a lower `max` in "
                     "the unit's `batch` may help",
                     json_get_string(whole, "message"), count);
        json_put_string(whole, "message", err.message);
    }
}

bool batch_split(const struct plan *plan, const struct unit *unit, struct json *whole,
                 struct json **results)
{
    size_t count = plan->batch.size;
    AUTO_FREE struct part *parts = memory_zeroed(count, sizeof *parts);
    AUTO_JSON struct json *answer = take_answer(whole, parts, count);
    if (answer && !plan_is_resident(plan) && unit->manifest->output_mode == OUTPUT_JSON_STDOUT) {
        json_put_string(whole, "stdout", ""); /* It is nothing but the outputs of all. */
        json_put_boolean(whole, "stdout_truncated", false);
    }
    blame_size(whole, count);
    results[0] = json_copy(whole);
    cut_stream(whole, "stdout", "stdout_truncated", 0);
    cut_stream(whole, "stderr", "stderr_truncated", answer ? 0 : BATCH_STDERR_BYTES_MAX);

    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            results[i] = json_copy(whole);
        if (answer)
            write_part(parts[i], unit, results[i]);
        take_share(results[i], "wall_ms", i, count);
        take_share(results[i], "cpu_ms", i, count);
        write_place(plan, i, results[i]);
    }
    return answer != NULL;
}
