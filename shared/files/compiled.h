/* Tells what a compiler or a linker has made from what a person has written. */
#pragma once

#include <stdbool.h>

#include "shared/base/buffer.h"

/* How many of a file's first bytes file_is_compiled() needs. */
#define COMPILED_SIGNATURE_BYTES 8

/* Goes by the first bytes, and by the extensions of formats that have no sure signature. */
bool file_is_compiled(const char *path, struct slice content);
