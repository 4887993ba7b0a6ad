/* Everything that is wrong with a document, so that its author can fix it in one go. A zeroed
 * list is empty. */
#pragma once

#include <stddef.h>

#include "shared/base/error.h"

#define PROBLEMS_MAX 100

struct problem {
    char *file;       /* "" for a document that is not a file. */
    char *pointer;    /* A JSON Pointer; "" for the whole document. */
    const char *code; /* Stable snake_case. Static. */
    char *message;    /* The cause and the remedy. */
};

struct problems {
    struct problem *items;
    size_t count;
    size_t omitted; /* Those past PROBLEMS_MAX. */
};

#define AUTO_PROBLEMS DONE(problems_done)

void problems_add(struct problems *problems, const char *file, const char *pointer,
                  const char *code, const char *format, ...) PRINTF_LIKE(5, 6);

/* Grows with every problem, kept or not. */
size_t problems_total(const struct problems *problems);

/* Returns 0 if there is none. Otherwise fails with `code` and as many as the message holds. */
int problems_to_error(const struct problems *problems, enum error_code code, struct error *err);
void problems_done(struct problems *problems);
