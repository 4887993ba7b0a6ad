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
    const char *cause;
} texts[] = {
    { BYTES(CLEAN), .text = CLEAN },
    { BYTES("\xEF\xBB\xBF" CLEAN), .text = CLEAN },
    { BYTES("\xFF\xFE{\0\"\0\xE9\0\x3D\xD8\0\xDE\n\0"), .text = CLEAN },
    { BYTES("\xFE\xFF\0{\0\"\0\xE9\xD8\x3D\xDE\0\0\n"), .text = CLEAN },
    { BYTES("\xFF\xFE\0\0\xE9\0\0\0"), .text = "é" },
    { BYTES("\0\0\xFE\xFF\0\0\0\xE9"), .text = "é" },
    { BYTES(""), .text = "" },
    { BYTES("1"), .text = "1" },
    { BYTES("é"), .text = "é" },
    { BYTES("\xFF\xFE"), .text = "" },
    { BYTES("+/v8-password"), .text = "+/v8-password" }, /* UTF-7's mark. */
    { BYTES("\xFB\xEE\x28password"), .cause = "BOCU-1; save it as UTF-8" },
    { BYTES("\xFF\xFE\0\0\x3D\xD8\0\0"), .cause = "UTF-32LE, but is broken or cut short" },
    { BYTES("{\0}\0"), .cause = "without a byte order mark" },
    { BYTES("\0{\0}"), .cause = "without a byte order mark" },
    { BYTES("\0\0\0{\0\0\0}"), .cause = "without a byte order mark" },
    { BYTES("\xFF\xFE{\0}"), .cause = "UTF-16LE, but is broken or cut short" },
    { BYTES("\xFF\xFE\x3D\xD8}\0"), .cause = "UTF-16LE, but is broken or cut short" },
    { BYTES("\xFF\xFE\0\0\0\0\x11\0"), .cause = "UTF-32LE, but is broken or cut short" },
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
    } else {
        assert_contains(err.message, row->cause);
    }
}

/* Every third place where the decoder's own pieces could end lies within a surrogate pair. */
TEST(a_long_text_loses_no_character)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_BUFFER struct buffer expected = { 0 };
    buffer_add_text(&text, "\xFF\xFE");
    for (size_t i = 0; i < 10000; i++) {
        buffer_add(&text, "\xAC\x20\x3D\xD8\0\xDE", 6);
        buffer_add_text(&expected, "€😀");
    }
    struct error err;
    ASSERT_OK(text_decode(&text, &err));
    ck_assert(slice_equal(buffer_slice(&text), buffer_slice(&expected)));
}

static const struct {
    struct slice saved;
    const char *message;
} others[] = {
    { BYTES("a\ncaf\xE9"), "line 2 is not UTF-8; save the file as UTF-8" },
    { BYTES("\xEF\xBB\xBF\xE9"), "line 1 is not UTF-8; save the file as UTF-8" },
    { BYTES("ab\0c"), "line 1 holds a NUL byte; save the file as UTF-8" },
};

TEST_ROWS(a_whole_text_that_is_not_utf8_is_refused_by_its_line, others)
{
    struct error err;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_slice(&text, row->saved);
    ck_assert_int_eq(text_decode(&text, &err), -1);
    ck_assert_str_eq(err.message, row->message);
}
