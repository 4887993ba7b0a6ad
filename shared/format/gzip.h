/* Reads the streams of gzip and zlib. This is the only module that knows zlib. */
#pragma once

#include <sys/types.h>

#include "shared/base/buffer.h"

#define GZIP_MAGIC "\x1F\x8B\x08"

/* Gives the cause as static text, or NULL if `bytes` are sound or no gzip. It decompresses all of
 * them and keeps nothing, so the caller bounds the work. */
const char *gzip_find_damage(struct slice bytes);

/* What is left to read of a part of a file. The descriptor is borrowed. */
struct file_range {
    int fd;
    off_t at, end;
};

/* Gives whether it wants more. The piece lasts until the call returns. */
typedef bool gzip_visitor(struct slice piece, void *context);

/* Passes on what the gzip or zlib stream at the start of `range` holds. Gives 1 at the stream's
 * end, where `range` then starts; 0 if the stream is damaged or cut short, or `visit` wants no
 * more; and -1, with errno, if the file cannot be read. Blocks. */
int gzip_read_stream(struct file_range *range, gzip_visitor *visit, void *context);
