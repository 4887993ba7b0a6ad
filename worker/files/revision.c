/* From a workspace's head to its files on this disk, and from what a run has left to the next head.
 */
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
#include "worker/files/spool.h"

/* Whoever has read a head may take this long to fetch its listing. */
#define OLD_LISTING_KEEP_MS (600 * MS_PER_SECOND)
#define LEFT_OUT_NAMED_MAX 20
#define LEFT_OUT_PATH_BYTES_MAX 200

int revision_fetch(struct run_files *run_files, struct error *err)
{
    const struct store *store = run_files->transfers->tree_cache->store;
    const struct digest *wanted = &run_files->lease.head.listing;
    AUTO_LISTING struct listing present = { 0 };
    struct digest digest;
    listing_done(&run_files->before);
    replica_read(store, &run_files->copy.key, &present, &digest);
    if (*wanted->text && text_equal(digest.text, wanted->text)) {
        run_files->before = present;
        present = (struct listing){ 0 };
        return 0;
    }

    struct blob_store *blob_store = NULL;
    if (*wanted->text && (supply_blob_store(&run_files->supply, &blob_store, err) < 0 ||
                          blob_store_load_listing(blob_store, wanted, &run_files->before, err) < 0))
        return -1;
    run_files->copy.bytes = replica_bytes(&run_files->before);
    int status = replica_update(store, &run_files->copy.key, &present, &run_files->before,
                                &run_files->supply, err);
    run_files->fetched_bytes = run_files->supply.fetched_bytes;
    return status;
}

static int too_large(const struct run_files *run_files, struct error *err)
{
    return error_set(err, ERR_WORKSPACE_TOO_LARGE,
                     "the run left more than %lld MB or %d names in it; write less, or raise "
                     "--workspace-mb or `workspace_mb` in the policy",
                     (long long)(run_files->policy->workspace_bytes / (int64_t)MIB), ENTRIES_MAX);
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

static void note_left_out(struct run_files *run_files, const struct secrets *secrets,
                          const char *path)
{
    if (run_files->left_out_count++ >= LEFT_OUT_NAMED_MAX)
        return;
    AUTO_BUFFER struct buffer clean = secrets_redact(secrets, slice_of(path), false);
    struct slice shown = utf8_prefix(buffer_slice(&clean), LEFT_OUT_PATH_BYTES_MAX);
    strings_add_owned(&run_files->left_out, memory_copy(shown.data, shown.size));
}

/* A repository that lacks one object is broken, so all changes to its git folder are left out.
 * `git_folders` has the paths of those as its keys. */
static void leave_out(struct run_files *run_files, const struct secrets *secrets, const char *path,
                      struct map *git_folders)
{
    size_t folder_size = compressed_git_folder_size(path);
    AUTO_FREE char *named = memory_copy(path, folder_size > 0 ? folder_size : strlen(path));
    if (folder_size == 0 || !map_put(git_folders, slice_of(named), run_files))
        note_left_out(run_files, secrets, named);
}

static bool lies_in_any(const struct map *folders, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (map_get(folders, (struct slice){ path, (size_t)(slash - path) }))
            return true;
    return false;
}

/* Makes `folders` in `all` what they were before the run. */
static int restore_folders(const struct run_files *run_files, const struct map *folders,
                           struct listing *all, struct error *err)
{
    AUTO_LISTING struct listing left = *all;
    *all = (struct listing){ 0 };
    for (const struct entry *entry = left.entries; entry < left.entries + left.count; entry++) {
        if (lies_in_any(folders, entry->path))
            continue;
        if ((map_get(folders, slice_of(entry->path))
                 ? add_kept(&run_files->before, entry->path, all, err)
                 : listing_add(all, entry, err)) < 0)
            return -1;
    }
    return 0;
}

static int read_snapshot(struct run_files *run_files, const struct secrets *secrets,
                         struct listing *all, struct error *err)
{
    DONE(screening_done) struct screening screening = screening_new(secrets, &run_files->before);
    DONE(map_done) struct map git_folders = { 0 };
    int fd = receiver_finish(run_files->snapshot, err);
    AUTO_STREAM FILE *in = fd < 0 ? NULL : spool_read(fd, err);
    AUTO_ENTRY struct entry entry = { 0 };
    struct blob_store_item content;
    int status = -1;
    while (in && (status = spool_next(in, fd, &entry, &content, err)) > 0) {
        struct entry listed = entry;
        int holds_secret = screening_finds_secret(&screening, &entry, &content, err);
        if (holds_secret < 0)
            return -1;
        if (holds_secret) {
            leave_out(run_files, secrets, entry.path, &git_folders);
            listed.kind = ENTRY_KEPT;
        } else if (entry.kind == ENTRY_FILE) {
            supply_add(&run_files->supply, &content);
            listed.note = content.digest.text;
        }
        if ((listed.kind == ENTRY_KEPT ? add_kept(&run_files->before, entry.path, all, err)
                                       : listing_add(all, &listed, err)) < 0)
            return too_large(run_files, err);
    }
    if (status < 0)
        return -1;
    if (text_equal(entry.note, ENTRY_STREAM_AT_LIMIT) ||
        (git_folders.count > 0 && restore_folders(run_files, &git_folders, all, err) < 0) ||
        all->bytes > run_files->policy->workspace_bytes)
        return too_large(run_files, err);
    return listing_seal(all, err);
}

static bool is_folder_of_unit(const struct run_files *run_files, const char *path)
{
    if (!*run_files->unit_tree.text)
        return false;
    AUTO_FREE char *own = path_join(run_files->unit_tree.text, path);
    struct stat status;
    return fstatat(run_files->transfers->tree_cache->store->fd, own, &status,
                   AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static bool is_made_by_plan(const struct run_files *run_files, const struct strings *scaffold,
                            const struct entry *entry)
{
    return entry->kind == ENTRY_FOLDER && !listing_find(&run_files->before, entry->path) &&
           !map_get(&run_files->staged_files.folders, slice_of(entry->path)) &&
           (strings_contain(scaffold, entry->path) || is_folder_of_unit(run_files, entry->path));
}

/* Whether it is a folder that only the plan has made, and that holds nothing else. */
static bool is_scaffold(const struct run_files *run_files, const struct strings *scaffold,
                        const struct listing *all, const struct entry *entry)
{
    if (!is_made_by_plan(run_files, scaffold, entry))
        return false;
    size_t count;
    const struct entry *inner = listing_beneath(all, entry->path, &count);
    for (size_t i = 0; i < count; i++)
        if (!is_made_by_plan(run_files, scaffold, &inner[i]))
            return false;
    return true;
}

static int read_after(struct run_files *run_files, const struct strings *scaffold,
                      const struct secrets *secrets, struct error *err)
{
    AUTO_LISTING struct listing all = { 0 };
    listing_done(&run_files->after);
    strings_done(&run_files->left_out);
    run_files->left_out_count = 0;
    if (read_snapshot(run_files, secrets, &all, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++)
        if (!is_scaffold(run_files, scaffold, &all, &all.entries[i]) &&
            listing_add(&run_files->after, &all.entries[i], err) < 0)
            return -1;
    return 0;
}

static int announce(const struct run_files *run_files, const struct digest *listing,
                    struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    if (redis_connect(run_files->transfers->heads, &redis, err) < 0)
        return -1;
    return workspace_announce(&(struct workspaces){ redis, run_files->transfers->fleet },
                              run_files->lease.key, run_files->lease.owner.text, listing, err);
}

/* In the order that reclaim.h relies on: the announcement, the listing, its files. */
static int upload(struct run_files *run_files, const struct blob_store_item *listing,
                  struct error *err)
{
    DONE(map_done) struct map stored = { 0 };
    for (size_t i = 0; i < run_files->before.count; i++)
        if (run_files->before.entries[i].kind == ENTRY_FILE)
            map_put(&stored, slice_of(run_files->before.entries[i].note), run_files);
    AUTO_FREE struct blob_store_item *items =
        memory_zeroed(run_files->after.count + 1, sizeof *items);
    size_t count = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < run_files->after.count; i++) {
        const struct entry *entry = &run_files->after.entries[i];
        if (entry->kind == ENTRY_FILE && !map_put(&stored, slice_of(entry->note), run_files)) {
            items[count++] = *supply_find(&run_files->supply, entry->note);
            bytes += entry->size;
        }
    }

    struct blob_store *blob_store = NULL;
    struct blob_store_item old = { .digest = run_files->lease.head.listing };
    if (supply_blob_store(&run_files->supply, &blob_store, err) < 0 ||
        (*old.digest.text && blob_store_find(blob_store, &old, OLD_LISTING_KEEP_MS, err) < 0) ||
        (listing && (announce(run_files, &listing->digest, err) < 0 ||
                     supply_upload(&run_files->supply, listing, 1, 0, err) < 0)) ||
        supply_upload(&run_files->supply, items, count, 0, err) < 0)
        return -1;
    run_files->uploaded_bytes = bytes;
    return 0;
}

int revision_store(struct run_files *run_files, const struct strings *scaffold,
                   const struct secrets *secrets, struct error *err)
{
    run_files->next_head = (struct workspace){ 0 };
    if (read_after(run_files, scaffold, secrets, err) < 0)
        return -1;
    AUTO_BUFFER struct buffer bytes = listing_write(&run_files->after);
    const struct blob_store_item *listing =
        run_files->after.count > 0 ? supply_add_bytes(&run_files->supply, &bytes) : NULL;
    const struct workspace head = {
        .state = WORKSPACE_LIVE,
        .revision = run_files->lease.head.revision + 1,
        .listing = listing ? listing->digest : (struct digest){ "" },
        .bytes = run_files->after.bytes,
        .entries = (int64_t)run_files->after.count,
    };
    if (text_equal(head.listing.text, run_files->lease.head.listing.text))
        return 0;
    if (run_files->transfers->blobs && upload(run_files, listing, err) < 0)
        return -1;
    run_files->next_head = head;
    return 0;
}
