/* Finds blocks of code in a text: Markdown as people and models write it, or any text with
 * delimiters of its own. No I/O happens here. */
#pragma once

#include "shared/base/buffer.h"

/* Its owner sets all but `rest`. Without delimiters, the text is Markdown. */
struct fences {
    const char *text;
    const char *opener, *closer;
    const char *rest;
};

/* Its slices lie in the text. */
struct fenced {
    struct slice title, lines;
    size_t margin; /* How far a list or a quote has moved it to the right. */
    bool is_quoted, is_closed;
};

bool fences_next(struct fences *fences, struct fenced *ret_block);

/* The lines without their margin, and with LF for CRLF. */
struct buffer fenced_code(const struct fenced *block);
