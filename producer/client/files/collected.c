#include "producer/client/files/collected.h"

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/place.h"
#include "shared/format/base64.h"
#include "shared/record/files.h"

static int write_content(struct blob_client *blobs, const struct json *file, struct target *target,
                         struct error *err)
{
    struct blob_store_item item;
    if (json_get_string(file, "blob"))
        return blob_client_find(blobs, json_get_string(file, "blob"), &item, err) < 0
                   ? -1
                   : blob_client_write_to(blobs, &item, 0, &target->writer, err);

    AUTO_BUFFER struct buffer bytes = { 0 };
    const char *base64 = json_get_string(file, "base64");
    if (json_get_string(file, "text"))
        json_add_bytes_to(&bytes, json_get_string(file, "text"));
    else if (!base64 || !base64_decode(&bytes, base64))
        return error_set(err, ERR_MALFORMED, "the result lacks its content");
    return target_write(target, buffer_slice(&bytes), err);
}

static int save(struct blob_client *blobs, const struct json *file, const char *name,
                const char *inner, unsigned usual_mode, struct placement *placement,
                struct error *err)
{
    if (json_get_string(file, "refused"))
        return error_set(err, ERR_MALFORMED, "%s", json_get_string(file, "refused"));
    if (json_is_true(json_get(file, "truncated")))
        return error_set(err, ERR_MALFORMED,
                         "it is cut short at a limit of `collect`; raise that, or collect less");

    AUTO_FREE char *path = path_join(inner, name);
    int64_t mode;
    if (entry_check_path(name, err) < 0 || entry_check_path(path, err) < 0 ||
        file_mode_read(json_get(file, "mode"), usual_mode, &mode, err) < 0)
        return -1;
    AUTO_TARGET struct target target = { 0 };
    int parent_fd = place_parent(placement, path, err);
    if (parent_fd < 0 || target_open_in(parent_fd, path, &target, err) < 0 ||
        write_content(blobs, file, &target, err) < 0)
        return -1;
    return target_commit(&target, (unsigned)mode, err);
}

bool collected_save(struct blob_client *blobs, struct json *result, const struct destination *to,
                    const char *inner)
{
    struct error err;
    bool are_whole = !json_is_true(json_get(result, "files_limit_hit"));
    if (!are_whole)
        fleet_notice(blobs->fleet, NOTICE_ERROR,
                     "the files have reached a limit of `collect`, so some may be missing");
    if (!json_first(json_get(result, "files")))
        return are_whole;
    AUTO_CLOSE int fd = target_open_folder(to->path, &err);
    if (fd < 0) {
        fleet_notice(blobs->fleet, NOTICE_ERROR, "%s", err.message);
        return false;
    }

    DONE(placement_done) struct placement placement = placement_new(fd);
    blob_client_use_tenant_of(blobs, result);
    JSON_FOR_EACH(file, json_get(result, "files")) {
        const char *name = json_get_string(file, "path") ? json_get_string(file, "path") : "";
        if (save(blobs, file, name, inner, to->usual_mode, &placement, &err) < 0) {
            fleet_notice(blobs->fleet, NOTICE_ERROR, "%.300s is not written: %s", name,
                         err.message);
            are_whole = false;
            continue;
        }
        json_free(json_remove(file, "text"));
        json_free(json_remove(file, "base64"));
    }
    return are_whole;
}
