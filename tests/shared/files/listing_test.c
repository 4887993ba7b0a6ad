#include "shared/files/listing.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/crypto/digest.h"
#include "tests/support/test.h"

/* Each word is a kind's letter and a path. */
static int make(const char *words, struct listing *listing, struct error *err)
{
    AUTO_STRINGS struct strings list = { 0 };
    strings_add_split(&list, words, ' ');
    struct digest digest = digest_of(slice_of("abc"));
    for (size_t i = 0; i < list.count; i++) {
        struct entry entry = { (enum entry_kind)list.items[i][0], 0644, .path = list.items[i] + 1 };
        entry.size = entry.kind == ENTRY_FILE ? 3 : 0;
        entry.note = entry.kind == ENTRY_FILE ? digest.text : entry.kind == ENTRY_LINK ? "to" : "";
        if (listing_add(listing, &entry, err) < 0)
            return -1;
    }
    return listing_seal(listing, err);
}

TEST(the_stored_form_never_changes)
{
    AUTO_LISTING struct listing listing = { 0 };
    struct error err;
    ASSERT_OK(make("ll fa/b da", &listing, &err));
    AUTO_BUFFER struct buffer bytes = listing_write(&listing);
    ck_assert_str_eq(buffer_text(&bytes),
                     "runfleet-listing-1\nd 420 0 0 1 0\naf 420 3 0 3 64\na/b"
                     "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
                     "l 420 0 0 1 2\nlto");
}

TEST(what_lies_beneath_a_folder_is_told_from_its_neighbours)
{
    AUTO_LISTING struct listing listing = { 0 };
    struct error err;
    ASSERT_OK(make("fa0 fa/z fa.c da/b fa/b/c da dempty", &listing, &err));
    size_t count;
    ck_assert_str_eq(listing_beneath(&listing, "a", &count)->path, "a/b");
    ck_assert_uint_eq(count, 3);
    ck_assert_ptr_null(listing_beneath(&listing, "empty", &count));
    ck_assert_ptr_null(listing_find(&listing, "a/c"));
    ck_assert_int_eq(listing.bytes, 12);
}

static const char *const unsound[] = { "fa fa", "fa da", "fa/b", "fa fa/b", "la fa/b", "ka", "ca" };

TEST_ROWS(an_entry_has_its_own_path_and_lies_in_a_folder, unsound)
{
    AUTO_LISTING struct listing listing = { 0 };
    struct error err;
    ASSERT_FAILS(make(*row, &listing, &err), ERR_MALFORMED, "listed twice");
}

TEST(the_number_of_entries_has_a_limit)
{
    AUTO_LISTING struct listing listing = { 0 };
    const struct entry entry = { ENTRY_FOLDER, .path = "a" };
    struct error err;
    while (listing_add(&listing, &entry, &err) == 0)
        continue;
    ck_assert_uint_eq(listing.count, ENTRIES_MAX);
}

static bool is_safe(const struct listing *listing, const struct entry *entry)
{
    AUTO_FREE char *parent = path_parent(entry->path);
    const struct entry *folder = listing_find(listing, parent);
    return entry_check_path(entry->path, &(struct error){ 0 }) == 0 &&
           (strcmp(parent, ".") == 0 || (folder && folder->kind == ENTRY_FOLDER));
}

TEST(whatever_is_read_of_damaged_bytes_is_safe_to_write)
{
    static const char letters[] = "./abdfl0129 \n";
    AUTO_LISTING struct listing original = { 0 };
    struct error err;
    ASSERT_OK(make("daa daa/bb faa/bb/a laa/l fbb ll", &original, &err));
    uint64_t seed = 11;
    size_t accepted = 0;
    for (size_t round = 0; round < 10000; round++) {
        AUTO_BUFFER struct buffer bytes = listing_write(&original);
        for (size_t edits = test_random(&seed, 3); edits > 0; edits--) {
            size_t place = test_random(&seed, bytes.size);
            bytes.data[place] = letters[test_random(&seed, sizeof letters)];
        }
        AUTO_LISTING struct listing listing = { 0 };
        if (listing_read(buffer_slice(&bytes), &listing, &err) < 0)
            continue;
        accepted++;
        for (size_t i = 0; i < listing.count; i++)
            if (!is_safe(&listing, &listing.entries[i]))
                ck_abort_msg("round %zu lets %s through", round, listing.entries[i].path);
    }
    ck_assert(accepted > 3000 && accepted < 9000);
}
