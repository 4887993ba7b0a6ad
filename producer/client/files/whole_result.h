/* Prints a result as it would be if a record had room for everything: what it has in blobs stands
 * in their place. The blobs are streamed, so it blocks. */
#pragma once

#include "producer/client/files/blob_client.h"

/* Whether it refers to an output, or if `with_files` to a file. */
bool whole_result_is_needed(const struct json *result, bool with_files);
/* Prints one line of JSON. It has printed nothing if a blob is missing. */
int whole_result_print(struct blob_client *blobs, const struct json *result, bool with_files,
                       struct error *err);
