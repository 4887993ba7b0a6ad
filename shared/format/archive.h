/* The members of a tar (plain, gzip, bzip2, xz or zstd) or a zip that lies in memory. This is the
 * only module that knows libarchive. It writes no file and runs no program. */
#pragma once

#include <time.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"

enum member_kind {
    MEMBER_FILE,
    MEMBER_FOLDER,
    MEMBER_LINK,
};

struct archive_member {
    const char *path; /* UTF-8, relative, shorter than PATH_MAX, with no empty, . or .. part. */
    enum member_kind kind;
    bool executable; /* Only a file can be. */
    /* A file's bytes, or a link's target, which is UTF-8 and not empty. A NUL follows it. */
    struct slice content;
    struct timespec modified;
};

/* Members that are left out count too. */
struct archive_limits {
    size_t bytes; /* Of all contents as they are delivered, holes and hard links included. */
    size_t entries;
};

/* The member lasts until the call returns. A failure ends the unpacking, with the same error. */
typedef int archive_visitor(const struct archive_member *member, void *context, struct error *err);

/* Calls `visit` for each member in the archive's order. A hard link arrives as a copy of its
 * original. The root folder and what macOS adds (__MACOSX, ._*) are left out, and in a zip a
 * backslash separates folders. Names that a zip or a pax header marks as UTF-8 arrive composed
 * (NFC), whatever the locale. Holds up to `limits->bytes` in memory. Any thread may call it.
 *
 * Fails with ERR_MALFORMED, naming member, cause and remedy, for a path that is absolute, has ".."
 * or is not UTF-8; for a device, FIFO or socket; past either limit; and for an archive that is
 * empty, encrypted, damaged or cut short. Every checksum is checked.
 *
 * A failure may come after some visits, so the caller must be able to discard them. It also judges
 * repeated paths, paths through links and where links lead, and makes the folders that an archive
 * only implies. */
int archive_unpack(struct slice archive, const struct archive_limits *limits,
                   archive_visitor *visit, void *context, struct error *err);
