/* The commands that move files into the blob store and out of it, for plain Kafka clients. */
#include "producer/client/files/download.h"
#include "producer/client/files/target.h"
#include "producer/client/files/upload.h"
#include "producer/commands/commands.h"
#include "producer/options/route_flags.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/record/files.h"
#include "shared/settings/output_table.h"

static const struct column columns[] = {
    { "DIGEST", "/blob /tree", 64 },
    { "BYTES", "/size_bytes", 10 },
    { "", "/from", 0 },
    { 0 },
};

/* Reads artifact://NAME[@VERSION] as a request would. */
static int read_artifact(const char *reference, struct file_order *order, struct error *err)
{
    AUTO_JSON struct json *file = json_new_object();
    json_put_string(file, "path", "artifact");
    json_put_string(file, "from", reference);
    return file_order_read(file, order, err) < 0 ? error_wrap(err, ERR_USAGE, "%.200s", reference)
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

static int put(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *name = operands->items[0];
    const char *artifact = settings_text(settings, SETTING_ARTIFACT);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(settings, route.tenant);
    AUTO_CLOSE int fd = upload_open(name, SPOOLED_BYTES_MAX, err);
    if (fd < 0 || (artifact && check_artifact(artifact, upload_is_folder(fd), err) < 0))
        return -1;
    struct blob_store_item item;
    if ((upload_is_folder(fd) ? upload_folder(&blobs, fd, name, ".", &item, err)
                              : upload_file(&blobs, fd, name, &item, err)) < 0)
        return -1;

    AUTO_JSON struct json *row = json_new_object();
    json_put_string(row, upload_is_folder(fd) ? "tree" : "blob", item.digest.text);
    json_put_integer(row, "size_bytes", item.size);
    if (artifact && save_artifact(&blobs.blob_store, artifact, &item.digest, row, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    table_print(&table, row);
    return EXIT_OK;
}

static int find(struct blob_client *blobs, const char *reference, struct blob_store_item *ret_item,
                struct error *err)
{
    if (text_is_hex(reference, DIGEST_DIGITS))
        return blob_client_find(blobs, reference, ret_item, err);
    if (!text_after(reference, "artifact://"))
        return error_set(err, ERR_USAGE,
                         "name a blob by its 64 lowercase hex digits, or as artifact://NAME");
    DONE(file_order_done) struct file_order order = { 0 };
    if (read_artifact(reference, &order, err) < 0 || blob_client_connect(blobs, err) < 0)
        return -1;
    return blob_store_find_artifact(&blobs->blob_store, order.value, order.version,
                                    blobs->blob_store.keep_ms, ret_item, err);
}

static int get(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(settings, route.tenant);
    struct blob_store_item item = { 0 };
    if (find(&blobs, operands->items[0], &item, err) < 0)
        return -1;
    return download_blob(&blobs, &item, operands->count > 1 ? operands->items[1] : "-",
                         target_usual_mode(), err);
}

const struct command blob_put_command = {
    "blob put",
    "LOCAL",
    1,
    1,
    "Send a file, a folder or - to the blob store, and print what a request calls it.",
    SETTINGS(SETTING_ARTIFACT, UPLOAD_SETTINGS, BLOB_SETTINGS, ROUTE_SETTINGS, SETTING_FLEET,
             SETTING_JSON),
    put,
};

const struct command blob_get_command = {
    "blob get",
    "BLOB [FILE]",
    1,
    2,
    "Fetch a blob, named by its digest or as artifact://NAME[@VERSION].",
    SETTINGS(BLOB_SETTINGS, ROUTE_SETTINGS, SETTING_FLEET),
    get,
};
