/* Finds the lines of the protocol in what a resident prints: {"ready": true}, and the answer to a
 * call. No I/O happens here.
 *
 * A line is only scanned, in linear time and without a tree, as this runs on the loop's thread. So
 * an answer that is found may still turn out to be no JSON.
 *
 * An answer may also come in pieces, between which anything may be printed. A piece ends a line: it
 * is the byte 0x1e, the id, "+" if more follow or else ".", and a part of the answer's text. */
#pragma once

#include "shared/base/buffer.h"

enum finding {
    FOUND_NOTHING,
    FOUND_LINE,
    FOUND_TOO_LONG, /* A line over the limit has the call's id, so it may have been the answer. */
};

/* Zeroed, it needs answer_reader_expect(). */
struct answer_reader {
    const char *id;
    size_t limit;
    struct buffer line; /* As far as it has come. After FOUND_LINE, the JSON object alone. */
    struct buffer pieces;
    bool is_too_long, too_long_has_id;
};

/* Forgets all that was read, and looks for the answer with `id`, which it borrows; or with NULL for
 * the line that says "ready". An answer is an object on a line of at most `limit` bytes. It has
 * that "id", and "output", "error" or nothing else. Text without a newline may stand before it. */
void answer_reader_expect(struct answer_reader *reader, const char *id, size_t limit);
/* Adds to `printed` all that is certainly not the expected line. Drops what follows that line. */
enum finding answer_reader_feed(struct answer_reader *reader, struct slice chunk,
                                struct buffer *printed);
/* At the end of the stream, a last line needs no newline. */
enum finding answer_reader_finish(struct answer_reader *reader, struct buffer *printed);
void answer_reader_done(struct answer_reader *reader);
