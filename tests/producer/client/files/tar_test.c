#include "producer/client/files/tar.h"

#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/format/archive.h"
#include "tests/support/test.h"

/* Every file holds "hi". Gives the tar's bytes. */
static struct buffer write_tar(const struct entry *entries, size_t count, bool finishes)
{
    AUTO_FREE char *folder = test_folder();
    AUTO_FREE char *path = path_join(folder, "a.tar");
    AUTO_TARGET struct target target = { 0 };
    struct tar *tar = NULL;
    struct error err;
    ASSERT_OK(target_open(&(struct destination){ .path = path }, &target, &err));
    ASSERT_OK(tar_new(&target, &tar, &err));
    for (size_t i = 0; i < count; i++) {
        ASSERT_OK(tar_add_entry(tar, &entries[i], 1, &err));
        if (entries[i].kind == ENTRY_FILE)
            ASSERT_OK(tar_add_content(tar, slice_of("hi"), &err));
    }
    if (finishes)
        ASSERT_OK(tar_finish(tar, &err));
    tar_free(tar);

    struct buffer bytes = { 0 };
    ASSERT_OK(target_commit(&target, 0600, &err));
    ASSERT_OK(file_read(AT_FDCWD, path, MIB, &bytes, &err));
    return bytes;
}

static bool holds(const struct buffer *bytes, const char *part)
{
    return memmem(bytes->data, bytes->size, part, strlen(part));
}

static int note_member(const struct archive_member *member, void *text, struct error *err)
{
    (void)err;
    buffer_printf(text, "%s=%s;", member->path, member->content.data);
    return 0;
}

/* Around the header's own room, and where a record's length gains a digit. */
static const int name_bytes[] = { 1, 99, 100, 101, 984, 985, 986, 989, 990, 991 };

TEST_ROWS(a_reader_finds_names_and_targets_of_any_length, name_bytes)
{
    AUTO_FREE char *path = string_format("%0*d", *row, 0);
    const struct entry entries[] = {
        { ENTRY_FILE, 0644, 2, .path = path },
        { ENTRY_LINK, 0777, .path = "é", .note = path },
    };
    AUTO_BUFFER struct buffer tar = write_tar(entries, ARRAY_LENGTH(entries), true);

    AUTO_BUFFER struct buffer found = { 0 };
    AUTO_FREE char *expected = string_format("%s=hi;é=%s;", path, path);
    struct error err;
    ASSERT_OK(archive_unpack(buffer_slice(&tar), &(struct archive_limits){ MIB, 9 }, note_member,
                             &found, &err));
    ck_assert_str_eq(buffer_text(&found), expected);
}

/* Composed, decomposed as on macOS, and not UTF-8. */
static char *const names[] = { "caf\xC3\xA9", "cafe\xCC\x81", "caf\xE9" };

TEST_ROWS(a_name_keeps_its_bytes, names)
{
    const struct entry file = { ENTRY_FILE, 0644, 2, .path = *row };
    AUTO_BUFFER struct buffer tar = write_tar(&file, 1, true);
    AUTO_FREE char *record = string_format(" path=%s\n", *row);
    ck_assert(holds(&tar, record));
    ck_assert_int_eq(holds(&tar, "hdrcharset=BINARY"), strcmp(*row, "caf\xE9") == 0);
}

TEST(a_size_past_the_headers_room_goes_into_a_record)
{
    const struct entry file = { ENTRY_FILE, 0644, INT64_C(1) << 33, .path = "a" };
    AUTO_BUFFER struct buffer tar = write_tar(&file, 1, false);
    ck_assert(holds(&tar, "19 size=8589934592\n"));
}

TEST(a_tar_that_is_not_finished_is_neither_filled_up_nor_ended)
{
    const struct entry file = { ENTRY_FILE, 0644, 9, .path = "a" };
    AUTO_BUFFER struct buffer tar = write_tar(&file, 1, false);
    ck_assert_uint_eq(tar.size, 512 + strlen("hi"));
}
