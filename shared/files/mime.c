#include "shared/files/mime.h"

#include <string.h>
#include <strings.h>

#include "shared/base/text.h"

#define SIGN(offset, bytes, type)                                                                  \
    {                                                                                              \
        offset, bytes, sizeof(bytes) - 1, type                                                     \
    }

struct sign {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *type;
};

static const struct sign of_binaries[] = {
    SIGN(0, "\x89PNG\r\n\x1a\n", "image/png"),
    SIGN(0, "\xff\xd8\xff", "image/jpeg"),
    SIGN(0, "GIF87a", "image/gif"),
    SIGN(0, "GIF89a", "image/gif"),
    SIGN(8, "WEBPVP8", "image/webp"),
    SIGN(8, "WAVEfmt ", "audio/wave"),
    SIGN(0, "OggS\0", "application/ogg"),
    SIGN(0, "\x1a\x45\xdf\xa3", "video/webm"),
    SIGN(0, "%PDF-", "application/pdf"),
    SIGN(0, "PK\x03\x04", "application/zip"),
    SIGN(0, "\x1f\x8b\x08", "application/gzip"),
    SIGN(0, "\x28\xb5\x2f\xfd", "application/zstd"),
    SIGN(0, "\3757zXZ\0", "application/x-xz"),
    SIGN(257, "ustar\0", "application/x-tar"),
    SIGN(257, "ustar  \0", "application/x-tar"),
    SIGN(0, "\0asm", "application/wasm"),
    SIGN(0, "\177ELF", "application/x-executable"),
    SIGN(0, "SQLite format 3\0", "application/vnd.sqlite3"),
    SIGN(0, "PAR1\x15", "application/vnd.apache.parquet"),
    SIGN(0, "\xff\xfe", "text/plain; charset=utf-16le"),
    SIGN(0, "\xfe\xff", "text/plain; charset=utf-16be"),
};
/* In any case, after white space. */
static const struct sign of_texts[] = {
    SIGN(0, "<!doctype html", "text/html; charset=utf-8"),
    SIGN(0, "<html", "text/html; charset=utf-8"),
    SIGN(0, "<svg", "image/svg+xml"),
    SIGN(0, "<?xml", "text/xml; charset=utf-8"),
};

static bool is_text(struct slice start)
{
    for (size_t i = 0; i < start.size; i++)
        if ((unsigned char)start.data[i] < ' ' &&
            (!start.data[i] || !strchr("\t\n\f\r\x1b", start.data[i])))
            return false;
    return utf8_is_valid(start);
}

const char *mime_sniff(struct slice start)
{
    for (size_t i = 0; i < ARRAY_LENGTH(of_binaries); i++) {
        const struct sign *sign = &of_binaries[i];
        if (start.size >= sign->offset + sign->size &&
            memcmp(start.data + sign->offset, sign->bytes, sign->size) == 0)
            return sign->type;
    }
    if (start.size >= MIME_SNIFF_BYTES)
        start = utf8_prefix(start, MIME_SNIFF_BYTES - 1); /* It may end within a character. */
    if (!is_text(start))
        return "application/octet-stream";

    struct slice text = text_trim(utf8_skip_mark(start));
    for (size_t i = 0; i < ARRAY_LENGTH(of_texts); i++)
        if (text.size >= of_texts[i].size &&
            strncasecmp(text.data, of_texts[i].bytes, of_texts[i].size) == 0)
            return of_texts[i].type;
    return "text/plain; charset=utf-8";
}
