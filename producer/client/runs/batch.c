#include "producer/client/runs/batch.h"

#include <stdlib.h>
#include <string.h>

#include "producer/client/runs/bound.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/policy/binding.h"
#include "shared/record/context.h"
#include "shared/record/delayed.h"
#include "shared/record/large.h"
#include "shared/record/request.h"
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
    if (text && json_text_has_surrogate(text))
        return error_set(err, ERR_USAGE,
                         "a `text` holds half of a surrogate pair; cut text between characters");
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
    struct bound_input input;
    if (bound_encode(batch->binding, request, batch->record_key, &input, err) < 0)
        return -1;
    bool is_dry = json_is_true(json_get(request, "dry_run"));
    int64_t delay_ms = is_dry ? 0 : input.delay_ms;
    const struct batch_item item = {
        .run_id = string_copy(json_get_string(request, "run_id")),
        .is_dry = is_dry,
        .not_before_ms = delay_ms > 0 ? clock_unix_ms() + delay_ms : 0,
        .value = input.value,
    };
    return append(batch, item, err);
}

/* A dry run gets an id of its own, so that its verdict cannot pass for the real run's. */
static void make_dry(struct json *request)
{
    AUTO_FREE char *id = string_format("dry-run-%s", token_new().text);
    json_put_string(request, "run_id", id);
    json_put_boolean(request, "dry_run", true);
}

/* A request is checked as the very bytes that a worker will get. */
int batch_add(struct batch *batch, struct blob_client *blobs, struct json *document,
              struct error *err)
{
    struct json *inner = request_in(document);
    if (batch->is_dry && json_type(inner) == JSON_OBJECT)
        make_dry(inner);
    if (batch->binding)
        return add_input(batch, document, err);
    if (batch->fetches && batch->insists && json_type(inner) == JSON_OBJECT &&
        !json_is_set(json_get(inner, "large_output")))
        json_put_boolean(inner, "large_output", true);
    AUTO_BUFFER struct buffer value = { 0 };
    DONE(request_done) struct request request = { 0 };
    if (encode(blobs, document, &value, err) < 0)
        return -1;
    if (request_decode(buffer_slice(&value), &request, err) < 0 ||
        delay_check_distance(request.not_before_ms, clock_unix_ms(), err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    const struct batch_item item = {
        .run_id = string_copy(request.run_id),
        .workspace = TAKE(request.workspace),
        .wants_files_inline = json_is_true(json_at(request.document, "/collect/inline")),
        .is_dry = request.is_dry,
        .is_live = request.live.is_wanted,
        .not_before_ms = request.is_dry ? 0 : request.not_before_ms,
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

int batch_open_document(struct json *document, const char *fallback_id, struct json **ret_request,
                        struct error *err)
{
    if (context_is_envelope(document) && open_envelope(document, err) < 0)
        return -1;
    struct json *request = request_in(document);
    *ret_request = json_type(request) == JSON_OBJECT ? request : NULL;
    if (*ret_request && !json_is_set(json_get(request, "run_id")))
        json_put_string(request, "run_id", fallback_id);
    return 0;
}

int request_check_text(const char *text, struct error *err)
{
    if (utf8_is_valid(slice_of(text)))
        return 0;
    return error_set(err, ERR_USAGE, "\"%.200s\" " REQUEST_NOT_TEXT, text);
}

void batch_done(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        free(batch->items[i].run_id);
        free(batch->items[i].workspace);
        buffer_done(&batch->items[i].value);
    }
    free(batch->items);
    *batch = (struct batch){ 0 };
}
