/* Holds a gzip stream against its checksums. This is the only module that knows zlib. */
#pragma once

#include "shared/base/buffer.h"

/* Gives the cause as static text, or NULL if `bytes` are sound or no gzip. It decompresses all of
 * them and keeps nothing, so the caller bounds the work. */
const char *gzip_find_damage(struct slice bytes);
