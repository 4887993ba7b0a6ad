/* Puts what a run has made into its result or the blob store: collected files, and output that is
 * too large for a record. */
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/files/entry_stream.h"
#include "shared/files/mime.h"
#include "shared/format/base64.h"
#include "shared/record/result.h"
#include "shared/record/topics.h"
#include "worker/files/run_files.h"

/* Limits on a result's JSON: for the content of all files, and for their descriptions. */
#define INLINE_BYTES_MAX (256 * KIB)
#define DESCRIPTIONS_BYTES_MAX (512 * KIB)
/* The other fields of a result fit into the 24 KiB, unless it has collected files. */
#define INLINE_OUTPUT_BYTES_MAX (RECORD_BYTES_MAX - 24 * KIB)
#define PREVIEW_BYTES (4 * KIB)
#define REDACTED_BYTES_MAX ((int64_t)(16 * MIB))

struct collection {
    struct run_files *files;
    const struct secrets *secrets;
    size_t inline_room, description_room;
    bool is_at_limit;
    struct error late_failure; /* Fails the run, once the other files are delivered. */
};

static size_t printed_size(const struct json *value)
{
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    return strlen(text);
}

static struct json *new_redacted(const struct secrets *secrets, const char *text)
{
    AUTO_BUFFER struct buffer clean = secrets_redact(secrets, slice_of(text), false);
    return json_new_bytes(buffer_slice(&clean));
}

static bool try_inline(struct collection *collection, struct slice content, struct json *file)
{
    bool is_text = utf8_is_valid(content) && !memchr(content.data, 0, content.size);
    AUTO_BUFFER struct buffer encoded = { 0 };
    if (!is_text)
        base64_encode(&encoded, content);
    AUTO_JSON struct json *value = json_new_bytes(is_text ? content : buffer_slice(&encoded));
    size_t size = printed_size(value);
    if (size > collection->inline_room)
        return false;
    collection->inline_room -= size;
    json_add(file, is_text ? "text" : "base64", TAKE(value));
    return true;
}

static int save(struct collection *collection, const struct blob_store_item *item,
                struct json *file, struct error *err)
{
    struct run_files *files = collection->files;
    const char *path = json_get_string(file, "path");
    if (json_is_true(json_get(file, "truncated"))) {
        error_record(&collection->late_failure, ERR_COLLECT_FAILED, 0,
                     "%.300s is cut at a limit, and so is not saved; raise max_file_bytes or "
                     "max_total_bytes",
                     path);
        return 0;
    }
    AUTO_FREE char *name = string_format("%s%s", files->collect.name_prefix, path);
    int64_t version;
    if (blob_store_add_artifact(&files->contents.blobs, name, &item->digest,
                                files->transfers->keep_ms, &version, err) < 0)
        return -1;
    json_put_string(file, "saved_as", name);
    json_put_integer(file, "version", version);
    return 0;
}

/* `start` is the whole content if that might fit into the result, and otherwise its start. */
static int deliver(struct collection *collection, const struct blob_store_item *item,
                   struct slice start, struct json *file, struct error *err)
{
    struct run_files *files = collection->files;
    json_put_string(file, "digest", item->digest.text);
    json_put_string(file, "mime_type", mime_sniff(start));
    bool is_inline = files->collect.is_inline && (int64_t)start.size == item->size &&
                     start.size <= collection->inline_room && try_inline(collection, start, file);
    if ((!is_inline || files->collect.saves) &&
        contents_upload(&files->contents, item, 1, files->transfers->keep_ms, err) < 0)
        return error_wrap(err, err->code, "%.200s", json_get_string(file, "path"));
    if (!is_inline)
        json_put_string(file, "blob", item->digest.text);
    return files->collect.saves ? save(collection, item, file, err) : 0;
}

static int describe(struct collection *collection, const struct entry *entry,
                    const struct blob_store_item *content, struct json *file, struct error *err)
{
    bool redacts = collection->secrets->count > 0;
    if (entry->kind != ENTRY_FILE || (redacts && entry->size > REDACTED_BYTES_MAX)) {
        json_put_string(file, "refused",
                        entry->kind == ENTRY_FILE
                            ? "the run has secrets, and a file over 16 MiB is not searched for them"
                            : "it is unreadable, or a link that leads to no file in the workspace");
        return 0;
    }
    int64_t whole_size = entry->size;
    text_to_integer(entry->note, &whole_size);
    bool is_cut = whole_size > entry->size;
    collection->is_at_limit |= is_cut;
    AUTO_FREE char *mode = string_format("%03o", entry->mode);
    json_put_integer(file, "size_bytes", whole_size);
    json_put_string(file, "mode", mode);
    json_put_boolean(file, "truncated", is_cut);

    size_t size = (size_t)entry->size;
    bool needs_all = redacts || size <= collection->inline_room || size <= MIME_SNIFF_BYTES;
    AUTO_BUFFER struct buffer start = { 0 };
    if (fd_read_at(content->fd, content->offset, needs_all ? size : MIME_SNIFF_BYTES, &start) < 0)
        return error_errno(err, ERR_SYSTEM, "read %.300s", entry->path);
    if (!redacts)
        return deliver(collection, content, buffer_slice(&start), file, err);
    AUTO_BUFFER struct buffer clean =
        secrets_redact(collection->secrets, buffer_slice(&start), is_cut);
    const struct blob_store_item item = { digest_of(buffer_slice(&clean)), (int64_t)clean.size,
                                          .bytes = buffer_text(&clean) };
    return deliver(collection, &item, buffer_slice(&clean), file, err);
}

static int add_file(struct collection *collection, const struct entry *entry,
                    const struct blob_store_item *content, struct json *list, struct error *err)
{
    const struct collect_spec *spec = &collection->files->collect;
    AUTO_JSON struct json *file = json_new_object();
    size_t path_size =
        printed_size(json_add(file, "path", new_redacted(collection->secrets, entry->path)));
    size_t size = 320 + path_size + (spec->saves ? path_size + strlen(spec->name_prefix) : 0);
    if (size > collection->description_room) {
        collection->is_at_limit = true;
        return 0;
    }
    collection->description_room -= size;
    if (describe(collection, entry, content, file, err) < 0)
        return -1;
    json_append(list, TAKE(file));
    return 0;
}

int outbound_collect(struct run_files *files, const struct secrets *secrets, struct json *result,
                     struct error *err)
{
    struct collection collection = { files, secrets, INLINE_BYTES_MAX,
                                     .description_room = DESCRIPTIONS_BYTES_MAX };
    AUTO_STREAM FILE *in = receiver_finish(files->gathered, err);
    AUTO_ENTRY struct entry entry = { 0 };
    struct blob_store_item content = { 0 };
    int status = -1;
    while (in && (status = receiver_next(files->gathered, in, &entry, &content, err)) > 0)
        if (add_file(&collection, &entry, &content, json_get(result, "files"), err) < 0)
            return -1;
    if (status < 0)
        return -1;
    json_put_boolean(result, "files_limit_hit",
                     collection.is_at_limit || text_equal(entry.note, ENTRY_STREAM_AT_LIMIT));
    *err = collection.late_failure;
    return err->code == ERR_NONE ? 0 : -1;
}

static int put_blob(struct run_files *files, const char *key, struct slice bytes,
                    struct json *result, struct error *err)
{
    const struct blob_store_item item = { digest_of(bytes), (int64_t)bytes.size,
                                          .bytes = bytes.data };
    if (contents_upload(&files->contents, &item, 1, files->transfers->keep_ms, err) < 0)
        return -1;
    struct json *reference = json_put(result, key, json_new_object());
    json_put_string(reference, "blob", item.digest.text);
    json_put_integer(reference, "size_bytes", item.size);
    return 0;
}

static void keep_preview(struct json *result)
{
    AUTO_BUFFER struct buffer text = { 0 };
    json_add_bytes_to(&text, json_get_string(result, "stdout"));
    if (text.size <= PREVIEW_BYTES)
        return;
    json_put(result, "stdout", json_new_bytes(utf8_prefix(buffer_slice(&text), PREVIEW_BYTES)));
    json_put_boolean(result, "stdout_truncated", true);
}

int outbound_move_large(struct run_files *files, const struct capture *output,
                        const struct secrets *secrets, struct json *result, struct error *err)
{
    AUTO_BUFFER struct buffer made = { 0 };
    if (!output)
        json_write(&made, json_get(result, "output"), JSON_COMPACT);
    else if (secrets->count > 0)
        made = secrets_redact(secrets, buffer_slice(&output->bytes), true);
    struct slice bytes = buffer_slice(output && secrets->count == 0 ? &output->bytes : &made);
    if (bytes.size <=
        (output || files->staged.collect ? INLINE_BYTES_MAX : INLINE_OUTPUT_BYTES_MAX))
        return 0;

    struct digest canonical = digest_of_json(json_get(result, "output"));
    json_put(result, "output", NULL);
    keep_preview(result);
    if (put_blob(files, output ? "stdout_blob" : "output_blob", bytes, result, err) < 0)
        return -1;
    if (!output)
        json_put_string(json_get(result, "output_blob"), "output_digest", canonical.text);
    if (output && output->truncated)
        return error_set(err, ERR_OUTPUT_TOO_LARGE,
                         "stdout is cut at %zu MiB; write to a file, and collect that",
                         output->bytes.size / MIB);
    return 0;
}
