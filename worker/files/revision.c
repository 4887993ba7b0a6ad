/* Fetches a workspace's newest revision to this disk, and makes the next revision from what a run
 * has left. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/entry_stream.h"
#include "worker/files/compressed.h"
#include "worker/files/replica.h"
#include "worker/files/run_files.h"
#include "worker/files/screening.h"

/* A replaced listing is kept this long, for readers who have just read the old head. */
#define OLD_LISTING_KEEP_MS (600 * MS_PER_SECOND)
#define LEFT_OUT_NAMED_MAX 20
#define LEFT_OUT_PATH_BYTES_MAX 200

int revision_fetch(struct run_files *files, struct error *err)
{
    const struct store *store = files->transfers->store;
    const struct digest *wanted = &files->lease.head.listing;
    AUTO_LISTING struct listing present = { 0 };
    struct digest digest;
    listing_done(&files->before);
    replica_read(store, &files->copy.key, &present, &digest);
    if (*wanted->text && text_equal(digest.text, wanted->text)) {
        files->before = present;
        present = (struct listing){ 0 };
        return 0;
    }

    if (*wanted->text &&
        (contents_connect(&files->contents, err) < 0 ||
         blob_store_load_listing(&files->contents.blobs, wanted, &files->before, err) < 0))
        return -1;
    files->copy.bytes = replica_bytes(&files->before);
    int status =
        replica_update(store, &files->copy.key, &present, &files->before, &files->contents, err);
    files->fetched_bytes = files->contents.fetched_bytes;
    return status;
}

static int too_large(const struct run_files *files, struct error *err)
{
    return error_set(err, ERR_WORKSPACE_TOO_LARGE,
                     "the run left more than %lld MB or %d names in it; write less, or raise "
                     "--workspace-mb or `workspace_mb` in the policy",
                     (long long)(files->policy->workspace_bytes / (int64_t)MIB), ENTRIES_MAX);
}

static int add_kept(const struct listing *before, const char *path, struct listing *all,
                    struct error *err)
{
    const struct entry *kept = listing_find(before, path);
    if (kept && listing_add(all, kept, err) < 0)
        return -1;
    size_t count;
    const struct entry *inner = listing_beneath(before, path, &count);
    for (size_t i = 0; i < count; i++)
        if (listing_add(all, &inner[i], err) < 0)
            return -1;
    return 0;
}

static void note_left_out(struct run_files *files, const struct secrets *secrets, const char *path)
{
    if (files->left_out_count++ >= LEFT_OUT_NAMED_MAX)
        return;
    AUTO_BUFFER struct buffer clean = secrets_redact(secrets, slice_of(path), false);
    struct slice shown = utf8_prefix(buffer_slice(&clean), LEFT_OUT_PATH_BYTES_MAX);
    strings_add_owned(&files->left_out, memory_copy(shown.data, shown.size));
}

/* A repository that lacks one object is broken, so all changes to its git folder are left out. The
 * paths of such folders become keys of `git_folders`. */
static void leave_out(struct run_files *files, const struct secrets *secrets, const char *path,
                      struct map *git_folders)
{
    size_t folder_size = compressed_git_folder_size(path);
    AUTO_FREE char *named = memory_copy(path, folder_size > 0 ? folder_size : strlen(path));
    if (folder_size == 0 || !map_put(git_folders, slice_of(named), files))
        note_left_out(files, secrets, named);
}

static bool lies_in_any(const struct map *folders, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (map_get(folders, (struct slice){ path, (size_t)(slash - path) }))
            return true;
    return false;
}

/* Puts each of `folders` in `all` back to its state before the run. */
static int restore_folders(const struct run_files *files, const struct map *folders,
                           struct listing *all, struct error *err)
{
    AUTO_LISTING struct listing left = *all;
    *all = (struct listing){ 0 };
    for (const struct entry *entry = left.entries; entry < left.entries + left.count; entry++) {
        if (lies_in_any(folders, entry->path))
            continue;
        if ((map_get(folders, slice_of(entry->path))
                 ? add_kept(&files->before, entry->path, all, err)
                 : listing_add(all, entry, err)) < 0)
            return -1;
    }
    return 0;
}

static int read_snapshot(struct run_files *files, const struct secrets *secrets,
                         struct listing *all, struct error *err)
{
    DONE(screening_done) struct screening screening = screening_new(secrets, &files->before);
    DONE(map_done) struct map git_folders = { 0 };
    AUTO_STREAM FILE *in = receiver_finish(files->snapshot, err);
    AUTO_ENTRY struct entry entry = { 0 };
    struct blob_store_item content;
    int status = -1;
    while (in && (status = receiver_next(files->snapshot, in, &entry, &content, err)) > 0) {
        struct entry listed = entry;
        int holds_secret = screening_finds_secret(&screening, &entry, &content, err);
        if (holds_secret < 0)
            return -1;
        if (holds_secret) {
            leave_out(files, secrets, entry.path, &git_folders);
            listed.kind = ENTRY_KEPT;
        } else if (entry.kind == ENTRY_FILE) {
            contents_add(&files->contents, &content);
            listed.note = content.digest.text;
        }
        if ((listed.kind == ENTRY_KEPT ? add_kept(&files->before, entry.path, all, err)
                                       : listing_add(all, &listed, err)) < 0)
            return too_large(files, err);
    }
    if (status < 0)
        return -1;
    if (text_equal(entry.note, ENTRY_STREAM_AT_LIMIT) ||
        (git_folders.count > 0 && restore_folders(files, &git_folders, all, err) < 0) ||
        all->bytes > files->policy->workspace_bytes)
        return too_large(files, err);
    return listing_seal(all, err);
}

static bool is_folder_of_unit(const struct run_files *files, const char *path)
{
    if (!*files->unit_tree.text)
        return false;
    AUTO_FREE char *own = path_join(files->unit_tree.text, path);
    struct stat status;
    return fstatat(files->transfers->store->fd, own, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static bool is_made_by_plan(const struct run_files *files, const struct strings *scaffold,
                            const struct entry *entry)
{
    return entry->kind == ENTRY_FOLDER && !listing_find(&files->before, entry->path) &&
           !map_get(&files->staged.folders, slice_of(entry->path)) &&
           (strings_contain(scaffold, entry->path) || is_folder_of_unit(files, entry->path));
}

/* Whether the entry is a folder that only the plan has made, and that holds nothing else. */
static bool is_scaffold(const struct run_files *files, const struct strings *scaffold,
                        const struct listing *all, const struct entry *entry)
{
    if (!is_made_by_plan(files, scaffold, entry))
        return false;
    size_t count;
    const struct entry *inner = listing_beneath(all, entry->path, &count);
    for (size_t i = 0; i < count; i++)
        if (!is_made_by_plan(files, scaffold, &inner[i]))
            return false;
    return true;
}

static int read_after(struct run_files *files, const struct strings *scaffold,
                      const struct secrets *secrets, struct error *err)
{
    AUTO_LISTING struct listing all = { 0 };
    listing_done(&files->after);
    strings_done(&files->left_out);
    files->left_out_count = 0;
    if (read_snapshot(files, secrets, &all, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++)
        if (!is_scaffold(files, scaffold, &all, &all.entries[i]) &&
            listing_add(&files->after, &all.entries[i], err) < 0)
            return -1;
    return 0;
}

static int announce(const struct run_files *files, const struct digest *listing, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    if (redis_connect(files->transfers->heads, &redis, err) < 0)
        return -1;
    return workspace_announce(&(struct workspaces){ redis, files->transfers->fleet },
                              files->lease.key, files->lease.owner.text, listing, err);
}

/* Keeps the order that reclaim.h relies on: the announcement, the listing, and then its files. */
static int upload(struct run_files *files, const struct blob_store_item *listing, struct error *err)
{
    DONE(map_done) struct map stored = { 0 };
    for (size_t i = 0; i < files->before.count; i++)
        if (files->before.entries[i].kind == ENTRY_FILE)
            map_put(&stored, slice_of(files->before.entries[i].note), files);
    AUTO_FREE struct blob_store_item *items = memory_zeroed(files->after.count + 1, sizeof *items);
    size_t count = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < files->after.count; i++) {
        const struct entry *entry = &files->after.entries[i];
        if (entry->kind == ENTRY_FILE && !map_put(&stored, slice_of(entry->note), files)) {
            items[count++] = *contents_find(&files->contents, entry->note);
            bytes += entry->size;
        }
    }

    struct blob_store *blobs = &files->contents.blobs;
    struct blob_store_item old = { .digest = files->lease.head.listing };
    if (contents_connect(&files->contents, err) < 0 ||
        (*old.digest.text && blob_store_find(blobs, &old, OLD_LISTING_KEEP_MS, err) < 0) ||
        (listing && (announce(files, &listing->digest, err) < 0 ||
                     contents_upload(&files->contents, listing, 1, 0, err) < 0)) ||
        contents_upload(&files->contents, items, count, 0, err) < 0)
        return -1;
    files->uploaded_bytes = bytes;
    return 0;
}

int revision_store(struct run_files *files, const struct strings *scaffold,
                   const struct secrets *secrets, struct error *err)
{
    files->next_head = (struct workspace){ 0 };
    if (read_after(files, scaffold, secrets, err) < 0)
        return -1;
    AUTO_BUFFER struct buffer bytes = listing_write(&files->after);
    const struct blob_store_item *listing =
        files->after.count > 0 ? contents_add_bytes(&files->contents, &bytes) : NULL;
    const struct workspace head = {
        .state = WORKSPACE_LIVE,
        .revision = files->lease.head.revision + 1,
        .listing = listing ? listing->digest : (struct digest){ "" },
        .bytes = files->after.bytes,
        .entries = (int64_t)files->after.count,
    };
    if (text_equal(head.listing.text, files->lease.head.listing.text))
        return 0;
    if (files->transfers->blobs && upload(files, listing, err) < 0)
        return -1;
    files->next_head = head;
    return 0;
}
