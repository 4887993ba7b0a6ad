#include "producer/files/tar.h"

#include "shared/format/archive.h"
#include "tests/support/test.h"

static int note_member(const struct archive_member *member, void *text, struct error *err)
{
    (void)err;
    buffer_printf(text, "%s=%s;", member->path, member->content.data);
    return 0;
}

/* Around the header's own room, and where a record's length gains a digit. */
static const int name_bytes[] = { 1, 99, 100, 101, 984, 985, 986, 989, 990, 991 };

TEST_ROWS(another_reader_finds_names_and_targets_of_any_length, name_bytes)
{
    AUTO_FREE char *path = string_format("%0*d", *row, 0);
    AUTO_BUFFER struct buffer tar = { 0 };
    tar_add_header(&tar, &(struct entry){ ENTRY_FILE, 0644, 2, .path = path }, 1);
    buffer_add_text(&tar, "hi");
    buffer_add_slice(&tar, tar_padding(2));
    tar_add_header(&tar, &(struct entry){ ENTRY_LINK, 0777, .path = "é", .note = path }, 1);
    buffer_add_slice(&tar, tar_end());

    AUTO_BUFFER struct buffer found = { 0 };
    AUTO_FREE char *expected = string_format("%s=hi;é=%s;", path, path);
    struct error err;
    ASSERT_OK(archive_unpack(buffer_slice(&tar), &(struct archive_limits){ MIB, 9 }, note_member,
                             &found, &err));
    ck_assert_str_eq(buffer_text(&found), expected);
}

TEST(a_size_past_the_headers_room_goes_into_a_record)
{
    AUTO_BUFFER struct buffer tar = { 0 };
    tar_add_header(&tar, &(struct entry){ ENTRY_FILE, 0644, INT64_C(1) << 33, .path = "a" }, 1);
    ck_assert_str_eq(tar.data + 512, "19 size=8589934592\n");
}
