/* Text as editors and shells save it, to UTF-8: with a byte order mark, or as UTF-16 or UTF-32.
 * Without a mark, those two must start with an ASCII character. Other bytes pass as they are. */
#pragma once

#include <iconv.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"

/* For text that comes in parts. Zeroed, it is at the start. */
struct decoder {
    const char *encoding; /* NULL until the first bytes have told. */
    iconv_t converter;    /* NULL for UTF-8. */
    struct buffer pending;
    size_t offset; /* Of `pending` in the whole. */
};

/* Adds what it can to `out`. An empty part is the end. Fails with ERR_MALFORMED. */
int decoder_feed(struct decoder *decoder, struct slice part, struct buffer *out, struct error *err);
void decoder_done(struct decoder *decoder);

/* Decodes a whole text in place. */
int text_decode(struct buffer *text, struct error *err);
/* As file_read(), and then decodes. Blocks. */
int text_file_read(const char *path, size_t limit, struct buffer *out, struct error *err);
