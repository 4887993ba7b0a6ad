/* Writes a result as it would be if a record had room for everything: each reference to a blob is
 * replaced by the blob's content. The blobs are streamed, so it blocks. */
#pragma once

#include "producer/client/files/blob_client.h"

typedef void text_handler(struct slice text, void *context);

/* Whether the result's output is in a blob, or, if `with_files`, any of its files. */
bool whole_result_is_needed(const struct json *result, bool with_files);
/* Hands one line of JSON to `write`, piece by piece. Nothing is written if a blob is missing. */
int whole_result_write(struct blob_client *blobs, const struct json *result, bool with_files,
                       text_handler *write, void *context, struct error *err);
