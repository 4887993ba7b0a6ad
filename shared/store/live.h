/* What a live run and those who watch it say to each other, in the blob store's Redis. live.lua has
 * the format. No I/O happens here. */
#pragma once

#include "shared/base/buffer.h"

/* The most in one entry of input or output. */
#define LIVE_CHUNK_BYTES (16 * KIB)

extern const char live_script[] __attribute__((visibility("hidden")));

/* The script's four keys, in this order. Zeroed, it is empty. */
struct live_keys {
    char *state, *output, *input, *ended;
};

struct live_keys live_keys_new(const char *fleet, const char *tenant, const char *run_id);
void live_keys_done(struct live_keys *keys);
