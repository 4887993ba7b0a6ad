/* Turns the bytes of a file into UTF-8 text. A file is UTF-8 unless it starts with the byte order
 * mark of UTF-16 or UTF-32. ICU reads the mark and converts; nothing is guessed. Errors never quote
 * the text, which may be a password. This is the only module that knows ICU. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"

/* Decodes a text that comes in parts. A zeroed decoder is at the start of the text. */
struct decoder {
    bool has_started;             /* The mark is read, or there is none. */
    struct buffer start;          /* The first bytes, while they may be part of a mark. */
    struct UConverter *converter; /* NULL for UTF-8. */
};

/* Adds the text of `part` to `out`. An empty part is the end. UTF-8 passes unchecked, so that the
 * caller can refuse one bad line and go on. Fails with ERR_MALFORMED. */
int decoder_feed(struct decoder *decoder, struct slice part, struct buffer *out, struct error *err);
void decoder_done(struct decoder *decoder);

/* Decodes a whole text in place. Fails with ERR_MALFORMED unless the outcome is UTF-8 without NUL.
 * After a failure, `text` holds what could be decoded. */
int text_decode(struct buffer *text, struct error *err);
/* As file_read(), and then text_decode(). Blocks. */
int text_file_read(const char *path, size_t limit, struct buffer *out, struct error *err);
