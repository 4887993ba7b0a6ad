/* The `code` of a request: blocks, listed or found in a text. No I/O happens here. */
#pragma once

#include "shared/format/shape.h"

#define CODE_BLOCKS_MAX 32

enum language {
    LANGUAGE_OTHER,
    LANGUAGE_PYTHON,
    LANGUAGE_BASH,
};

extern const struct shape code_members[];

/* Takes a value that has its shape, and gives [{"language", "code", "timeout_seconds"}]. Fails with
 * ERR_INVALID_REQUEST unless some block can run, and for a listed one that cannot. */
int code_blocks(const struct json *code, struct json **ret_blocks, struct error *err);

/* Gives LANGUAGE_OTHER for a block that "is_unclosed", as half a program must not run. */
enum language code_language(const struct json *block);
