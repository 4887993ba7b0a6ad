/* The commands that move files into the blob store and out of it, for plain Kafka clients. */
#include "producer/client/files/download.h"
#include "producer/client/files/single_blob.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/local_files.h"
#include "producer/options/route_flags.h"
#include "producer/output/rows.h"
#include "shared/base/file.h"

static const struct column columns[] = {
    { "DIGEST", "/blob /tree", 64 },
    { "BYTES", "/size_bytes", 10 },
    { "", "/from", 0 },
    { 0 },
};

static int put(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *name = operands->items[0];
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(&fleet, route.tenant);
    AUTO_CLOSE int fd = local_file_open(name, SPOOLED_BYTES_MAX, err);
    const struct upload upload = upload_from_flags(settings, fd, name);
    AUTO_JSON struct json *row = NULL;
    if (fd < 0 ||
        single_blob_put(&blobs, &upload, settings_text(settings, SETTING_ARTIFACT), &row, err) < 0)
        return -1;
    print_only_row(settings, columns, row);
    return EXIT_OK;
}

static int get(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(&fleet, route.tenant);
    struct blob_store_item item = { 0 };
    if (single_blob_find(&blobs, operands->items[0], &item, err) < 0)
        return -1;
    const struct destination to = destination_named(operands->count > 1 ? operands->items[1] : "-");
    return download_blob(&blobs, &item, &to, to.usual_mode, err);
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
