#include "shared/files/listing.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

#define HEADING "runfleet-listing-1\n"
#define LINE_BYTES_MOST 64

int listing_add(struct listing *listing, const struct entry *entry, struct error *err)
{
    const char *note = entry->note ? entry->note : "";
    listing->stored_bytes += LINE_BYTES_MOST + strlen(entry->path) + strlen(note);
    if (listing->count == ENTRIES_MAX || listing->stored_bytes > LISTING_BYTES_MAX)
        return error_set(err, ERR_MALFORMED,
                         "there are more than %d files, folders and links, or their list takes "
                         "more than %zu MB",
                         ENTRIES_MAX, LISTING_BYTES_MAX / MIB);
    if ((listing->count & (listing->count - 1)) == 0)
        listing->entries = memory_resize(listing->entries, 2 * listing->count + 1, sizeof *entry);
    struct entry *copy = &listing->entries[listing->count++];
    *copy = *entry;
    copy->path = string_copy(entry->path);
    copy->note = string_copy(note);
    listing->bytes += entry->size;
    return 0;
}

/* The index of the first entry that is not before `path`. */
static size_t place_of(const struct listing *listing, const char *path)
{
    size_t low = 0;
    for (size_t high = listing->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(listing->entries[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct entry *listing_find(const struct listing *listing, const char *path)
{
    size_t i = place_of(listing, path);
    return i < listing->count && text_equal(listing->entries[i].path, path) ? &listing->entries[i]
                                                                            : NULL;
}

const struct entry *listing_beneath(const struct listing *listing, const char *folder,
                                    size_t *ret_count)
{
    AUTO_FREE char *first = string_format("%s/", folder);
    AUTO_FREE char *past = string_format("%s%c", folder, '/' + 1);
    size_t start = place_of(listing, first);
    *ret_count = place_of(listing, past) - start;
    return *ret_count > 0 ? &listing->entries[start] : NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

static bool is_sound(const struct listing *listing, const struct entry *entry)
{
    AUTO_FREE char *parent = path_parent(entry->path);
    const struct entry *folder = listing_find(listing, parent);
    if (!text_equal(parent, ".") && (!folder || folder->kind != ENTRY_FOLDER))
        return false;
    if (entry > listing->entries && text_equal(entry[-1].path, entry->path))
        return false;
    return entry->kind == ENTRY_FILE ? text_is_hex(entry->note, DIGEST_DIGITS)
                                     : entry->kind == (*entry->note ? ENTRY_LINK : ENTRY_FOLDER);
}

int listing_seal(struct listing *listing, struct error *err)
{
    if (listing->count > 0)
        qsort(listing->entries, listing->count, sizeof *listing->entries, compare_paths);
    for (size_t i = 0; i < listing->count; i++)
        if (!is_sound(listing, &listing->entries[i]))
            return error_set(err, ERR_MALFORMED,
                             "%.300s is listed twice, is damaged, or lies in no folder",
                             listing->entries[i].path);
    return 0;
}

void listing_done(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        entry_done(&listing->entries[i]);
    free(listing->entries);
    *listing = (struct listing){ 0 };
}

struct buffer listing_write(const struct listing *listing)
{
    struct buffer bytes = { 0 };
    FILE *out = memory_checked(open_memstream(&bytes.data, &bytes.size));
    fputs(HEADING, out);
    for (size_t i = 0; i < listing->count; i++)
        entry_write(out, &listing->entries[i]);
    if (fclose(out) != 0)
        memory_checked(NULL);
    bytes.capacity = bytes.size;
    return bytes;
}

int listing_read(struct slice bytes, struct listing *listing, struct error *err)
{
    if (!slice_starts_with(bytes, HEADING))
        return error_set(err, ERR_MALFORMED,
                         "it is no listing of files, or one of a later release");
    AUTO_STREAM FILE *in = memory_checked(fmemopen((char *)bytes.data, bytes.size, "r"));
    AUTO_ENTRY struct entry entry = { 0 };
    fseek(in, sizeof HEADING - 1, SEEK_SET);
    int status;
    while ((status = entry_read(in, &entry, err)) > 0)
        if (listing_add(listing, &entry, err) < 0)
            return -1;
    return status < 0 ? -1 : listing_seal(listing, err);
}
