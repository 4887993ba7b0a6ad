/* An entry stream in a file without a name, on its way between the worker and a sandbox. It blocks.
 */
#pragma once

#include "shared/store/blob_store.h"
#include "worker/environment/store.h"

/* Gives the descriptor of an empty one. */
int spool_new(const struct store *store, struct error *err);
/* Gives a stream that reads one from its start, or NULL. */
FILE *spool_read(int fd, struct error *err);
/* As entry_stream_next(), but passes over a file's content, and tells where in `fd` that lies. */
int spool_next(FILE *in, int fd, struct entry *entry, struct blob_store_item *ret_content,
               struct error *err);
