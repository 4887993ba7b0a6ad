/* Prints a result as it would be if a record had room for everything: what it has in blobs stands
 * in their place. The blobs are streamed, so it blocks. */
#pragma once

#include "producer/files/ferry.h"

/* Whether it refers to an output, or if `with_files` to a file. */
bool splice_is_needed(const struct json *result, bool with_files);
/* Prints one line of JSON. It has printed nothing if a blob is missing. */
int splice_print(struct ferry *ferry, const struct json *result, bool with_files,
                 struct error *err);
