/* Stages a request's `files`: the writable ones become an entry stream, and the read-only ones a
 * tree to mount. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/entry_stream.h"
#include "shared/files/tree.h"
#include "shared/format/base64.h"
#include "shared/record/mount.h"
#include "worker/files/replica.h"
#include "worker/files/run_files.h"

struct staging {
    struct run_files *files;
    const struct file_target *target;
    struct listing writable, read_only;
    struct map links;

    const struct file_spec *spec; /* The item of `files` that is being staged, and its index. */
    size_t index;
};

static void staging_done(struct staging *staging)
{
    listing_done(&staging->writable);
    listing_done(&staging->read_only);
    map_done(&staging->links);
}

static bool leads_through_link(const struct staging *staging, const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        if (map_get(&staging->links, (struct slice){ path, (size_t)(end - path) }))
            return true;
    }
    return false;
}

static int check_against_unit(const struct staging *staging, const struct entry *entry,
                              struct error *err)
{
    AUTO_FREE char *unit_path = path_join(staging->target->unit_tree, entry->path);
    struct stat status;
    if (leads_through_link(staging, entry->path))
        return error_set(err, ERR_FILES_NOT_ALLOWED,
                         "%.200s leads through a link of the request, and so perhaps to one of the "
                         "unit's own files; give its real path",
                         entry->path);
    if (fstatat(staging->files->transfers->store->fd, unit_path, &status, AT_SYMLINK_NOFOLLOW) ==
            0 &&
        (entry->kind != ENTRY_FOLDER || !S_ISDIR(status.st_mode) || staging->spec->is_read_only))
        return error_set(err, ERR_FILES_NOT_ALLOWED,
                         "%.200s is one of the unit's own files; choose another path", entry->path);
    return 0;
}

static int check_entry(const struct staging *staging, const struct entry *entry, struct error *err)
{
    const struct file_target *target = staging->target;
    if (entry->kind == ENTRY_LINK && !tree_link_stays_inside(entry->path, entry->note))
        return error_set(err, ERR_INVALID_REQUEST,
                         "the link %.200s leaves the workspace; make it relative, or remove it",
                         entry->path);
    if (entry->kind == ENTRY_LINK && !target->takes_links)
        return error_set(err, ERR_FILES_NOT_ALLOWED,
                         "%.200s is a link, which this unit does not take; send the file itself",
                         entry->path);
    if (entry->size > target->disk_bytes - staging->writable.bytes - staging->read_only.bytes)
        return error_set(err, ERR_STAGING_FAILED,
                         "the files take more than the run's %lld MB; raise disk_mb",
                         (long long)(target->disk_bytes / (int64_t)MIB));
    return *target->unit_tree ? check_against_unit(staging, entry, err) : 0;
}

/* The run does not own a read-only file, so it has only the rights of "others". */
static unsigned readable_by_all(const struct entry *entry)
{
    return entry->mode | 0444 | (entry->kind == ENTRY_FOLDER || entry->mode & S_IXUSR ? 0111 : 0);
}

/* `inner` is the entry's path below that of the current spec. */
static int add(struct staging *staging, struct entry entry, const char *inner, struct error *err)
{
    AUTO_FREE char *path = path_join(staging->spec->path, inner);
    entry.path = path;
    if (!text_equal(path, ".") && entry_check_path(path, err) < 0)
        return error_wrap(err, ERR_INVALID_REQUEST, "/files/%zu", staging->index);
    if (check_entry(staging, &entry, err) < 0)
        return -1;
    if (!staging->spec->is_read_only) {
        if (entry.kind == ENTRY_FOLDER)
            map_put(&staging->files->staged.folders, slice_of(path), staging->files);
        if (entry.kind == ENTRY_LINK)
            map_put(&staging->links, slice_of(path), staging);
        return listing_add(&staging->writable, &entry, err);
    }
    AUTO_FREE char *top = string_format("%zu", staging->index);
    AUTO_FREE char *mounted_path = path_join(top, inner);
    entry.path = mounted_path;
    entry.mode = readable_by_all(&entry);
    return listing_add(&staging->read_only, &entry, err);
}

static int add_file(struct staging *staging, const struct blob_store_item *item, struct error *err)
{
    struct digest digest = item->digest;
    return add(staging,
               (struct entry){ ENTRY_FILE, staging->spec->mode, item->size, .note = digest.text },
               "", err);
}

static int add_inline(struct staging *staging, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (staging->spec->source == FILE_TEXT)
        json_add_bytes_to(&bytes, staging->spec->value);
    else
        base64_decode(&bytes, staging->spec->value);
    return add_file(staging, contents_add_bytes(&staging->files->contents, &bytes), err);
}

static int add_tree(struct staging *staging, const struct digest *digest, struct error *err)
{
    AUTO_LISTING struct listing tree = { 0 };
    if (blob_store_load_listing(&staging->files->contents.blobs, digest, &tree, err) < 0)
        return err->code == ERR_MALFORMED
                   ? error_wrap(err, ERR_INVALID_REQUEST, "/files/%zu/tree", staging->index)
                   : -1;
    if (!text_equal(staging->spec->path, ".") &&
        add(staging, (struct entry){ ENTRY_FOLDER, .mode = 0755 }, "", err) < 0)
        return -1;
    for (size_t i = 0; i < tree.count; i++)
        if (add(staging, tree.entries[i], tree.entries[i].path, err) < 0)
            return -1;
    return 0;
}

static int add_stored(struct staging *staging, struct error *err)
{
    const struct file_spec *spec = staging->spec;
    int64_t keep_ms = staging->files->transfers->keep_ms;
    struct blob_store *blobs = &staging->files->contents.blobs;
    struct blob_store_item item = { 0 };
    if (contents_connect(&staging->files->contents, err) < 0)
        return -1;
    digest_parse(spec->value, &item.digest);
    if (spec->source == FILE_TREE)
        return add_tree(staging, &item.digest, err);
    if ((spec->source == FILE_BLOB ? blob_store_find(blobs, &item, keep_ms, err)
                                   : blob_store_find_artifact(blobs, spec->value, spec->version,
                                                              keep_ms, &item, err)) < 0)
        return -1;
    return add_file(staging, &item, err);
}

static int add_spec(struct staging *staging, struct error *err)
{
    const struct file_spec *spec = staging->spec;
    AUTO_FREE char *mounted = files_host_mount_point(staging->index);
    switch (spec->source) {
    case FILE_TEXT:
    case FILE_BASE64:
        return add_inline(staging, err);
    case FILE_LINK:
        return add(staging, (struct entry){ ENTRY_LINK, 0777, .note = spec->value }, "", err);
    case FILE_FOLDER:
        return add(staging, (struct entry){ ENTRY_FOLDER, .mode = spec->mode }, "", err);
    case FILE_FROM_HOST:
        if (spec->is_read_only) /* The plan mounts it. */
            return check_entry(staging, &(struct entry){ ENTRY_COPY, .path = spec->path }, err);
        return add(staging, (struct entry){ ENTRY_COPY, .note = mounted }, "", err);
    case FILE_FROM_WORKSPACE:
        return add(staging, (struct entry){ ENTRY_COPY, .note = spec->value }, "", err);
    case FILE_BLOB:
    case FILE_TREE:
    case FILE_FROM_ARTIFACT:
        break;
    }
    return add_stored(staging, err);
}

static int write_portion(const struct portion *portion, void *out, struct error *err)
{
    if (portion->is_first)
        entry_write(out, portion->entry);
    if (portion->bytes.size > 0)
        fwrite(portion->bytes.data, 1, portion->bytes.size, out);
    return ferror(out) ? error_errno(err, ERR_SYSTEM, "keep the files in the --state-dir") : 0;
}

static int write_entry_stream(struct staging *staging, struct error *err)
{
    struct run_files *files = staging->files;
    int fd = files->staged.incoming_fd = store_new_file(files->transfers->store);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "create a file in %s", files->transfers->store->path);
    AUTO_STREAM FILE *out = stream_open(fd, "w");
    if (!out)
        return error_errno(err, ERR_SYSTEM, "keep the files in the --state-dir");
    if (files->staged.unit_names.count > 0)
        entry_write(out, &(struct entry){ ENTRY_COPY, .path = (char *)".",
                                          .note = (char *)UNIT_FILES_PATH });
    if (contents_deliver(&files->contents, &staging->writable, write_portion, out, err) < 0 ||
        entry_stream_end(out, NULL, err) < 0)
        return -1;
    rewind(out);
    return 0;
}

static int write_tree(struct staging *staging, struct error *err)
{
    struct run_files *files = staging->files;
    files->staged.read_only_tree = string_format("%s/" REPLICA_FILES, files->read_only.key.text);
    if (listing_seal(&staging->read_only, err) < 0)
        return -1;
    return replica_update(files->transfers->store, &files->read_only.key, &(struct listing){ 0 },
                          &staging->read_only, &files->contents, err);
}

int inbound_stage(struct run_files *files, const struct json *specs,
                  const struct file_target *target, struct error *err)
{
    DONE(staging_done) struct staging staging = { files, .target = target };
    JSON_FOR_EACH(file, specs) {
        DONE(file_spec_done) struct file_spec spec = { 0 };
        staging.spec = &spec;
        if (file_spec_read(file, &spec, err) < 0 || add_spec(&staging, err) < 0)
            return err->code == ERR_MALFORMED ? error_wrap(err, ERR_INVALID_REQUEST, "/files") : -1;
        staging.index++;
    }
    files->staged_bytes = (size_t)staging.writable.bytes +
                          (staging.read_only.count > 0 ? replica_bytes(&staging.read_only) : 0);
    if ((staging.writable.count > 0 || files->staged.unit_names.count > 0) &&
        write_entry_stream(&staging, err) < 0)
        return -1;
    return staging.read_only.count > 0 ? write_tree(&staging, err) : 0;
}
