/* Schemas for our own documents, written as C tables. One walk checks a document against its table,
 * fills in defaults, and converts what people type for numbers and booleans ("30", 30.0, "yes"). */
#pragma once

#include "shared/format/json.h"
#include "shared/format/problems.h"

#define SHAPE_ERROR "shape_error"

enum shape_type {
    SHAPE_ANY,
    SHAPE_STRING,
    SHAPE_INTEGER,
    SHAPE_NUMBER, /* Becomes a double. */
    SHAPE_BOOLEAN,
    SHAPE_OBJECT, /* Has `members` and no other keys. */
    SHAPE_MAP,    /* An object with any keys, whose values are `items`. */
    SHAPE_LIST,
};

enum shape_rule {
    SHAPE_REQUIRED = 1 << 0,
    SHAPE_POSITIVE = 1 << 1,
    SHAPE_NOT_BLANK = 1 << 2,
    SHAPE_NO_NUL = 1 << 3,
    /* Text that can be a name, an argument or a path. */
    SHAPE_NAME = SHAPE_NOT_BLANK | SHAPE_NO_NUL,
};

struct shape {
    const char *key; /* A NULL key ends a table of members. */
    enum shape_type type;
    unsigned rules;
    /* JSON text for a member that is absent. "null" also permits null. A member without one, unless
     * required, is optional: null then counts as absent. */
    const char *fallback;
    const char *const *choices;
    size_t size_max; /* Bytes of a string, or items of a map or list. 0 sets no limit. */
    const struct shape *members;
    const struct shape *more_members;
    const struct shape *items; /* NULL admits anything. */
};

/* Rewrites `value` in place, and adds a SHAPE_ERROR for all that does not fit; `file` and `pointer`
 * say where it stands. Returns whether it fits. */
bool shape_apply(const struct shape *shape, struct json *value, const char *file,
                 const char *pointer, struct problems *problems);

/* The items of the commonest lists and maps. */
extern const struct shape shape_string;
extern const struct shape shape_name;
