/* The requests that one command sends. All are checked before any is sent. */
#pragma once

#include "producer/options/request_flags.h"
#include "producer/options/resume_file.h"
#include "shared/policy/policy.h"

#define BATCH_BYTES_MAX (1024 * MIB)
/* Of one request as it stands in a file: room for the largest input, and as much again. */
#define BATCH_REQUEST_BYTES_MAX (256 * MIB)

struct batch_item {
    char *run_id;
    size_t line;     /* Where it starts in its file; 0 without one. */
    char *workspace; /* NULL if it names none. */
    bool wants_files_inline;
    bool is_dry;
    bool is_live;
    struct buffer value;
};

/* Zeroed, it is empty. */
struct batch {
    struct batch_item *items;
    size_t count;
    size_t bytes;
    struct bookmark bookmark; /* Of a --file. */
    /* These may be set: large outputs can be fetched; and the requests ask for them outright,
     * unless they say otherwise. */
    bool fetches, insists;
    bool is_dry; /* May be set: the requests ask only whether they would be admitted. */
    const struct policy *binding; /* May be set: they go to this bound topic, as bare input. */
};

#define AUTO_BATCH DONE(batch_done)

/* Adds a request that has a run id. If it is too large for a record, its input and its files go to
 * the blob store. A bad request is ERR_USAGE. */
int batch_add(struct batch *batch, struct blob_client *blobs, struct json *document,
              struct error *err);
/* Adds those of `submit`: those of --file, or else one for `unit`, which a binding may stand in
 * for. */
int batch_read(struct batch *batch, struct draft *draft, const char *unit, struct error *err);
void batch_done(struct batch *batch);
