#include "producer/client/files/download.h"

#include <string.h>
#include <sys/stat.h>

#include "producer/client/files/tar.h"
#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/place.h"
#include "shared/files/tree.h"

/* Writes a listing's entries in their order. Folders and links have no content to fetch, so they
 * are written as the files between them arrive. */
struct extraction {
    const struct entry *next, *end;
    const struct fleet *fleet;
    size_t prefix_bytes; /* How much is cut off the front of each path. */
    size_t refused;
    bool is_within_file;
    struct tar *tar;   /* NULL if the files go into a folder. */
    int64_t newest_ns; /* Folders and links get this time, so the same files give the same tar. */
    struct target target;       /* The tar, or else the current file. */
    struct placement placement; /* Unless it is a tar. */
};

static void extraction_done(struct extraction *extraction)
{
    tar_free(extraction->tar);
    target_done(&extraction->target);
    placement_done(&extraction->placement);
}

static int begin_entry(struct extraction *extraction, struct error *err)
{
    struct entry entry = *extraction->next;
    entry.path += extraction->prefix_bytes;
    if (entry.kind == ENTRY_LINK && !tree_link_stays_inside(entry.path, entry.note)) {
        fleet_notice(extraction->fleet, NOTICE_ERROR,
                     "the link %s is refused, as it leads out, to %s", entry.path, entry.note);
        extraction->refused++;
        return 0;
    }
    int64_t modified_ns = entry.kind == ENTRY_FILE ? entry.modified_ns : extraction->newest_ns;
    if (extraction->tar)
        return tar_add_entry(extraction->tar, &entry, modified_ns / NS_PER_SECOND, err);
    if (entry.kind != ENTRY_FILE)
        return place_entry(&extraction->placement, &entry, err);
    int parent_fd = place_parent(&extraction->placement, entry.path, err);
    return parent_fd < 0 ? -1 : target_open_in(parent_fd, entry.path, &extraction->target, err);
}

/* Writes all up to the content of the next file, or to the end. */
static int advance(struct extraction *extraction, struct error *err)
{
    for (; !extraction->is_within_file && extraction->next < extraction->end; extraction->next++) {
        if (begin_entry(extraction, err) < 0)
            return -1;
        extraction->is_within_file = extraction->next->kind == ENTRY_FILE;
    }
    return 0;
}

static int end_file(struct extraction *extraction, struct error *err)
{
    const struct entry *file = extraction->next - 1;
    extraction->is_within_file = false;
    if (extraction->tar)
        return 0;
    int status = target_commit(&extraction->target, file->mode, err);
    target_done(&extraction->target);
    return status;
}

static int receive(size_t index, struct slice chunk, bool is_last, void *context, struct error *err)
{
    (void)index;
    struct extraction *extraction = context;
    if (advance(extraction, err) < 0 ||
        (extraction->tar ? tar_add_content(extraction->tar, chunk, err)
                         : target_write(&extraction->target, chunk, err)) < 0)
        return -1;
    return is_last ? end_file(extraction, err) : 0;
}

static int extract(struct blob_client *blobs, struct extraction *extraction, struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct blob_store_item *items =
        memory_zeroed((size_t)(extraction->end - extraction->next) + 1, sizeof *items);
    for (const struct entry *entry = extraction->next; entry < extraction->end; entry++)
        if (entry->kind == ENTRY_FILE)
            items[count++] = blob_store_item_of(entry);
    if (blob_client_get(blobs, items, count, receive, extraction, err) < 0)
        return -1;
    return advance(extraction, err);
}

static int extract_as_tar(struct blob_client *blobs, struct extraction *extraction,
                          const struct destination *to, struct error *err)
{
    struct target *target = &extraction->target;
    for (const struct entry *entry = extraction->next; entry < extraction->end; entry++)
        if (entry->modified_ns > extraction->newest_ns)
            extraction->newest_ns = entry->modified_ns;
    if (target_open(to, target, err) < 0)
        return -1;
    if (target->writer.escapes)
        return error_set(err, ERR_USAGE, "a tar is not for a terminal; name a file, or use a pipe");
    if (tar_new(target, &extraction->tar, err) < 0 || extract(blobs, extraction, err) < 0 ||
        tar_finish(extraction->tar, err) < 0)
        return -1;
    return target_commit(target, to->usual_mode, err);
}

static int extract_into_folder(struct blob_client *blobs, struct extraction *extraction,
                               const char *path, struct error *err)
{
    AUTO_CLOSE int fd = extraction->placement.top_fd = target_open_folder(path, err);
    if (fd < 0 || extract(blobs, extraction, err) < 0)
        return -1;
    return placement_finish(&extraction->placement, err);
}

int download_blob(struct blob_client *blobs, const struct blob_store_item *item,
                  const struct destination *to, unsigned mode, struct error *err)
{
    AUTO_TARGET struct target target = { 0 };
    if (target_open(to, &target, err) < 0 ||
        blob_client_write_to(blobs, item, 0, &target.writer, err) < 0)
        return -1;
    return target_commit(&target, mode, err);
}

static bool names_folder(const char *target)
{
    struct stat status;
    return target && ((*target && target[strlen(target) - 1] == '/') ||
                      (stat(target, &status) == 0 && S_ISDIR(status.st_mode)));
}

/* `top` is NULL for all of the listing. */
static struct extraction choose(const struct listing *listing, const struct entry *top)
{
    struct extraction extraction = { listing->entries, .placement = placement_new(-1) };
    size_t count = listing->count;
    if (top && top->kind == ENTRY_FOLDER) {
        extraction.next = listing_beneath(listing, top->path, &count);
        extraction.prefix_bytes = strlen(top->path) + 1;
    } else if (top) {
        extraction.next = top;
        extraction.prefix_bytes = (size_t)(path_last(top->path) - top->path);
        count = 1;
    }
    extraction.end = count > 0 ? extraction.next + count : extraction.next;
    return extraction;
}

int download(struct blob_client *blobs, const struct listing *listing, const char *path,
             const struct destination *to, bool as_tar, struct error *err)
{
    const struct entry *top = listing_find(listing, path);
    if (!top && !text_equal(path, "."))
        return error_set(err, ERR_MALFORMED, "there is no %.300s in it", path);
    if (top && top->kind == ENTRY_LINK)
        return error_set(err, ERR_MALFORMED,
                         "%.200s is a link, to %.200s; ask for that, or for the link's folder",
                         path, top->note);
    if (top && top->kind == ENTRY_FILE && !as_tar && !names_folder(to->path)) {
        const struct blob_store_item item = blob_store_item_of(top);
        return download_blob(blobs, &item, to, top->mode, err);
    }
    if (!as_tar && !to->path)
        return error_set(err, ERR_USAGE, "a folder goes to standard output only with --tar");

    DONE(extraction_done) struct extraction extraction = choose(listing, top);
    extraction.fleet = blobs->fleet;
    if ((as_tar ? extract_as_tar(blobs, &extraction, to, err)
                : extract_into_folder(blobs, &extraction, to->path, err)) < 0)
        return -1;
    if (extraction.refused > 0)
        return error_set(err, ERR_MALFORMED, "all is written but the links that lead out: %zu",
                         extraction.refused);
    return 0;
}
