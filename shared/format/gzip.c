#include "shared/format/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "shared/base/file.h"

#define GZIP_ONLY (MAX_WBITS + 16)
#define GZIP_OR_ZLIB (MAX_WBITS + 32)
/* Small, as a pack of git is a row of many short streams. */
#define READ_BYTES ((off_t)(8 * KIB))

/* Takes one member from the front of `rest`. */
static const char *check_member(struct slice *rest)
{
    z_stream stream = { 0 };
    int status = inflateInit2(&stream, GZIP_ONLY);
    while (status == Z_OK) {
        Bytef dropped[16 * KIB];
        uInt offered = (uInt)(rest->size < MIB ? rest->size : MIB);
        stream.next_in = (const Bytef *)rest->data;
        stream.avail_in = offered;
        stream.next_out = dropped;
        stream.avail_out = sizeof dropped;
        status = inflate(&stream, Z_NO_FLUSH);
        *rest = slice_from(*rest, offered - stream.avail_in);
    }
    inflateEnd(&stream);
    if (status == Z_STREAM_END)
        return NULL;
    return status == Z_DATA_ERROR ? "gzip's checksum does not match" : "gzip's data has no end";
}

const char *gzip_find_damage(struct slice bytes)
{
    const char *damage = NULL;
    while (!damage && slice_starts_with(bytes, GZIP_MAGIC))
        damage = check_member(&bytes);
    return damage;
}

static void stream_done(z_stream *stream)
{
    inflateEnd(stream);
}

int gzip_read_stream(struct file_range *range, gzip_visitor *visit, void *context)
{
    DONE(stream_done) z_stream stream = { 0 };
    AUTO_BUFFER struct buffer input = { 0 };
    int status = inflateInit2(&stream, GZIP_OR_ZLIB);
    while (status == Z_OK) {
        if (stream.avail_in == 0 && range->at < range->end) {
            off_t size = range->end - range->at < READ_BYTES ? range->end - range->at : READ_BYTES;
            buffer_truncate(&input, 0);
            if (fd_read_at(range->fd, range->at, (size_t)size, &input) < 0)
                return -1;
            range->at += size;
            stream.next_in = (const Bytef *)input.data;
            stream.avail_in = (uInt)size;
        }
        char output[32 * KIB];
        stream.next_out = (Bytef *)output;
        stream.avail_out = sizeof output;
        status = inflate(&stream, Z_NO_FLUSH);
        if (!visit((struct slice){ output, sizeof output - stream.avail_out }, context))
            return 0;
    }
    range->at -= stream.avail_in;
    return status == Z_STREAM_END;
}
