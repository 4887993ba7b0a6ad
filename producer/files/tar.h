/* The parts of a tar in POSIX's pax format, for writing one as a stream. No I/O happens here. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/files/entry.h"

/* A file's content follows its header, and then its padding. */
void tar_add_header(struct buffer *out, const struct entry *entry, int64_t modified_seconds);
struct slice tar_padding(int64_t size);
struct slice tar_end(void);
