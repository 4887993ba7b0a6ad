#include "shared/format/base64.h"

#include "tests/support/test.h"

/* From RFC 4648, and the two digits that are no letter or number. */
static const char *const pairs[][2] = {
    { "", "" },        { "f", "Zg==" },          { "fo", "Zm8=" },
    { "foo", "Zm9v" }, { "foobar", "Zm9vYmFy" }, { "\xFB\xFF", "+/8=" },
};

TEST_ROWS(bytes_are_encoded_and_decoded_behind_what_the_buffer_holds, pairs)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_char(&text, '>');
    base64_encode(&text, slice_of((*row)[0]));
    ck_assert_str_eq(text.data + 1, (*row)[1]);
    buffer_truncate(&text, 1);
    ck_assert(base64_decode(&text, (*row)[1]));
    ck_assert_str_eq(text.data + 1, (*row)[0]);
}

/* The bytes are NULL where the text is refused. */
static const char *const spellings[][2] = {
    { "Zg", "f" },   { " Zm\r\n9v\n", "foo" }, { "Zg=\n=\n", "f" }, { "-_8", "\xFB\xFF" },
    { "Z", NULL },   { "Zg==Zg==", NULL },     { "Zm9*", NULL },    { "Zm9v****", NULL },
    { "Zmé", NULL },
};

TEST_ROWS(what_tools_make_of_base64_is_read_and_nothing_else, spellings)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    ck_assert_int_eq(base64_decode(&bytes, (*row)[0]), (*row)[1] != NULL);
    if ((*row)[1])
        ck_assert_str_eq(buffer_text(&bytes), (*row)[1]);
}
