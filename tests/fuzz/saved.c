/* A file of requests as people save it. Its text is the same however a pipe cuts it up, and its
 * values come to an end, each from a line that the text has. */
#include "producer/request/sequence.h"
#include "shared/base/encoding.h"
#include "tests/fuzz/fuzz.h"

static bool decode(struct slice rest, size_t part_bytes, struct buffer *out)
{
    DONE(decoder_done) struct decoder decoder = { 0 };
    struct error err = { 0 };
    struct slice part;
    do {
        part = (struct slice){ rest.data, rest.size < part_bytes ? rest.size : part_bytes };
        rest = slice_from(rest, part.size);
        if (!fuzz_accepted(decoder_feed(&decoder, part, out, &err), &err, ERR_MALFORMED))
            return false;
    } while (part.size > 0);
    return true;
}

static void read_values(struct slice text)
{
    struct sequence sequence = { .text = text };
    size_t last_line = 1;
    for (size_t i = 0; i < text.size; i++)
        last_line += text.data[i] == '\n' || text.data[i] == '\r';

    for (size_t count = 0, line = 1;; count++, line = sequence.line) {
        AUTO_JSON struct json *value = NULL;
        struct error err = { 0 };
        int status = sequence_next(&sequence, &value, &err);
        if (!fuzz_accepted(status, &err, ERR_MALFORMED) || status == 0)
            return;
        REQUIRE(value && count < text.size);
        REQUIRE(line <= sequence.line && sequence.line <= last_line);
    }
}

void fuzz(struct slice input)
{
    AUTO_BUFFER struct buffer whole = { 0 };
    AUTO_BUFFER struct buffer in_parts = { 0 };
    bool is_decoded = decode(input, SIZE_MAX, &whole);
    REQUIRE(is_decoded == decode(input, 1 + input.size % 5, &in_parts));
    if (!is_decoded)
        return;
    REQUIRE(slice_equal(buffer_slice(&whole), buffer_slice(&in_parts)));
    read_values(buffer_slice(&whole));
}
