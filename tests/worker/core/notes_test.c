#include "worker/core/notes.h"

#include <stdlib.h>

#include "tests/support/test.h"

#define PRINT "\"0123456789abcdef\""

TEST(a_million_open_neighbours_take_a_few_bytes)
{
    struct notes_writer writer = { .listed_limit = 1 };
    for (int64_t offset = 7; offset < 1000007; offset++)
        notes_writer_add(&writer, &(struct open_span){ offset, offset + 1, 2,
                                                       .fingerprint = { "0123456789abcdef" } });
    AUTO_JSON struct json *written = notes_writer_end(&writer, 7, 1000009);
    AUTO_FREE char *text = json_print(written, JSON_COMPACT);
    /* A reader that knows no spans takes nothing from `end` on for finished. */
    ck_assert_str_eq(text, "{\"base\":7,\"end\":8,\"open\":[[7," PRINT ",2]],"
                           "\"spans\":\"AL+EPQI=\",\"spans_end\":1000009}");

    struct notes_cursor cursor;
    struct notes *notes = notes_read(slice_of(text), &cursor);
    ck_assert_int_eq(notes->end, 1000009);
    notes_advance(&cursor);
    ck_assert(cursor.span.first == 8 && cursor.span.end == 1000007 && cursor.span.attempts == 2);
    notes_advance(&cursor);
    ck_assert(!notes_have_more(&cursor));
    notes_free(notes);
}

static const char *const damaged[] = {
    "{\"base\":1,\"end\":9,\"open\":[[3," PRINT ",0],[2," PRINT ",0]]}",
    "{\"base\":1,\"end\":9,\"open\":[[3]]}",
    "{\"base\":1,\"open\":[[3," PRINT ",0]]}",
    "{\"base\":1,\"end\":4,\"open\":[[3," PRINT ",0]],\"spans\":\"AAEA\"}",
    "{\"base\":1,\"end\":4,\"open\":[[3," PRINT ",0]],\"spans\":\"AAE=\",\"spans_end\":9}",
    "{\"base\":1,\"end\":4,\"open\":[[3," PRINT ",0]],\"spans\":\"AAkA\",\"spans_end\":9}",
    "{\"base\":1,\"end\":4,\"open\":[[3," PRINT ",0]],\"spans\":\"!\",\"spans_end\":9}",
};

TEST_ROWS(damaged_notes_say_nothing, damaged)
{
    ck_assert_ptr_null(notes_read(slice_of(*row), &(struct notes_cursor){ 0 }));
}
