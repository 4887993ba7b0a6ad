/* A node of a JSON tree. Only the files of this module include this.
 *
 * Every record is built as a tree and printed, so a node is one allocation, which holds its text
 * and any key of a usual length. */
#pragma once

#include "shared/format/json.h"

struct json {
    struct json *next;
    struct json *first, *last; /* Of an array or an object. */
    char *key;                 /* NULL, `short_key`, or an allocation of its own. */
    uint32_t key_size, text_size;
    uint8_t type; /* An enum json_type. */
    bool is_true;
    /* Plain text is printable ASCII with no quote or backslash, which every style writes as is. */
    bool has_plain_key, has_plain_text;
    char short_key[20];
    char text[]; /* Of a string or a number. */
};

/* The node has room for `text_size` bytes and a NUL. The caller sets every field, and never changes
 * `text_size` again. */
struct json *json_node_new(size_t text_size);
void json_node_free(struct json *node);
