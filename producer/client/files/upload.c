#include "producer/client/files/upload.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/glob.h"
#include "shared/files/tree.h"
#include "shared/files/walk.h"
#include "shared/format/base64.h"

#define INLINE_BYTES_MAX (64 * KIB)

/* Names of files that usually hold their owner's credentials, which a run seldom needs. */
static const char *const credentials[] = {
    ".env",    ".env.local", ".env.*.local", ".env.production", ".ssh",
    ".aws",    ".gnupg",     ".netrc",       ".npmrc",          ".pypirc",
    ".pgpass", "id_rsa",     "id_ecdsa",     "id_ed25519",      ".git-credentials",
};

static struct stat status_of(int fd)
{
    struct stat status = { 0 };
    fstat(fd, &status);
    return status;
}

bool upload_is_folder(int fd)
{
    return S_ISDIR(status_of(fd).st_mode);
}

int64_t upload_size(int fd)
{
    int64_t size = status_of(fd).st_size - lseek(fd, 0, SEEK_CUR);
    return size > 0 ? size : 0;
}

/* Fills in the digest of an item that lies in its `fd`. Refuses unread what could never be sent. */
static int hash(const struct blob_store *store, struct blob_store_item *item, const char *name,
                struct error *err)
{
    if (item->size > store->budget)
        return error_set(err, ERR_BLOB_STORE_FULL,
                         "%.300s is larger than the blob store's %" PRId64
                         " MB, which is --blob-mb or half of its Redis's maxmemory; raise that",
                         name, store->budget / (int64_t)MIB);
    AUTO_HASHER struct hasher *hasher = hasher_new();
    AUTO_BUFFER struct buffer chunk = { 0 };
    for (size_t left = (size_t)item->size; left > 0; left -= chunk.size) {
        buffer_truncate(&chunk, 0);
        if (fd_read_at(item->fd, item->offset + item->size - (off_t)left,
                       left < 256 * KIB ? left : 256 * KIB, &chunk) < 0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", name);
        hasher_add(hasher, buffer_slice(&chunk));
    }
    item->digest = hasher_end(hasher);
    return 0;
}

int upload_file(struct blob_client *blobs, int fd, const char *name,
                struct blob_store_item *ret_item, struct error *err)
{
    *ret_item = (struct blob_store_item){ .size = upload_size(fd), .fd = fd };
    ret_item->offset = lseek(fd, 0, SEEK_CUR);
    if (blob_client_connect(blobs, err) < 0 || hash(&blobs->blob_store, ret_item, name, err) < 0)
        return -1;
    return blob_client_put(blobs, ret_item, 1, err);
}

struct folder_scan {
    const struct fleet *fleet;
    const struct blob_store *store;
    const char *path; /* Of the folder, in the workspace. */
    bool takes_credentials;
    struct strings excluded;
    struct listing listing;
};

static void folder_scan_done(struct folder_scan *scan)
{
    strings_done(&scan->excluded);
    listing_done(&scan->listing);
}

static int read_exclusions(const struct strings *globs, struct strings *patterns, struct error *err)
{
    for (size_t i = 0; i < globs->count; i++) {
        const char *glob = globs->items[i];
        const char *slash = strchr(glob, '/');
        AUTO_FREE char *whole = string_format("%s%s", slash && slash[1] ? "" : "**/", glob);
        if (glob_expand(whole, patterns, err) < 0)
            return error_wrap(err, ERR_USAGE, "--exclude %.100s", glob);
    }
    return 0;
}

static bool is_credential(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(credentials); i++)
        if (fnmatch(credentials[i], path_last(path), 0) == 0)
            return true;
    return false;
}

static bool is_left_out(const struct folder_scan *scan, const char *path)
{
    for (size_t i = 0; i < scan->excluded.count; i++)
        if (glob_fit(scan->excluded.items[i], path) & GLOB_MATCHES)
            return true;
    if (scan->takes_credentials || !is_credential(path))
        return false;
    fleet_notice(scan->fleet, NOTICE_WARNING,
                 "%s is left out, as it may hold credentials; --with-credentials sends it", path);
    return true;
}

/* Modification times are not sent: a file that is put must be newer than what was built from the
 * old one. */
static enum walk_answer visit(const struct entry *found, int parent_fd, const char *name,
                              void *context, struct error *err)
{
    struct folder_scan *scan = context;
    if (is_left_out(scan, found->path))
        return WALK_AROUND;
    AUTO_FREE char *path = path_join(scan->path, found->path);
    if (found->kind == ENTRY_LINK && !tree_link_stays_inside(path, found->note))
        return error_set(err, ERR_MALFORMED,
                         "the link %.200s, to %.200s, would leave the workspace; leave it out with "
                         "--exclude",
                         found->path, found->note);

    struct entry entry = *found;
    struct blob_store_item item = { .size = entry.size };
    entry.modified_ns = 0;
    if (entry.kind == ENTRY_FILE) {
        AUTO_CLOSE int fd = item.fd = walk_open_file(parent_fd, name);
        if (fd < 0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", entry.path);
        if (hash(scan->store, &item, entry.path, err) < 0)
            return WALK_FAILED;
        entry.note = item.digest.text;
    }
    return listing_add(&scan->listing, &entry, err) < 0 ? WALK_FAILED : WALK_ON;
}

/* The listing goes last, so that whoever finds it finds its files. */
static int send_listed(struct blob_client *blobs, int fd, const struct listing *listing,
                       struct digest *ret_digest, struct error *err)
{
    AUTO_FREE struct blob_store_item *items = memory_zeroed(listing->count + 1, sizeof *items);
    DONE(map_done) struct map seen = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const struct entry *entry = &listing->entries[i];
        if (entry->kind != ENTRY_FILE || map_put(&seen, slice_of(entry->note), items))
            continue;
        items[count] = blob_store_item_of(entry);
        items[count].fd = fd;
        items[count++].path = entry->path;
    }
    AUTO_BUFFER struct buffer bytes = listing_write(listing);
    if (blob_client_put(blobs, items, count, err) < 0)
        return -1;
    return blob_client_put_bytes(blobs, buffer_slice(&bytes), ret_digest, err);
}

int upload_folder(struct blob_client *blobs, const struct upload *upload, const char *path,
                  struct blob_store_item *ret_item, struct error *err)
{
    DONE(folder_scan_done)
    struct folder_scan scan = { blobs->fleet, &blobs->blob_store, .path = path };
    scan.takes_credentials = upload->with_credentials;
    if (read_exclusions(&upload->excluded, &scan.excluded, err) < 0 ||
        blob_client_connect(blobs, err) < 0)
        return -1;
    if (walk(upload->fd, ".", ".", visit, &scan, err) < 0 || listing_seal(&scan.listing, err) < 0)
        return error_wrap(err, err->code, "in %.100s", upload->name);
    *ret_item = (struct blob_store_item){ .size = scan.listing.bytes };
    return send_listed(blobs, upload->fd, &scan.listing, &ret_item->digest, err);
}

static int choose_path(const char *name, bool is_folder, const char *given, char **ret_path,
                       struct error *err)
{
    bool keeps_name = !given || (*given && given[strlen(given) - 1] == '/') ||
                      (!is_folder && text_equal(given, "."));
    AUTO_FREE char *clean_name = path_normalise(name);
    const char *own = path_last(clean_name ? clean_name : name);
    if (keeps_name && (text_equal(name, "-") || text_equal(own, "..") || !*own))
        return error_set(err, ERR_USAGE, "%s has no name of its own; give it a PATH", name);

    AUTO_FREE char *joined = path_join(given ? given : ".", keeps_name ? own : ".");
    AUTO_FREE char *path = NULL;
    if (entry_clean_path(joined, is_folder, &path, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    if (!utf8_is_valid(slice_of(path)))
        return error_set(err, ERR_USAGE, "%s is not UTF-8; give another PATH, or send its folder",
                         path);
    *ret_path = TAKE(path);
    return 0;
}

static int describe_file(struct blob_client *blobs, int fd, const char *name, struct json *order,
                         struct error *err)
{
    AUTO_FREE char *mode = string_format("%03o", status_of(fd).st_mode & ENTRY_MODE_BITS);
    json_put_string(order, "mode", mode);
    if (upload_size(fd) > (int64_t)INLINE_BYTES_MAX) {
        struct blob_store_item item;
        if (upload_file(blobs, fd, name, &item, err) < 0)
            return -1;
        json_put_string(order, "blob", item.digest.text);
        return 0;
    }
    AUTO_BUFFER struct buffer bytes = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd_read_all(fd, INLINE_BYTES_MAX, &bytes) < 0)
        return error_errno(err, ERR_SYSTEM, "read %s", name);
    base64_encode(&text, buffer_slice(&bytes));
    json_put_string(order, "base64", buffer_text(&text));
    return 0;
}

int upload_into(struct blob_client *blobs, const struct upload *upload, const char *path,
                struct json *files, struct error *err)
{
    bool is_folder = upload_is_folder(upload->fd);
    AUTO_FREE char *chosen = NULL;
    if (choose_path(upload->name, is_folder, path, &chosen, err) < 0)
        return -1;
    struct json *order = json_append(files, json_new_object());
    json_put_string(order, "path", chosen);
    if (!is_folder)
        return describe_file(blobs, upload->fd, upload->name, order, err);
    struct blob_store_item tree;
    if (upload_folder(blobs, upload, chosen, &tree, err) < 0)
        return -1;
    json_put_string(order, "tree", tree.digest.text);
    return 0;
}
