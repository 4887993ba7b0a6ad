/* Requests that are to be sent together. All are checked before any is sent. */
#pragma once

#include "producer/client/files/blob_client.h"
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
    int64_t not_before_ms; /* 0 unless it is delayed. */
    struct buffer value;
};

/* Zeroed, it is empty. */
struct batch {
    struct batch_item *items;
    size_t count;
    size_t bytes;

    /* The caller may set these before it adds a request. */
    bool fetches; /* The caller can fetch an output that is too large for a result. */
    bool insists; /* With `fetches`: a request gets `large_output`, unless it sets that. */
    bool is_dry;  /* The requests ask only whether they would be admitted. */
    const struct policy *binding; /* The requests go to this bound topic, as bare input. */
    const char *record_key;       /* The Kafka key that they will have there, or NULL. */
};

#define AUTO_BATCH DONE(batch_done)

/* Prepares a request, or a CloudEvent that holds one, for batch_add(): the request gets
 * `fallback_id` unless it has a run id. Gives the request within `document`, or NULL if that is no
 * object. */
int batch_open_document(struct json *document, const char *fallback_id, struct json **ret_request,
                        struct error *err);
/* Adds a request that has a run id. If it is too large for a record, its input and its files go to
 * the blob store. A bad request is ERR_USAGE. */
int batch_add(struct batch *batch, struct blob_client *blobs, struct json *document,
              struct error *err);
void batch_done(struct batch *batch);

#define REQUEST_NOT_TEXT                                                                           \
    "is not UTF-8, as a request must be; convert it, or pass such bytes in a file, with --put"

/* Fails with ERR_USAGE unless the text is UTF-8, which is all that a request can carry. */
int request_check_text(const char *text, struct error *err);
