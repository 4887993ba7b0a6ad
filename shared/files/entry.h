/* One file, folder or link of a workspace, and the form in which it is stored and sent: the line
 * "KIND MODE SIZE MODIFIED_NS PATH_BYTES NOTE_BYTES", then the path and the note. A name may hold
 * any byte but NUL and "/". Every error here is ERR_MALFORMED. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "shared/base/error.h"

#define ENTRY_PATH_BYTES_MAX 4000
#define ENTRY_NAME_BYTES_MAX 255
#define ENTRY_DEPTH_MAX 128
/* Of a workspace, and of whatever goes into one or comes out of it at once. */
#define ENTRIES_MAX 100000
/* No set-uid, set-gid or sticky bit travels. */
#define ENTRY_MODE_BITS 0777

enum entry_kind {
    ENTRY_FILE = 'f',
    ENTRY_FOLDER = 'd',
    ENTRY_LINK = 'l', /* Its note is its target. */
    /* The rest occur only in an entry stream. */
    ENTRY_COPY = 'c', /* To be copied from the path in its note. */
    ENTRY_KEPT = 'k', /* As it was before the run, with all that lies in it. */
    ENTRY_END = 'e',
};

/* Zeroed, it is empty. */
struct entry {
    enum entry_kind kind;
    unsigned mode;
    int64_t size;        /* 0 unless it is a file. */
    int64_t modified_ns; /* Likewise. 0 also stands for the moment when it is written. */
    char *path;          /* Relative and normalised. */
    char *note;          /* NULL stands for "". */
};

#define AUTO_ENTRY DONE(entry_done)

void entry_done(struct entry *entry);

/* Fails unless `path` is normalised, relative, not ".", and within the limits. */
int entry_check_path(const char *path, struct error *err);

/* Normalises a path as it was typed, and checks it so; but "." passes if it `may_be_top`. */
int entry_clean_path(const char *given, bool may_be_top, char **ret_path, struct error *err);

/* A failure shows in ferror(). */
void entry_write(FILE *out, const struct entry *entry);
/* Gives 1 with an entry whose path is checked, or 0 at the end of `in`. Any bytes are safe. */
int entry_read(FILE *in, struct entry *entry, struct error *err);

static inline void stream_close(FILE *stream)
{
    if (stream)
        fclose(stream);
}
DEFINE_AUTO(FILE *, stream_close)
#define AUTO_STREAM AUTO(stream_close)

/* A stream on a copy of `fd`, with which it shares its offset. Leaves the cause in errno. */
FILE *stream_open(int fd, const char *mode);
