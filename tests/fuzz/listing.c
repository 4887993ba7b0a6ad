/* Every entry of a listing lies in one of its folders, and writing it again is stable. */
#include "shared/files/listing.h"

#include <string.h>

#include "shared/base/path.h"
#include "tests/fuzz/fuzz.h"

static void require_reachable(const struct listing *listing, const struct entry *entry)
{
    REQUIRE(fuzz_path_stays_inside(entry->path));
    REQUIRE(listing_find(listing, entry->path) == entry);
    if (!strchr(entry->path, '/'))
        return;

    size_t count;
    AUTO_FREE char *path = path_parent(entry->path);
    const struct entry *parent = listing_find(listing, path);
    const struct entry *first = listing_beneath(listing, path, &count);
    REQUIRE(parent && parent->kind == ENTRY_FOLDER);
    REQUIRE(first <= entry && entry < first + count);
}

void fuzz(struct slice input)
{
    AUTO_LISTING struct listing listing = { 0 };
    struct error err = { 0 };
    if (!fuzz_accepted(listing_read(input, &listing, &err), &err, ERR_MALFORMED))
        return;
    for (size_t i = 0; i < listing.count; i++)
        require_reachable(&listing, &listing.entries[i]);

    AUTO_LISTING struct listing again = { 0 };
    AUTO_BUFFER struct buffer written = listing_write(&listing);
    REQUIRE(listing_read(buffer_slice(&written), &again, &err) == 0);
    AUTO_BUFFER struct buffer rewritten = listing_write(&again);
    REQUIRE(again.count == listing.count && again.bytes == listing.bytes);
    REQUIRE(slice_equal(buffer_slice(&written), buffer_slice(&rewritten)));
}
