/* How a request's input reaches a unit, in each input mode. */
#pragma once

#include "shared/unit/manifest.h"

#define INPUT_FILE_NAME "zeroth-input.json"

/* Zeroed, it is empty. */
struct injection {
    struct buffer stdin_bytes;
    struct strings arguments;
    struct strings variables;
    struct buffer file; /* The content of INPUT_FILE_NAME; empty if there is none. */
};

/* Fails with ERR_INPUT_INVALID unless the input is an object. */
int input_check_type(const struct json *input, struct error *err);
/* `file_path` is where the unit will find the file. Fails with ERR_INPUT_INVALID for input that the
 * mode cannot carry unchanged. */
int input_inject(enum input_mode mode, const struct json *input, const char *file_path,
                 struct injection *injection, struct error *err);
void injection_done(struct injection *injection);
