/* The result is printed with a random mark for each blob, and the blobs go where the marks are. */
#include "producer/files/splice.h"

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

struct splice {
    struct json *result;
    struct insert *inserts;
    size_t count;
    enum form form;     /* Of the one in hand. */
    struct buffer rest; /* What of it cannot be encoded before more comes. */
};

static void splice_done(struct splice *splice)
{
    json_free(splice->result);
    free(splice->inserts);
    buffer_done(&splice->rest);
}

bool splice_is_needed(const struct json *result, bool with_files)
{
    JSON_FOR_EACH(file, with_files ? json_get(result, "files") : NULL)
        if (json_get_string(file, "blob"))
            return true;
    return json_at(result, "/output_blob/blob") || json_at(result, "/stdout_blob/blob");
}

/* Replaces the member `reference` of `object`, if it has that, by a mark under `key`. */
static int mark(struct splice *splice, struct ferry *ferry, struct json *object,
                const char *reference, const char *key, enum form form, struct error *err)
{
    if (!json_is_set(json_get(object, reference)))
        return 0;
    AUTO_JSON struct json *blob = json_remove(object, reference);
    struct insert insert = { .form = form, .mark = token_new() };
    const char *digest = form == FORM_BASE64 ? json_string(blob) : json_get_string(blob, "blob");
    if (ferry_find(ferry, digest, &insert.item, err) < 0)
        return -1;
    json_put_string(object, key, insert.mark.text);
    if (form == FORM_STRING)
        json_put_boolean(object, "stdout_truncated",
                         insert.item.size >= (int64_t)LARGE_VALUE_BYTES_MAX);
    splice->inserts = memory_resize(splice->inserts, splice->count + 1, sizeof insert);
    splice->inserts[splice->count++] = insert;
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
    struct splice *splice = context;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_slice(&splice->rest, chunk);
    buffer_drop_front(&splice->rest,
                      encode(splice->form, buffer_slice(&splice->rest), is_last, &text));
    fwrite(buffer_text(&text), 1, text.size, stdout);
    return 0;
}

static const struct insert *find_first(const struct splice *splice, const char *text,
                                       const char **ret_place)
{
    const struct insert *first = NULL;
    for (size_t i = 0; i < splice->count; i++) {
        const char *place = strstr(text, splice->inserts[i].mark.text);
        if (place && (!first || place < *ret_place)) {
            first = &splice->inserts[i];
            *ret_place = place;
        }
    }
    return first;
}

int splice_print(struct ferry *ferry, const struct json *result, bool with_files, struct error *err)
{
    DONE(splice_done) struct splice splice = { .result = json_copy(result) };
    ferry_follow_result(ferry, result);
    if (mark(&splice, ferry, splice.result, "output_blob", "output", FORM_JSON, err) < 0 ||
        mark(&splice, ferry, splice.result, "stdout_blob", "stdout", FORM_STRING, err) < 0)
        return -1;
    JSON_FOR_EACH(file, with_files ? json_get(splice.result, "files") : NULL)
        if (mark(&splice, ferry, file, "blob", "base64", FORM_BASE64, err) < 0)
            return -1;

    AUTO_FREE char *text = json_print(splice.result, JSON_COMPACT);
    const char *rest = text;
    const char *place = NULL;
    int status = 0;
    for (const struct insert *insert;
         status == 0 && (insert = find_first(&splice, rest, &place));) {
        size_t quote = insert->form == FORM_JSON;
        fwrite(rest, 1, (size_t)(place - rest) - quote, stdout);
        rest = place + strlen(insert->mark.text) + quote;
        splice.form = insert->form;
        status = ferry_get(ferry, &insert->item, 1, receive, &splice, err);
    }
    puts(status == 0 ? rest : ""); /* Half a value must not pass for JSON. */
    return status;
}
