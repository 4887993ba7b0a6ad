/* Reads a file a line at a time. A byte order mark, CR, CRLF and blank lines change nothing. Every
 * error is ERR_USAGE. */
#pragma once

#include "shared/base/encoding.h"

#define LINE_BYTES_MAX (16 * MIB)

struct line_source {
    const char *name; /* The path to open; or, with `fd`, only what messages call the file. */
    int fd;           /* Borrowed, or -1. */
};

/* Zeroed, it is not open. */
struct line_file {
    const char *name;
    size_t number; /* Of the line that was given last. */

    int fd;
    struct decoder decoder;
    struct buffer bytes;
    size_t consumed;
    bool at_end;
};

int line_file_open(struct line_source source, struct line_file *file, struct error *err);
/* Returns 1 with a line, which lasts until the next call, or 0 at the end. */
int line_file_next(struct line_file *file, struct slice *ret_line, struct error *err);
void line_file_done(struct line_file *file);
