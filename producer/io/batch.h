/* The requests of one `submit`, from its flags or its file. All are checked before any is sent. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/settings/settings.h"

#define BATCH_BYTES_MAX (1024 * MIB)

struct batch_item {
    char *run_id;
    struct buffer value;
};

/* Zeroed, it is empty. */
struct batch {
    struct batch_item *items;
    size_t count;
    size_t bytes;
};

/* `unit` may be NULL. Gives at least one request, or fails with ERR_USAGE. */
int batch_read(const struct settings *settings, const char *unit, struct batch *batch,
               struct error *err);
void batch_done(struct batch *batch);
