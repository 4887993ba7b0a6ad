#include "shared/base/encoding.h"

#include <string.h>
#include <unicode/ucnv.h>
#include <unicode/ustring.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

#define LONGEST_MARK_BYTES 4
#define PIECE_UNITS 4096

static int convert(struct decoder *decoder, struct slice part, bool is_end, struct buffer *out,
                   struct error *err)
{
    if (!decoder->converter) {
        buffer_add_slice(out, part);
        return 0;
    }
    /* ICU converts by way of UTF-16, where no byte becomes more than one unit, and no unit more
     * than three bytes of UTF-8. */
    const char *at = part.size > 0 ? part.data : "";
    size_t left = part.size;
    UErrorCode status = U_ZERO_ERROR;
    do {
        UChar units[PIECE_UNITS + LONGEST_MARK_BYTES], *end = units;
        size_t size = left < PIECE_UNITS ? left : PIECE_UNITS;
        left -= size;
        ucnv_toUnicode(decoder->converter, &end, units + ARRAY_LENGTH(units), &at, at + size, NULL,
                       (UBool)(is_end && left == 0), &status);
        int32_t count = (int32_t)(end - units), written = 0;
        u_strToUTF8(buffer_reserve(out, 3 * (size_t)count), 3 * count, &written, units, count,
                    &(UErrorCode){ U_ZERO_ERROR });
        buffer_commit(out, (size_t)written);
    } while (left > 0 && U_SUCCESS(status));
    if (U_FAILURE(status))
        return error_set(err, ERR_MALFORMED,
                         "the text starts as %s, but is broken or cut short; save it again, as "
                         "UTF-8",
                         ucnv_getName(decoder->converter, &(UErrorCode){ U_ZERO_ERROR }));
    return 0;
}

/* Such a text has no mark. ICU would take "+/v8", with which a password may start, for UTF-7's. */
static bool starts_with_ascii(struct slice text)
{
    return text.size > 0 && text.data[0] != '\0' && (unsigned char)text.data[0] < 0x80;
}

/* Takes the byte order mark, if there is one, off the front of `text`. */
static int read_mark(struct decoder *decoder, struct slice *text, struct error *err)
{
    UErrorCode status = U_ZERO_ERROR;
    int32_t mark_size = 0;
    int32_t size = text->size < LONGEST_MARK_BYTES ? (int32_t)text->size : LONGEST_MARK_BYTES;
    const char *name = starts_with_ascii(*text)
                           ? NULL
                           : ucnv_detectUnicodeSignature(text->data, size, &mark_size, &status);
    decoder->has_started = true;
    if (!name && memchr(text->data, '\0', size < 2 ? (size_t)size : 2))
        return error_set(
            err, ERR_MALFORMED,
            "the text has a NUL byte near its start, as binary data or UTF-16 without a byte "
            "order mark does; save it as UTF-8");
    *text = slice_from(*text, (size_t)mark_size);
    if (!name || text_equal(name, "UTF-8"))
        return 0;
    if (!text_after(name, "UTF-16") && !text_after(name, "UTF-32"))
        return error_set(err, ERR_MALFORMED, "the text starts as %s; save it as UTF-8", name);
    decoder->converter = memory_checked(ucnv_open(name, &status));
    ucnv_setToUCallBack(decoder->converter, UCNV_TO_U_CALLBACK_STOP, NULL, NULL, NULL, &status);
    return 0;
}

int decoder_feed(struct decoder *decoder, struct slice part, struct buffer *out, struct error *err)
{
    bool is_end = part.size == 0;
    if (!decoder->has_started) {
        buffer_add_slice(&decoder->start, part);
        part = buffer_slice(&decoder->start);
        /* A short line that is typed, such as "{}", must not wait for more. */
        if (!is_end && part.size < (starts_with_ascii(part) ? 2 : LONGEST_MARK_BYTES))
            return 0;
        if (read_mark(decoder, &part, err) < 0)
            return -1;
    }
    return convert(decoder, part, is_end, out, err);
}

void decoder_done(struct decoder *decoder)
{
    ucnv_close(decoder->converter);
    buffer_done(&decoder->start);
    *decoder = (struct decoder){ 0 };
}

static int check_utf8(struct slice text, struct error *err)
{
    uint32_t character;
    for (size_t size, line = 1; text.size > 0; text = slice_from(text, size)) {
        size = utf8_decode(text, &character);
        if (size == 0 || character == '\0')
            return error_set(err, ERR_MALFORMED, "line %zu %s; save the file as UTF-8", line,
                             size == 0 ? "is not UTF-8" : "holds a NUL byte");
        line += character == '\n';
    }
    return 0;
}

int text_decode(struct buffer *text, struct error *err)
{
    DONE(decoder_done) struct decoder decoder = { .start = buffer_take(text) };
    if (decoder_feed(&decoder, (struct slice){ 0 }, text, err) < 0)
        return -1;
    return check_utf8(buffer_slice(text), err);
}

int text_file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    if (file_read(AT_FDCWD, path, limit, out, err) < 0)
        return -1;
    return text_decode(out, err) < 0 ? error_wrap(err, ERR_MALFORMED, "%s", path) : 0;
}
