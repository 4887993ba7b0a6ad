#include "shared/base/encoding.h"

#include "tests/support/test.h"

#define BYTES(text)                                                                                \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }
#define CLEAN "{\"é😀\n"

static const struct {
    struct slice saved;
    const char *text; /* NULL if it is refused. */
} texts[] = {
    { BYTES(CLEAN), CLEAN },
    { BYTES("\xEF\xBB\xBF" CLEAN), CLEAN },
    { BYTES("\xFF\xFE{\0\"\0\xE9\0\x3D\xD8\0\xDE\n\0"), CLEAN },
    { BYTES("{\0\"\0\xE9\0\x3D\xD8\0\xDE\n\0"), CLEAN },
    { BYTES("\xFE\xFF\0{\0\"\0\xE9\xD8\x3D\xDE\0\0\n"), CLEAN },
    { BYTES("\0{\0\"\0\xE9\xD8\x3D\xDE\0\0\n"), CLEAN },
    { BYTES("\xFF\xFE\0\0\xE9\0\0\0"), "é" },
    { BYTES("\0\0\0{\0\0\0}"), "{}" },
    { BYTES(""), "" },
    { BYTES("1"), "1" },
    { BYTES("\xFF\xFE"), "" },
    { BYTES("caf\xE9"), "caf\xE9" },
    { BYTES("\xFF\xFE{\0}"), NULL },
    { BYTES("\xFF\xFE\x3D\xD8}\0"), NULL },
};

TEST_ROWS(a_text_is_the_same_however_it_was_saved_and_parted, texts)
{
    struct error err;
    AUTO_BUFFER struct buffer whole = { 0 };
    buffer_add_slice(&whole, row->saved);
    ck_assert_int_eq(text_decode(&whole, &err), row->text ? 0 : -1);

    DONE(decoder_done) struct decoder decoder = { 0 };
    AUTO_BUFFER struct buffer parted = { 0 };
    int status = 0;
    for (size_t i = 0; i <= row->saved.size && status == 0; i++)
        status = decoder_feed(&decoder, (struct slice){ row->saved.data + i, i < row->saved.size },
                              &parted, &err);
    ck_assert_int_eq(status, row->text ? 0 : -1);
    if (row->text) {
        ck_assert_str_eq(buffer_text(&whole), row->text);
        ck_assert_str_eq(buffer_text(&parted), row->text);
    }
}
