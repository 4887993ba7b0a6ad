#include "shared/base/encoding.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "shared/base/file.h"

#define TELLING_BYTES 4

/* In a pattern, "a" stands for any ASCII character but NUL. The first that fits counts. */
static const struct {
    const char *pattern;
    size_t size, mark_size;
    const char *name;
} encodings[] = {
    { "\xFF\xFE\0\0", 4, 4, "UTF-32LE" }, { "\0\0\xFE\xFF", 4, 4, "UTF-32BE" },
    { "\xFF\xFE", 2, 2, "UTF-16LE" },     { "\xFE\xFF", 2, 2, "UTF-16BE" },
    { "a\0a\0", 4, 0, "UTF-16LE" },       { "\0a\0a", 4, 0, "UTF-16BE" },
    { "a\0\0\0", 4, 0, "UTF-32LE" },      { "\0\0\0a", 4, 0, "UTF-32BE" },
    { "\xEF\xBB\xBF", 3, 3, "UTF-8" },    { "", 0, 0, "UTF-8" },
};

static bool fits(struct slice start, const char *pattern, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = i < start.size ? (unsigned char)start.data[i] : 0x80;
        if (pattern[i] == 'a' ? byte == 0 || byte >= 0x80 : byte != (unsigned char)pattern[i])
            return false;
    }
    return true;
}

static int begin(struct decoder *decoder, struct error *err)
{
    size_t i = 0;
    while (!fits(buffer_slice(&decoder->pending), encodings[i].pattern, encodings[i].size))
        i++;
    decoder->encoding = encodings[i].name;
    decoder->offset = encodings[i].mark_size;
    buffer_drop_front(&decoder->pending, encodings[i].mark_size);
    if (strcmp(decoder->encoding, "UTF-8") == 0)
        return 0;
    iconv_t converter = iconv_open("UTF-8", decoder->encoding);
    if ((intptr_t)converter == -1)
        return error_set(err, ERR_MALFORMED, "this host cannot read %s; save the text as UTF-8",
                         decoder->encoding);
    decoder->converter = converter;
    return 0;
}

static int convert(struct decoder *decoder, bool is_end, struct buffer *out, struct error *err)
{
    char *in = decoder->pending.data;
    size_t left = decoder->pending.size;
    size_t room = 2 * left;
    char *start = buffer_reserve(out, room);
    char *end = start;
    bool is_broken = left > 0 && iconv(decoder->converter, &in, &left, &end, &room) == (size_t)-1 &&
                     (errno != EINVAL || is_end);
    buffer_commit(out, (size_t)(end - start));
    decoder->offset += decoder->pending.size - left;
    buffer_drop_front(&decoder->pending, decoder->pending.size - left);
    if (is_broken)
        return error_set(err, ERR_MALFORMED,
                         "the text starts as %s, but is broken or cut short at byte %zu; save it "
                         "again, as UTF-8",
                         decoder->encoding, decoder->offset);
    return 0;
}

int decoder_feed(struct decoder *decoder, struct slice part, struct buffer *out, struct error *err)
{
    buffer_add_slice(&decoder->pending, part);
    struct slice start = buffer_slice(&decoder->pending);
    bool is_plain = start.size > 1 && fits(start, "aa", 2); /* A typed line must not wait. */
    if (!decoder->encoding && part.size > 0 && start.size < TELLING_BYTES && !is_plain)
        return 0;
    if (!decoder->encoding && begin(decoder, err) < 0)
        return -1;
    if (decoder->converter)
        return convert(decoder, part.size == 0, out, err);
    buffer_add_slice(out, buffer_slice(&decoder->pending));
    buffer_truncate(&decoder->pending, 0);
    return 0;
}

void decoder_done(struct decoder *decoder)
{
    if (decoder->converter)
        iconv_close(decoder->converter);
    buffer_done(&decoder->pending);
    *decoder = (struct decoder){ 0 };
}

int text_decode(struct buffer *text, struct error *err)
{
    DONE(decoder_done) struct decoder decoder = { .pending = buffer_take(text) };
    if (begin(&decoder, err) < 0)
        return -1;
    if (decoder.converter)
        return convert(&decoder, true, text, err);
    *text = buffer_take(&decoder.pending);
    return 0;
}

int text_file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    if (file_read(AT_FDCWD, path, limit, out, err) < 0)
        return -1;
    return text_decode(out, err) < 0 ? error_wrap(err, ERR_MALFORMED, "%s", path) : 0;
}
