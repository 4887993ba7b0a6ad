/* A file of requests as people save it. Its items are the same however a pipe cuts it up, come in
 * the order of their lines, and keep to the limit. */
#include "shared/record/sequence.h"
#include "tests/fuzz/fuzz.h"

#define ITEM_BYTES 200

static bool list_items(struct slice rest, size_t part_bytes, struct buffer *out)
{
    DONE(sequence_done) struct sequence sequence = { .limit = ITEM_BYTES };
    struct error err = { 0 };
    for (size_t line = 1; !sequence.at_end;) {
        struct slice part = { rest.data, rest.size < part_bytes ? rest.size : part_bytes };
        rest = slice_from(rest, part.size);
        int fed = sequence_feed(&sequence, part, &err);
        int status;
        for (struct sequence_item item; (status = sequence_next(&sequence, &item, &err)) > 0;) {
            REQUIRE(item.line >= line && item.text.size > 0 && item.text.size <= ITEM_BYTES + 1);
            line = item.line;
            buffer_printf(out, "\n%zu:%zu ", item.line, item.column);
            buffer_add_slice(out, item.text);
        }
        if (!fuzz_accepted(fed < 0 ? fed : status, &err, ERR_MALFORMED))
            return false;
    }
    return true;
}

void fuzz(struct slice input)
{
    AUTO_BUFFER struct buffer whole = { 0 };
    AUTO_BUFFER struct buffer in_parts = { 0 };
    bool is_sound = list_items(input, SIZE_MAX, &whole);
    REQUIRE(is_sound == list_items(input, 1 + input.size % 5, &in_parts));
    REQUIRE(slice_equal(buffer_slice(&whole), buffer_slice(&in_parts)));
}
