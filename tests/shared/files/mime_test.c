#include "shared/files/mime.h"

#include "tests/support/test.h"

#define TEXT "text/plain; charset=utf-8"
#define BINARY "application/octet-stream"
#define ROW(bytes, type)                                                                           \
    {                                                                                              \
        { bytes, sizeof(bytes) - 1 }, type                                                         \
    }

static const struct {
    struct slice start;
    const char *type;
} samples[] = {
    ROW("", TEXT),
    ROW("é\t\x1b[1m\r\n", TEXT),
    ROW("a\0b", BINARY),
    ROW("caf\xe9", BINARY),
    ROW("\x89PNG\r\n\x1a\n", "image/png"),
    ROW("\x89PNG", BINARY),
    ROW("RIFF1234WEBPVP8 ", "image/webp"),
    ROW("\3757zXZ\0", "application/x-xz"),
    ROW("\177ELF\2", "application/x-executable"),
    ROW("\xef\xbb\xbf\n <!DOCTYPE HTML>", "text/html; charset=utf-8"),
    ROW("<svg/>", "image/svg+xml"),
};

TEST_ROWS(the_type_goes_by_the_first_bytes, samples)
{
    ck_assert_str_eq(mime_sniff(row->start), row->type);
}

TEST_LOOP(text_may_be_cut_within_a_character, 4, NULL)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "%*s", _i, "");
    while (text.size < MIME_SNIFF_BYTES)
        buffer_add_text(&text, "\U0001F600");
    ck_assert_str_eq(mime_sniff((struct slice){ text.data, MIME_SNIFF_BYTES }), TEXT);
}
