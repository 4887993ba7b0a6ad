#include "shared/files/place.h"

#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/files/walk.h"
#include "tests/support/test.h"

/* Entries go into `top`, which lies beside the file outside/kept. */
struct site {
    int around_fd, top_fd;
    struct placement placement;
};

static struct site site_new(void)
{
    AUTO_FREE char *folder = test_folder();
    test_write(folder, "outside/kept", "kept");
    struct site site = { .around_fd = folder_open(AT_FDCWD, folder) };
    site.top_fd = folder_open_beneath(site.around_fd, "top", true);
    site.placement = placement_new(site.top_fd);
    return site;
}

static void site_done(struct site *site)
{
    AUTO_BUFFER struct buffer kept = { 0 };
    AUTO_STRINGS struct strings names = { 0 };
    AUTO_CLOSE int outside_fd = folder_open(site->around_fd, "outside");
    struct error err;
    ASSERT_OK(file_read(outside_fd, "kept", KIB, &kept, &err));
    ck_assert_str_eq(buffer_text(&kept), "kept");
    ck_assert(folder_list(outside_fd, &names) == 0 && names.count == 1);
    placement_done(&site->placement);
    fd_close(&site->top_fd);
    fd_close(&site->around_fd);
}

static int put(struct site *site, struct entry entry, struct error *err)
{
    if (entry.kind != ENTRY_FILE)
        return place_entry(&site->placement, &entry, err);
    AUTO_CLOSE int fd = place_file(&site->placement, &entry, err);
    if (fd < 0 || fd_write_all(fd, slice_of("new")) < 0)
        return -1;
    return place_seal(&site->placement, &entry, fd, err);
}

static enum walk_answer describe(const struct entry *entry, int parent_fd, const char *name,
                                 void *text, struct error *err)
{
    (void)parent_fd, (void)name, (void)err;
    buffer_printf(text, "%c %o %s %lld %lld %s\n", entry->kind, entry->mode, entry->path,
                  (long long)entry->size, (long long)entry->modified_ns,
                  entry->note ? entry->note : "-");
    return WALK_ON;
}

TEST(a_walk_finds_what_was_placed_even_in_a_read_only_folder)
{
    DONE(site_done) struct site site = site_new();
    struct error err;
    ASSERT_OK(put(&site, (struct entry){ ENTRY_FOLDER, 0550, .path = "a" }, &err));
    ASSERT_OK(put(&site, (struct entry){ ENTRY_FILE, 0741, 3, 5000000000, .path = "a/f" }, &err));
    ASSERT_OK(put(&site, (struct entry){ ENTRY_LINK, .path = "l", .note = "a" }, &err));
    ASSERT_OK(placement_finish(&site.placement, &err));
    ck_assert_int_eq(mkfifoat(site.top_fd, "pipe", 0600), 0);

    AUTO_BUFFER struct buffer text = { 0 };
    ASSERT_OK(walk(site.top_fd, ".", ".", describe, &text, &err));
    ck_assert_str_eq(buffer_text(&text),
                     "d 550 a 0 0 -\nf 741 a/f 3 5000000000 -\nl 777 l 0 0 a\n");
}

static const struct entry behind_link[] = {
    { ENTRY_FILE, 0644, .path = "link/kept" },
    { ENTRY_FILE, 0644, .path = "link/deeper/new" },
    { ENTRY_FOLDER, 0777, .path = "link" },
    { ENTRY_LINK, .path = "link/new", .note = "x" },
};

TEST_ROWS(nothing_is_written_through_a_link, behind_link)
{
    DONE(site_done) struct site site = site_new();
    struct error err;
    ASSERT_OK(put(&site, (struct entry){ ENTRY_LINK, .path = "link", .note = "../outside" }, &err));
    ASSERT_FAILS(put(&site, *row, &err), ERR_SYSTEM, "where it needs a folder");
}

TEST(a_file_replaces_a_link_of_either_kind_and_never_a_folder)
{
    DONE(site_done) struct site site = site_new();
    struct error err;
    ck_assert_int_eq(symlinkat("../outside/kept", site.top_fd, "soft"), 0);
    ck_assert_int_eq(linkat(site.around_fd, "outside/kept", site.top_fd, "hard", 0), 0);
    ck_assert_int_eq(mkdirat(site.top_fd, "folder", 0755), 0);
    ASSERT_OK(put(&site, (struct entry){ ENTRY_FILE, 0644, .path = "soft" }, &err));
    ASSERT_OK(put(&site, (struct entry){ ENTRY_FILE, 0644, .path = "hard" }, &err));
    ASSERT_FAILS(put(&site, (struct entry){ ENTRY_FILE, 0644, .path = "folder" }, &err), ERR_SYSTEM,
                 "directory");
}

TEST_LOOP(no_order_of_entries_writes_outside, 4, NULL)
{
    static char *const paths[] = {
        "a", "b", "kept", "a/a", "a/kept", "b/outside", "b/outside/kept"
    };
    static char *const targets[] = { "..", "../outside", "../../outside", "../outside/kept", "a" };
    static const enum entry_kind kinds[] = { ENTRY_FILE, ENTRY_FOLDER, ENTRY_LINK, ENTRY_LINK };
    uint64_t seed = (uint64_t)_i;
    for (size_t round = 0; round < 10; round++) {
        DONE(site_done) struct site site = site_new();
        for (size_t i = 0; i < 12; i++) {
            struct entry entry = { kinds[test_random(&seed, ARRAY_LENGTH(kinds))], .mode = 0755 };
            entry.path = paths[test_random(&seed, ARRAY_LENGTH(paths))];
            entry.note = targets[test_random(&seed, ARRAY_LENGTH(targets))];
            put(&site, entry, &(struct error){ 0 });
        }
    }
}
