#include "shared/record/result.h"

#include <string.h>

#include "shared/record/topics.h"

const char *const result_status_names[] = {
    "succeeded", "failed", "timed_out", "rejected", "cancelled", "ambiguous", NULL,
};

struct json *result_new(void)
{
    struct json *result = json_new_object();
    json_add(result, "schema", json_new_string(RESULT_SCHEMA));
    static const char *const verdict[] = {
        "run_id", "tenant", "status", "reason", "message", "output", "exit_code", "signal",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(verdict); i++)
        json_add(result, verdict[i], NULL);
    json_put_string(result, "status", "succeeded");
    json_add(result, "stdout", json_new_string(""));
    json_add(result, "stdout_truncated", json_new_boolean(false));
    json_add(result, "stderr", json_new_string(""));
    json_add(result, "stderr_truncated", json_new_boolean(false));
    json_add(result, "files", json_new_array());
    static const char *const circumstances[] = {
        "unit",   "usage",  "sandbox",   "receipt",     "attempt",    "worker",
        "source", "labels", "queued_ms", "received_at", "started_at", "finished_at",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(circumstances); i++)
        json_add(result, circumstances[i], NULL);
    return result;
}

static enum result_status status_of(enum error_code code)
{
    if (code == ERR_NONE)
        return RESULT_SUCCEEDED;
    if (code == ERR_TIMEOUT)
        return RESULT_TIMED_OUT;
    if (code == ERR_CANCELLED)
        return RESULT_CANCELLED;
    if (code == ERR_WORKER_LOST)
        return RESULT_AMBIGUOUS;
    return error_means_nothing_ran(code) ? RESULT_REJECTED : RESULT_FAILED;
}

void result_set_verdict(struct json *result, const struct error *verdict)
{
    bool succeeded = verdict->code == ERR_NONE;
    json_put_string(result, "status", result_status_names[status_of(verdict->code)]);
    json_put_string(result, "reason", succeeded ? NULL : error_name(verdict->code));
    json_put_string(result, "message", succeeded ? NULL : verdict->message);
}

bool result_supersedes(struct standing one, struct standing other)
{
    if (one.is_ambiguous == other.is_ambiguous)
        return one.time_ms >= other.time_ms;
    return one.is_ambiguous ? one.attempt > other.attempt : one.attempt >= other.attempt;
}

static size_t printed_size(const struct json *value)
{
    AUTO_BUFFER struct buffer text = { 0 };
    json_write(&text, value, JSON_COMPACT);
    return text.size;
}

/* The most that a byte of a string in a tree takes in print. NUL is two bytes there. */
static size_t escaped_size(unsigned char byte)
{
    if (byte == 0xC0)
        return 5;
    if (byte && strchr("\"\\\b\f\n\r\t", byte))
        return 2;
    return byte < 0x20 ? 6 : 1;
}

struct slice result_stream_prefix(struct slice text, size_t room)
{
    size_t size = 0;
    for (size_t used = 0;
         size < text.size && (used += escaped_size((unsigned char)text.data[size])) <= room;)
        size++;
    while (size > 0 && size < text.size && (text.data[size] & 0xC0) == 0x80)
        size--;
    return (struct slice){ text.data, size };
}

struct slice result_stream_suffix(struct slice text, size_t room)
{
    size_t start = text.size;
    for (size_t used = 0;
         start > 0 && (used += escaped_size((unsigned char)text.data[start - 1])) <= room;)
        start--;
    while (start > 0 && start < text.size && (text.data[start] & 0xC0) == 0x80)
        start++;
    return slice_from(text, start);
}

/* Puts back as much of a stream as takes `room` bytes in print. */
static void restore_stream(struct json *result, const char *key, const char *text, size_t room)
{
    size_t size = result_stream_prefix(slice_of(text), room).size;
    AUTO_FREE char *kept = memory_copy(text, size);
    AUTO_FREE char *flag = string_format("%s_truncated", key);
    json_put_string(result, key, kept);
    if (text[size])
        json_put_boolean(result, flag, true);
}

static void drop_output(struct json *result, size_t limit)
{
    struct error verdict;
    error_record(&verdict, ERR_OUTPUT_TOO_LARGE, 0,
                 "the output takes %zu bytes as JSON, but the result must fit in %zu; "
                 "make the unit return less",
                 printed_size(json_get(result, "output")), limit);
    json_put(result, "output", NULL);
    if (!json_get_string(result, "reason"))
        result_set_verdict(result, &verdict);
}

static void drop_files(struct json *result, size_t limit)
{
    struct error verdict;
    error_record(&verdict, ERR_COLLECT_FAILED, 0,
                 "the files take %zu bytes as JSON, but the result must fit in %zu; collect "
                 "fewer, or set `inline` to false",
                 printed_size(json_get(result, "files")), limit);
    json_put(result, "files", json_new_array());
    json_put_boolean(result, "files_limit_hit", true);
    if (!json_get_string(result, "reason"))
        result_set_verdict(result, &verdict);
}

/* What only repeats the request is the last to go, on a topic that takes very little. */
static void drop_echoes(struct json *result)
{
    json_put(result, "labels", json_new_object());
    json_free(json_remove(result, "cloudevent"));
    if (json_is_set(json_get(result, "sandbox")))
        json_put(json_get(result, "sandbox"), "command", json_new_array());
    if (json_is_set(json_get(result, "source")))
        json_put(json_get(result, "source"), "key", NULL);
}

static void shrink(struct json *result, size_t limit)
{
    AUTO_JSON struct json *out = json_copy(json_get(result, "stdout"));
    AUTO_JSON struct json *errors = json_copy(json_get(result, "stderr"));
    json_put_string(result, "stdout", "");
    json_put_string(result, "stderr", "");
    if (printed_size(result) - printed_size(json_get(result, "output")) -
            printed_size(json_get(result, "files")) >
        limit)
        drop_echoes(result);
    if (printed_size(result) > limit && json_first(json_get(result, "files")))
        drop_files(result, limit);
    if (printed_size(result) > limit && json_is_set(json_get(result, "output")))
        drop_output(result, limit);
    if (printed_size(result) > limit)
        drop_echoes(result);

    size_t used = printed_size(result);
    size_t room = used < limit ? limit - used : 0;
    size_t out_size = printed_size(out);
    size_t for_errors = out_size < room / 2 ? room - out_size : room / 2;
    restore_stream(result, "stderr", json_string(errors), for_errors);
    room -= printed_size(json_get(result, "stderr")) - strlen("\"\"");
    restore_stream(result, "stdout", json_string(out), room);
}

struct buffer result_fit(struct json *result, size_t limit)
{
    struct buffer text = { 0 };
    buffer_reserve(&text, RECORD_USUAL_BYTES);
    json_write(&text, result, JSON_COMPACT);
    if (text.size > limit) {
        shrink(result, limit);
        buffer_done(&text);
        json_write(&text, result, JSON_COMPACT);
    }
    return text;
}
