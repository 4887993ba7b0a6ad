#include "producer/files/collected.h"

#include "producer/files/target.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/place.h"
#include "shared/format/base64.h"
#include "shared/record/files.h"

static int write_content(struct ferry *ferry, const struct json *file, struct target *target,
                         struct error *err)
{
    struct blob_store_item item;
    if (json_get_string(file, "blob"))
        return ferry_find(ferry, json_get_string(file, "blob"), &item, err) < 0
                   ? -1
                   : ferry_pour(ferry, &item, 0, &target->outlet, err);

    AUTO_BUFFER struct buffer bytes = { 0 };
    const char *base64 = json_get_string(file, "base64");
    if (json_get_string(file, "text"))
        json_add_bytes_to(&bytes, json_get_string(file, "text"));
    else if (!base64 || !base64_decode(&bytes, base64))
        return error_set(err, ERR_MALFORMED, "the result lacks its content");
    return target_write(target, buffer_slice(&bytes), err);
}

static int save(struct ferry *ferry, const struct json *file, const char *name, const char *inner,
                struct placement *placement, struct error *err)
{
    if (json_get_string(file, "refused"))
        return error_set(err, ERR_MALFORMED, "%s", json_get_string(file, "refused"));
    if (json_is_true(json_get(file, "truncated")))
        return error_set(err, ERR_MALFORMED,
                         "it is cut short at a limit of `collect`; raise that, or collect less");

    AUTO_FREE char *path = path_join(inner, name);
    int64_t mode;
    if (entry_check_path(name, err) < 0 || entry_check_path(path, err) < 0 ||
        file_mode_read(json_get(file, "mode"), target_usual_mode(), &mode, err) < 0)
        return -1;
    AUTO_TARGET struct target target = { 0 };
    int parent_fd = place_parent(placement, path, err);
    if (parent_fd < 0 || target_open_in(parent_fd, path, &target, err) < 0 ||
        write_content(ferry, file, &target, err) < 0)
        return -1;
    return target_commit(&target, (unsigned)mode, err);
}

bool collected_save(struct ferry *ferry, struct json *result, const char *folder, const char *inner)
{
    struct error err;
    bool are_whole = !json_is_true(json_get(result, "files_limit_hit"));
    if (!are_whole)
        log_error("the files have reached a limit of `collect`, so some may be missing");
    if (!json_first(json_get(result, "files")))
        return are_whole;
    AUTO_CLOSE int fd = target_open_folder(folder, &err);
    if (fd < 0) {
        log_error("%s", err.message);
        return false;
    }

    DONE(placement_done) struct placement placement = placement_new(fd);
    ferry_follow_result(ferry, result);
    JSON_FOR_EACH(file, json_get(result, "files")) {
        const char *name = json_get_string(file, "path") ? json_get_string(file, "path") : "";
        if (save(ferry, file, name, inner, &placement, &err) < 0) {
            log_error("%.300s is not written: %s", name, err.message);
            are_whole = false;
            continue;
        }
        json_free(json_remove(file, "text"));
        json_free(json_remove(file, "base64"));
    }
    return are_whole;
}
