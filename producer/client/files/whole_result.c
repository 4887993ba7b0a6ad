/* The result is encoded with a random mark in the place of each blob, and the blobs are then
 * written where the marks are. */
#include "producer/client/files/whole_result.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/record/large.h"

enum form {
    FORM_JSON,
    FORM_STRING,
    FORM_BASE64,
};

struct insert {
    struct blob_store_item item;
    enum form form;
    struct token mark;
};

struct whole_result {
    struct json *result;
    struct insert *inserts;
    size_t count;
    text_handler *write;
    void *context;
    enum form form;     /* Of the blob that is being written. */
    struct buffer rest; /* What of that blob cannot be encoded before more comes. */
};

static void whole_result_done(struct whole_result *whole)
{
    json_free(whole->result);
    free(whole->inserts);
    buffer_done(&whole->rest);
}

bool whole_result_is_needed(const struct json *result, bool with_files)
{
    JSON_FOR_EACH(file, with_files ? json_get(result, "files") : NULL)
        if (json_get_string(file, "blob"))
            return true;
    return json_at(result, "/output_blob/blob") || json_at(result, "/stdout_blob/blob");
}

/* Replaces the member `reference` of `object`, if it has that, by a mark under `key`. */
static int mark(struct whole_result *whole, struct blob_client *blobs, struct json *object,
                const char *reference, const char *key, enum form form, struct error *err)
{
    if (!json_is_set(json_get(object, reference)))
        return 0;
    AUTO_JSON struct json *blob = json_remove(object, reference);
    struct insert insert = { .form = form, .mark = token_new() };
    const char *digest = form == FORM_BASE64 ? json_string(blob) : json_get_string(blob, "blob");
    if (blob_client_find(blobs, digest, &insert.item, err) < 0)
        return -1;
    json_put_string(object, key, insert.mark.text);
    if (form == FORM_STRING)
        json_put_boolean(object, "stdout_truncated",
                         insert.item.size >= (int64_t)LARGE_VALUE_BYTES_MAX);
    whole->inserts = memory_resize(whole->inserts, whole->count + 1, sizeof insert);
    whole->inserts[whole->count++] = insert;
    return 0;
}

/* Gives how many of the bytes it has encoded. */
static size_t encode(enum form form, struct slice bytes, bool is_last, struct buffer *out)
{
    switch (form) {
    case FORM_JSON: /* A line end in JSON is only ever white space. */
        buffer_add_slice(out, bytes);
        for (size_t i = 0; i < out->size; i++)
            if (out->data[i] == '\n' || out->data[i] == '\r')
                out->data[i] = ' ';
        break;
    case FORM_STRING: {
        bytes = is_last ? bytes : utf8_whole_characters(bytes);
        AUTO_JSON struct json *string = json_new_bytes(bytes);
        AUTO_FREE char *quoted = json_print(string, JSON_COMPACT);
        buffer_add(out, quoted + 1, strlen(quoted) - 2);
        break;
    }
    case FORM_BASE64:
        bytes.size -= is_last ? 0 : bytes.size % 3;
        base64_encode(out, bytes);
        break;
    }
    return bytes.size;
}

static int receive(size_t index, struct slice chunk, bool is_last, void *context, struct error *err)
{
    (void)index, (void)err;
    struct whole_result *whole = context;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_slice(&whole->rest, chunk);
    buffer_drop_front(&whole->rest,
                      encode(whole->form, buffer_slice(&whole->rest), is_last, &text));
    whole->write(buffer_slice(&text), whole->context);
    return 0;
}

static const struct insert *find_first(const struct whole_result *whole, const char *text,
                                       const char **ret_place)
{
    const struct insert *first = NULL;
    for (size_t i = 0; i < whole->count; i++) {
        const char *place = strstr(text, whole->inserts[i].mark.text);
        if (place && (!first || place < *ret_place)) {
            first = &whole->inserts[i];
            *ret_place = place;
        }
    }
    return first;
}

int whole_result_write(struct blob_client *blobs, const struct json *result, bool with_files,
                       text_handler *write, void *context, struct error *err)
{
    DONE(whole_result_done)
    struct whole_result whole = { .result = json_copy(result), .write = write, .context = context };
    blob_client_use_tenant_of(blobs, result);
    if (mark(&whole, blobs, whole.result, "output_blob", "output", FORM_JSON, err) < 0 ||
        mark(&whole, blobs, whole.result, "stdout_blob", "stdout", FORM_STRING, err) < 0)
        return -1;
    JSON_FOR_EACH(file, with_files ? json_get(whole.result, "files") : NULL)
        if (mark(&whole, blobs, file, "blob", "base64", FORM_BASE64, err) < 0)
            return -1;

    AUTO_FREE char *text = json_print(whole.result, JSON_COMPACT);
    const char *rest = text;
    const char *place = NULL;
    int status = 0;
    for (const struct insert *insert; status == 0 && (insert = find_first(&whole, rest, &place));) {
        size_t quote = insert->form == FORM_JSON;
        write((struct slice){ rest, (size_t)(place - rest) - quote }, context);
        rest = place + strlen(insert->mark.text) + quote;
        whole.form = insert->form;
        status = blob_client_get(blobs, &insert->item, 1, receive, &whole, err);
    }
    if (status == 0) /* Half a value must not pass for JSON. */
        write(slice_of(rest), context);
    write(slice_of("\n"), context);
    return status;
}
