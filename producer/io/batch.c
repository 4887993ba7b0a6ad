#include "producer/io/batch.h"

#include <stdlib.h>
#include <string.h>

#include "producer/io/line_file.h"

#include "shared/record/request.h"
#include "shared/record/topics.h"

#define BATCH_ID_DIGITS 20

static int add_labels(const struct strings *given, struct json *document, struct error *err)
{
    if (given->count > 0 && !json_is_set(json_get(document, "labels")))
        json_put(document, "labels", json_new_object());
    struct json *labels = json_get(document, "labels");
    for (size_t i = 0; i < given->count && json_type(labels) == JSON_OBJECT; i++) {
        const char *equals = strchr(given->items[i], '=');
        if (!equals || equals == given->items[i])
            return error_set(err, ERR_USAGE, "--label must be NAME=VALUE, not \"%s\"",
                             given->items[i]);
        AUTO_FREE char *name = memory_copy(given->items[i], (size_t)(equals - given->items[i]));
        json_put_string(labels, name, equals + 1);
    }
    return 0;
}

/* It is checked as the very bytes that a worker will get. */
static int add(struct batch *batch, const struct settings *settings, struct json *document,
               const char *fallback_id, struct error *err)
{
    if (json_type(document) == JSON_OBJECT) {
        if (!json_is_set(json_get(document, "run_id")))
            json_put_string(document, "run_id", fallback_id);
        if (add_labels(settings_list(settings, SETTING_LABEL), document, err) < 0)
            return -1;
    }
    AUTO_BUFFER struct buffer value = { 0 };
    DONE(request_done) struct request request = { 0 };
    json_write(&value, document, JSON_COMPACT);
    if (request_decode(buffer_slice(&value), &request, err) < 0)
        return -1;
    if ((batch->bytes += value.size) > BATCH_BYTES_MAX)
        return error_set(err, ERR_USAGE, "the requests pass the limit of %zu MiB; split the file",
                         BATCH_BYTES_MAX / MIB);

    if ((batch->count & (batch->count - 1)) == 0)
        batch->items = memory_resize(batch->items, 2 * batch->count + 1, sizeof *batch->items);
    batch->items[batch->count++] =
        (struct batch_item){ string_copy(request.run_id), buffer_take(&value) };
    return 0;
}

static int read_flags(const struct settings *settings, const char *unit, struct batch *batch,
                      struct error *err)
{
    AUTO_JSON struct json *document = json_new_object();
    json_put_string(document, "unit", unit);

    const char *text = settings_text(settings, SETTING_INPUT);
    struct json *input = NULL;
    if (text && json_parse(slice_of(text), &input, err) < 0)
        return error_wrap(err, ERR_USAGE, "--input must be JSON, such as '{\"name\": \"Ada\"}'");
    if (input)
        json_add(document, "input", input);
    if (settings_text(settings, SETTING_IDEMPOTENCY_KEY))
        json_put_string(document, "idempotency_key",
                        settings_text(settings, SETTING_IDEMPOTENCY_KEY));

    const char *run_id = settings_text(settings, SETTING_RUN_ID);
    if (add(batch, settings, document, run_id ? run_id : token_new().text, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    return 0;
}

static int read_file(const struct settings *settings, const char *path, struct batch *batch,
                     struct error *err)
{
    DONE(line_file_done) struct line_file file = { 0 };
    if (line_file_open(path, &file, err) < 0)
        return -1;

    struct token name = token_new();
    int status;
    for (struct slice line; (status = line_file_next(&file, &line, err)) > 0;) {
        AUTO_JSON struct json *document = NULL;
        AUTO_FREE char *run_id = string_format("%.*s-%zu", BATCH_ID_DIGITS, name.text, file.number);
        if (json_parse(line, &document, err) < 0)
            return error_wrap(err, ERR_USAGE,
                              "nothing was sent. %s, line %zu must be one whole request in JSON",
                              file.name, file.number);
        if (add(batch, settings, document, run_id, err) < 0)
            return error_wrap(err, ERR_USAGE, "nothing was sent. %s, line %zu", file.name,
                              file.number);
    }
    if (status == 0 && batch->count == 0)
        return error_set(err, ERR_USAGE, "%s holds no request; write one on each line", file.name);
    return status;
}

int batch_read(const struct settings *settings, const char *unit, struct batch *batch,
               struct error *err)
{
    const char *path = settings_text(settings, SETTING_REQUEST_FILE);
    if (!unit == !path)
        return error_set(err, ERR_USAGE, "give either a UNIT or --file FILE");
    if (unit)
        return read_flags(settings, unit, batch, err);

    static const enum setting_id single[] = { SETTING_INPUT, SETTING_RUN_ID,
                                              SETTING_IDEMPOTENCY_KEY };
    for (size_t i = 0; i < ARRAY_LENGTH(single); i++)
        if (settings->given[single[i]])
            return error_set(err, ERR_USAGE,
                             "--%s is for a single request; put it on each line of %s",
                             setting_table[single[i]].name, path);
    return read_file(settings, path, batch, err);
}

void batch_done(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        free(batch->items[i].run_id);
        buffer_done(&batch->items[i].value);
    }
    free(batch->items);
    *batch = (struct batch){ 0 };
}
