#include "producer/client/files/single_blob.h"

#include "shared/base/text.h"
#include "shared/record/files.h"

/* Reads artifact://NAME[@VERSION] as a request would. */
static int read_artifact(const char *reference, struct file_spec *order, struct error *err)
{
    AUTO_JSON struct json *file = json_new_object();
    json_put_string(file, "path", "artifact");
    json_put_string(file, "from", reference);
    return file_spec_read(file, order, err) < 0 ? error_wrap(err, ERR_USAGE, "%.200s", reference)
                                                : 0;
}

static int check_artifact(const char *name, bool is_folder, struct error *err)
{
    if (is_folder)
        return error_set(err, ERR_USAGE, "an artifact is one file, and not a folder");
    struct slice text = slice_of(name);
    if (!utf8_is_valid(text) || text.size > ENTRY_PATH_BYTES_MAX)
        return error_set(err, ERR_USAGE, "--artifact is UTF-8 text of at most %d bytes",
                         ENTRY_PATH_BYTES_MAX);
    return 0;
}

static int save_artifact(struct blob_store *blob_store, const char *name,
                         const struct digest *digest, struct json *row, struct error *err)
{
    int64_t version;
    if (blob_store_add_artifact(blob_store, name, digest, blob_store->keep_ms, &version, err) < 0)
        return -1;
    AUTO_FREE char *reference = string_format("artifact://%s@%lld", name, (long long)version);
    json_put_string(row, "saved_as", name);
    json_put_integer(row, "version", version);
    json_put_string(row, "from", reference);
    return 0;
}

int single_blob_put(struct blob_client *blobs, const struct upload *upload, const char *artifact,
                    struct json **ret_row, struct error *err)
{
    bool is_folder = upload_is_folder(upload->fd);
    struct blob_store_item item;
    if ((artifact && check_artifact(artifact, is_folder, err) < 0) ||
        (is_folder ? upload_folder(blobs, upload, ".", &item, err)
                   : upload_file(blobs, upload->fd, upload->name, &item, err)) < 0)
        return -1;

    AUTO_JSON struct json *row = json_new_object();
    json_put_string(row, is_folder ? "tree" : "blob", item.digest.text);
    json_put_integer(row, "size_bytes", item.size);
    if (artifact && save_artifact(&blobs->blob_store, artifact, &item.digest, row, err) < 0)
        return -1;
    *ret_row = TAKE(row);
    return 0;
}

int single_blob_find(struct blob_client *blobs, const char *reference,
                     struct blob_store_item *ret_item, struct error *err)
{
    if (text_is_hex(reference, DIGEST_DIGITS))
        return blob_client_find(blobs, reference, ret_item, err);
    if (!text_after(reference, "artifact://"))
        return error_set(err, ERR_USAGE,
                         "name a blob by its 64 lowercase hex digits, or as artifact://NAME");
    DONE(file_spec_done) struct file_spec order = { 0 };
    if (read_artifact(reference, &order, err) < 0 || blob_client_connect(blobs, err) < 0)
        return -1;
    return blob_store_find_artifact(&blobs->blob_store, order.value, order.version,
                                    blobs->blob_store.keep_ms, ret_item, err);
}
