#include "shared/format/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define MAGIC "\x1F\x8B\x08"
#define GZIP_ONLY (MAX_WBITS + 16)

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
    while (!damage && slice_starts_with(bytes, MAGIC))
        damage = check_member(&bytes);
    return damage;
}
