#include "producer/request/batch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producer/client/runs/bound.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/record/large.h"
#include "shared/record/request.h"
#include "shared/record/sequence.h"
#include "shared/record/topics.h"

/* Moving less out of a request would hardly shorten it. */
#define MOVED_BYTES_LEAST 128

static int move_input(struct blob_client *blobs, struct json *request, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (json_type(json_get(request, "input")) == JSON_OBJECT && !json_get(request, "input_blob"))
        json_write(&text, json_get(request, "input"), JSON_COMPACT);
    if (text.size < MOVED_BYTES_LEAST)
        return 0;
    if (text.size > LARGE_VALUE_BYTES_MAX)
        return error_set(err, ERR_USAGE, "the limit of an input is %zu MB; pass it as a file",
                         LARGE_VALUE_BYTES_MAX / MIB);
    struct digest digest;
    if (blob_client_put_bytes(blobs, buffer_slice(&text), &digest, err) < 0)
        return -1;
    json_free(json_remove(request, "input"));
    json_put_string(request, "input_blob", digest.text);
    return 0;
}

static int move_file(struct blob_client *blobs, struct json *file, struct error *err)
{
    const char *text = json_get_string(file, "text");
    const char *base64 = json_get_string(file, "base64");
    if (!text == !base64 || json_get(file, "blob") ||
        strlen(text ? text : base64) < MOVED_BYTES_LEAST)
        return 0;
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct digest digest;
    if (text)
        json_add_bytes_to(&bytes, text);
    else if (!base64_decode(&bytes, base64))
        return error_set(err, ERR_USAGE, "a `base64` is not base64; for text as it is, use `text`");
    if (blob_client_put_bytes(blobs, buffer_slice(&bytes), &digest, err) < 0)
        return -1;
    json_free(json_remove(file, text ? "text" : "base64"));
    json_put_string(file, "blob", digest.text);
    return 0;
}

static struct json *request_in(struct json *document)
{
    return context_is_envelope(document) ? json_get(document, "data") : document;
}

/* What fits is never moved: a receipt tells an input from a blob of it. */
static int encode(struct blob_client *blobs, struct json *document, struct buffer *value,
                  struct error *err)
{
    struct json *request = request_in(document);
    json_write(value, document, JSON_COMPACT);
    size_t size = value->size;
    if (size <= RECORD_BYTES_MAX)
        return 0;
    buffer_done(value);
    int status = move_input(blobs, request, err);
    JSON_FOR_EACH(file, json_get(request, "files"))
        status = status < 0 ? -1 : move_file(blobs, file, err);
    if (status < 0)
        return error_wrap(err, err->code, "the request has %zu bytes, and a record's limit is %zu",
                          size, RECORD_BYTES_MAX);
    json_write(value, document, JSON_COMPACT);
    return 0;
}

/* Takes what `item` owns, even if it fails. */
static int append(struct batch *batch, struct batch_item item, struct error *err)
{
    if ((batch->count & (batch->count - 1)) == 0)
        batch->items = memory_resize(batch->items, 2 * batch->count + 1, sizeof *batch->items);
    batch->items[batch->count++] = item;
    if ((batch->bytes += item.value.size) > BATCH_BYTES_MAX)
        return error_set(err, ERR_USAGE, "the requests pass the limit of %zu MiB; split the file",
                         BATCH_BYTES_MAX / MIB);
    return 0;
}

static int add_input(struct batch *batch, const struct json *request, struct error *err)
{
    AUTO_BUFFER struct buffer value = { 0 };
    if (bound_encode(batch->binding, request, &value, err) < 0)
        return -1;
    const struct batch_item item = {
        .run_id = string_copy(json_get_string(request, "run_id")),
        .is_dry = json_is_true(json_get(request, "dry_run")),
        .value = buffer_take(&value),
    };
    return append(batch, item, err);
}

/* It is checked as the very bytes that a worker will get. */
int batch_add(struct batch *batch, struct blob_client *blobs, struct json *document,
              struct error *err)
{
    if (batch->binding)
        return add_input(batch, document, err);
    struct json *inner = request_in(document);
    if (batch->fetches && batch->insists && json_type(inner) == JSON_OBJECT &&
        !json_is_set(json_get(inner, "large_output")))
        json_put_boolean(inner, "large_output", true);
    AUTO_BUFFER struct buffer value = { 0 };
    DONE(request_done) struct request request = { 0 };
    if (encode(blobs, document, &value, err) < 0)
        return -1;
    if (request_decode(buffer_slice(&value), &request, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    const struct batch_item item = {
        .run_id = string_copy(request.run_id),
        .workspace = TAKE(request.workspace),
        .wants_files_inline = json_is_true(json_at(request.document, "/collect/inline")),
        .is_dry = request.is_dry,
        .is_live = request.live.is_wanted,
        .value = buffer_take(&value),
    };
    return append(batch, item, err);
}

static int open_envelope(struct json *envelope, struct error *err)
{
    struct json *data = NULL;
    if (context_unwrap(envelope, &data, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    json_free(json_remove(envelope, "data_base64"));
    json_put(envelope, "data", data);
    return 0;
}

/* Its verdict must not pass for that of the real run. */
static void make_dry(struct json *request)
{
    AUTO_FREE char *id = string_format("dry-run-%s", token_new().text);
    json_put_string(request, "run_id", id);
    json_put_boolean(request, "dry_run", true);
}

static int add_drafted(struct batch *batch, struct draft *draft, struct json *document,
                       const char *fallback_id, struct error *err)
{
    if (context_is_envelope(document) && open_envelope(document, err) < 0)
        return -1;
    struct json *request = request_in(document);
    if (json_type(request) == JSON_OBJECT) {
        if (!json_is_set(json_get(request, "run_id")))
            json_put_string(request, "run_id", fallback_id);
        if (draft_apply(draft, request, err) < 0)
            return -1;
        if (batch->is_dry)
            make_dry(request);
    }
    return batch_add(batch, draft->blobs, document, err);
}

static int read_flags(struct batch *batch, struct draft *draft, const char *unit, struct error *err)
{
    AUTO_JSON struct json *request = json_new_object();
    json_put_string(request, "unit", unit);
    if (draft_set_input(draft->blobs, request, err) < 0)
        return -1;
    return add_drafted(batch, draft, request, token_new().text, err);
}

/* Parses the item again at its own place, so that the message has the file's line and column. */
static int explain(const struct sequence_item *item, struct error *err)
{
    AUTO_BUFFER struct buffer placed = { 0 };
    AUTO_JSON struct json *none = NULL;
    for (size_t line = 1; line < item->line; line++)
        buffer_add_char(&placed, '\n');
    for (size_t column = 1; column < item->column; column++)
        buffer_add_char(&placed, ' ');
    buffer_add_slice(&placed, item->evidence);
    large_value_parse(buffer_slice(&placed), &none, err);
    return error_wrap(err, ERR_USAGE, "line %zu starts no valid JSON", item->line);
}

/* The requests of a file as compact JSON, which does not depend on how the file was saved. They lie
 * in one buffer, so that a file of tiny requests takes little more memory than its own size. */
struct texts {
    struct buffer bytes; /* For each request: a LF for each line further down, its JSON, a NUL. */
    size_t last_line;
};

static void texts_done(struct texts *texts)
{
    buffer_done(&texts->bytes);
}

/* Takes the first request off the front of `rest`, and moves `line` on to that request's. */
static struct slice take_text(struct slice *rest, size_t *line)
{
    size_t line_ends = strspn(rest->data, "\n");
    struct slice text = slice_of(rest->data + line_ends);
    *line += line_ends;
    *rest = slice_from(*rest, line_ends + text.size + 1);
    return text;
}

static int keep_item(struct texts *texts, const struct sequence_item *item, struct error *err)
{
    if (item->text.size > BATCH_REQUEST_BYTES_MAX)
        return error_set(err, ERR_USAGE,
                         "line %zu starts a request that passes the limit of %zu MiB; send large "
                         "data as files, with --put",
                         item->line, BATCH_REQUEST_BYTES_MAX / MIB);
    AUTO_JSON struct json *document = NULL;
    if (large_value_parse(item->text, &document, err) < 0)
        return explain(item, err);
    if (json_type(document) != JSON_OBJECT)
        return error_set(err, ERR_USAGE, "line %zu: a request must be an object, not %s",
                         item->line, json_type_name(json_type(document)));
    for (; texts->last_line < item->line; texts->last_line++)
        buffer_add_char(&texts->bytes, '\n');
    json_write(&texts->bytes, document, JSON_COMPACT);
    buffer_add_char(&texts->bytes, '\0');
    return 0;
}

/* Stops at the first fault, however much follows it. */
static int read_texts(int fd, struct texts *texts, struct error *err)
{
    DONE(sequence_done) struct sequence sequence = { .limit = BATCH_REQUEST_BYTES_MAX };
    AUTO_BUFFER struct buffer part = { 0 };
    struct stat file = { 0 };
    fstat(fd, &file);
    for (size_t total = 0; !sequence.at_end; total += part.size) {
        if (total > BATCH_BYTES_MAX || file.st_size > (off_t)BATCH_BYTES_MAX)
            return error_set(err, ERR_USAGE, "it is longer than the limit of %zu MiB; split it",
                             BATCH_BYTES_MAX / MIB);
        buffer_truncate(&part, 0);
        if (fd_read_some(fd, MIB, &part) < 0)
            return error_errno(err, ERR_USAGE, "read it");
        if (sequence_feed(&sequence, buffer_slice(&part), err) < 0)
            return -1;
        int status;
        for (struct sequence_item item; (status = sequence_next(&sequence, &item, err)) != 0;)
            if (status < 0 || keep_item(texts, &item, err) < 0)
                return -1;
    }
    return 0;
}

/* Tells a batch that was interrupted from others, by its requests alone. */
static struct digest digest_of_texts(const struct texts *texts)
{
    struct digest digest = { 0 };
    size_t line = 0;
    for (struct slice rest = buffer_slice(&texts->bytes); rest.size > 0;) {
        AUTO_BUFFER struct buffer link = { 0 };
        buffer_add_text(&link, digest.text);
        buffer_add_slice(&link, take_text(&rest, &line));
        digest = digest_of(buffer_slice(&link));
    }
    return digest;
}

static int read_file(struct batch *batch, struct draft *draft, const char *path, struct error *err)
{
    bool is_stdin = text_equal(path, "-");
    const char *name = is_stdin ? "standard input" : path;
    AUTO_CLOSE int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_USAGE, "read %s", name);
    DONE(texts_done) struct texts texts = { 0 };
    if (read_texts(fd, &texts, err) < 0)
        return error_wrap(err, ERR_USAGE, "nothing was sent. %s", name);
    if (texts.bytes.size == 0)
        return error_set(err, ERR_USAGE, "%s holds no request; write one on each line", name);
    const struct digest requests = digest_of_texts(&texts);
    if (bookmark_open(draft->blobs->settings, &requests, &batch->bookmark, err) < 0)
        return -1;

    size_t line = 0;
    for (struct slice rest = buffer_slice(&texts.bytes); rest.size > 0;) {
        AUTO_JSON struct json *document = NULL;
        AUTO_FREE char *run_id = string_format("%s-%zu", batch->bookmark.batch, batch->count + 1);
        if (json_parse(take_text(&rest, &line), &document, err) < 0 ||
            add_drafted(batch, draft, document, run_id, err) < 0)
            return error_wrap(err, err->code, "nothing was sent. %s, line %zu", name, line);
        batch->items[batch->count - 1].line = line;
    }
    return 0;
}

int batch_read(struct batch *batch, struct draft *draft, const char *unit, struct error *err)
{
    const struct settings *settings = draft->blobs->settings;
    const char *path = settings_text(settings, SETTING_REQUEST_FILE);
    if (batch->binding && bound_check_flags(batch->binding, settings, err) < 0)
        return -1;
    if (batch->binding && !unit && !path && settings->given[SETTING_INPUT])
        unit = batch->binding->bound_unit;
    if (!unit == !path)
        return error_set(err, ERR_USAGE, "give either a UNIT or --file FILE");
    if (unit && settings->given[SETTING_BATCH])
        return error_set(err, ERR_USAGE, "--batch is for a --file; name one request with --run-id");
    if (unit)
        return read_flags(batch, draft, unit, err);

    static const enum setting_id single[] = { SETTING_INPUT, SETTING_RUN_ID,
                                              SETTING_IDEMPOTENCY_KEY };
    for (size_t i = 0; i < ARRAY_LENGTH(single); i++)
        if (settings->given[single[i]])
            return error_set(err, ERR_USAGE,
                             "--%s is for a single request; put it on each line of %s",
                             setting_table[single[i]].name, path);
    return read_file(batch, draft, path, err);
}

void batch_done(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        free(batch->items[i].run_id);
        free(batch->items[i].workspace);
        buffer_done(&batch->items[i].value);
    }
    free(batch->items);
    bookmark_done(&batch->bookmark);
    *batch = (struct batch){ 0 };
}
