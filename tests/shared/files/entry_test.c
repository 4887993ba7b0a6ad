#include "shared/files/entry.h"

#include <string.h>

#include "shared/base/buffer.h"
#include "tests/support/test.h"

static const char *const leaving[] = { "", ".", "..", "/a", "a/../b", "a//b", "a/", "./a" };

TEST_ROWS(a_path_is_plain_and_stays_inside, leaving)
{
    struct error err;
    ASSERT_FAILS(entry_check_path(*row, &err), ERR_MALFORMED, "relative path");
}

static const struct {
    size_t name_bytes, depth;
    bool fits;
} extents[] = {
    { 255, 1, true },  { 256, 1, false }, { 1, 128, true },
    { 1, 129, false }, { 199, 20, true }, { 200, 20, false },
};

TEST_ROWS(a_path_has_limits, extents)
{
    AUTO_BUFFER struct buffer path = { 0 };
    for (size_t i = 0; i < row->depth; i++)
        buffer_printf(&path, "%s%0*d", i > 0 ? "/" : "", (int)row->name_bytes, 0);
    struct error err;
    ck_assert_int_eq(entry_check_path(buffer_text(&path), &err), row->fits ? 0 : -1);
}

TEST(an_entry_comes_back_as_it_was_written)
{
    const struct entry file = { ENTRY_FILE, 0751, 5, INT64_MAX, "a b/\n\xff", "no\nte" };
    AUTO_STREAM FILE *stream = tmpfile();
    entry_write(stream, &file);
    rewind(stream);

    AUTO_ENTRY struct entry entry = { 0 };
    struct error err;
    ck_assert_int_eq(entry_read(stream, &entry, &err), 1);
    ck_assert_int_eq(entry.kind, file.kind);
    ck_assert_uint_eq(entry.mode, file.mode);
    ck_assert_int_eq(entry.size, file.size);
    ck_assert_int_eq(entry.modified_ns, file.modified_ns);
    ck_assert_str_eq(entry.path, file.path);
    ck_assert_str_eq(entry.note, file.note);
    ck_assert_int_eq(entry_read(stream, &entry, &err), 0);
}

static const char *const damaged[][2] = {
    { "x 420 0 0 1 0\na", "damaged" },          { "f 2541 0 0 1 0\na", "damaged" },
    { "f 420 -1 0 1 0\na", "damaged" },         { "d 493 1 0 1 0\na", "damaged" },
    { "f 420 0 0 2 0\na", "damaged" },          { "f 420 0 0 1\na", "damaged" },
    { "f 420 0 0 4001 0\na", "damaged" },       { "f", "damaged" },
    { "f 420 0 0 4 0\n../a", "relative path" },
};

TEST_ROWS(a_damaged_entry_is_refused, damaged)
{
    AUTO_STREAM FILE *in = fmemopen((char *)(*row)[0], strlen((*row)[0]), "r");
    AUTO_ENTRY struct entry entry = { 0 };
    struct error err;
    ASSERT_FAILS(entry_read(in, &entry, &err), ERR_MALFORMED, (*row)[1]);
}
