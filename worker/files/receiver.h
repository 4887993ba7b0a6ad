/* Takes an entry stream from a sandbox into a spool, on a thread of its own. The run has had its
 * effect by then, so if the disk fails the entry stream moves to memory, and nothing of it is lost.
 */
#pragma once

#include "worker/environment/store.h"

struct receiver;

/* The sandbox is to write at most `limit_bytes` to *ret_inlet_fd, which the caller closes. Blocks.
 */
int receiver_open(const struct store *store, int64_t limit_bytes, struct receiver **ret_receiver,
                  int *ret_inlet_fd, struct error *err);
/* Call it once the sandbox has ended, and as often as need be. Gives the descriptor of the spool,
 * which stays the receiver's. Blocks. */
int receiver_finish(struct receiver *receiver, struct error *err);
void receiver_free(struct receiver *receiver);
