/* The words for what went wrong. Most failures are never shown, since they only rule out an
 * alternative, so a failure is a few pointers until the one that counts is put into words. */
#pragma once

#include "shared/format/json.h"

struct failure {
    const struct json *value;
    const char *keyword; /* NULL if a limit was reached. */
    /* $v stands for the value, $b for the bound, $n for the name, and $1 and $2 for the numbers. */
    const char *complaint;
    const struct json *bound;
    const char *name;
    size_t numbers[2];

    bool is_of_key;    /* It is the key of `value` that failed. */
    const char *among; /* The anyOf or oneOf of which this is the nearest miss, or NULL. */
    unsigned progress; /* The higher, the likelier that its alternative was the one meant. */
};

/* `root` is the value that was checked. Returns -1. */
int message_report(const struct failure *failure, const struct json *root, struct error *err);

/* Adds the JSON Pointer from `from` to `part`, and gives whether that lies within it. */
bool message_find_pointer(struct buffer *pointer, const struct json *from, const struct json *part);
/* Adds the JSON Pointer from `root` to `part`, made printable and short, or "the root". */
void message_add_location(struct buffer *out, const struct json *root, const struct json *part);
