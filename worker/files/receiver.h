/* Receives the entry stream that a sandbox sends, on a thread of its own, and keeps it in a
 * temporary file. The run has had its effect by then, so if the disk fails the stream moves to
 * memory, and nothing is lost. Every function blocks. */
#pragma once

#include "shared/store/blob_store.h"
#include "worker/environment/store.h"

struct receiver;

/* The sandbox may write up to `limit_bytes` to *ret_inlet_fd, which the caller closes. */
int receiver_open(const struct store *store, int64_t limit_bytes, struct receiver **ret_receiver,
                  int *ret_inlet_fd, struct error *err);
/* Call it after the sandbox has ended, as often as needed. Gives a stream, which the caller closes,
 * that reads what was received from its start; or NULL. */
FILE *receiver_finish(struct receiver *receiver, struct error *err);
/* As entry_stream_next() on that stream, but skips a file's content and tells where it lies. */
int receiver_next(const struct receiver *receiver, FILE *in, struct entry *entry,
                  struct blob_store_item *ret_content, struct error *err);
void receiver_free(struct receiver *receiver);
