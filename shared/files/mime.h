/* What a file is, going by its first bytes and never by its name. */
#pragma once

#include "shared/base/buffer.h"

#define MIME_SNIFF_BYTES 512

/* `start` is the whole file, or at least MIME_SNIFF_BYTES of it. */
const char *mime_sniff(struct slice start);
