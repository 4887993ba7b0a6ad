/* A run request: the value of a record on a request topic. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/format/json.h"
#include "shared/record/context.h"
#include "shared/record/envelope.h"
#include "shared/record/limits.h"

#define REQUEST_SCHEMA "runfleet.request/1"
/* Stands for `"dry_run": true`, also on a topic whose records are a unit's input. */
#define HEADER_DRY_RUN "runfleet-dry-run"
/* Marks a record as a whole request, so that a worker never takes it for the input of a bound
 * topic's unit. Its value is the results topic on which the sender would wait for the rejection. */
#define HEADER_SUBMITTED "runfleet-request"
/* The tenant that the sender means. A worker rejects the record if its topic is another's. */
#define HEADER_TENANT "runfleet-tenant"
#define REQUEST_ID_BYTES_MAX 256
/* The highest `keep_alive_seconds` that counts, in a request or a policy: a year. */
#define KEEP_ALIVE_SECONDS_MAX 31536000
#define LABELS_MAX 32
#define LABEL_BYTES_MAX 256
/* Rows of a terminal, and columns. */
#define REQUEST_WINDOW_MAX 1000

enum request_kind {
    KIND_UNIT,
    KIND_INLINE,
    KIND_EXEC,
    KIND_CODE,
    KIND_TOOL,
    KIND_COUNT
};
extern const char *const request_kind_names[];

struct liveness {
    bool is_wanted, has_stdin;
    int64_t rows, columns; /* Of its terminal; 0 if it has none. */
};

/* Zeroed, it is empty. Its const pointers point into `document`; it owns the others. */
struct request {
    struct json *document;
    enum request_kind kind;
    const struct json *body; /* The member that the kind names. */
    char *unit_id;           /* NULL unless the kind is `unit`. */
    int64_t unit_version;    /* 0 asks for the highest. */
    const struct json *input;
    const char *run_id;          /* NULL if it has none. */
    const char *idempotency_key; /* Likewise. */
    const struct json *labels;   /* Likewise. */
    struct limits limits;
    bool asks_for_network, refuses_network; /* Neither, unless it states `network_access`. */
    char *workspace;                        /* NULL if it names none. */
    int64_t keep_alive_ms;                  /* 0 unless it asks for its sandbox to stay. */
    bool ends_sandbox;                      /* Its `keep_alive_seconds` is 0. */
    bool runs_program, only_reads; /* It is no file tool; it is one that changes nothing. */
    struct digest input_blob;      /* "" unless the input is to be fetched. */
    bool allows_large_output;
    bool has_files;   /* It has `files` or `collect`. */
    bool names_blobs; /* Its input, or one of its files, is in the blob store. */
    bool moves_files; /* It has files, a workspace, an input blob or a large output. */
    bool is_dry;      /* It asks only whether it would be admitted. */
    bool is_element;  /* Of a `for_each` list, at `element_index`. */
    size_t element_index;
    struct context context;
    struct liveness live;
    int64_t deadline_ms;   /* INT64_MAX if it has none. */
    int64_t not_before_ms; /* 0 if it has none. */

    /* Only a bound topic's record sets these. */
    enum envelope_part input_part; /* What `input` is of the record's envelope. */
    int64_t delay_ms;              /* How long after the record's timestamp it is due. */
};

/* Both fail with ERR_INVALID_REQUEST. Even then `run_id` and `labels` are filled in where they are
 * sound, so that the sender can find the rejection. request_adopt() owns `document`.
 * request_decode() also takes a request in the envelope of a CloudEvent. */
int request_decode(struct slice bytes, struct request *request, struct error *err);
int request_adopt(struct json *document, struct request *request, struct error *err);
/* For HEADER_LARGE_OUTPUT. A command without files keeps its cut `stdout`, as that is no failure.
 */
void request_offer_large_output(struct request *request);
/* Takes that offer back from a request for a unit. */
void request_withdraw_large_output(struct request *request);
/* Makes the content of `input_blob` the input. Fails with ERR_INPUT_INVALID. */
int request_take_input(struct request *request, struct buffer *text, struct error *err);
void request_done(struct request *request);
/* Frees the tree, which may take forty times the record's bytes, and with it `body`, `input`,
 * `run_id` and `idempotency_key`. */
void request_shed(struct request *request);

/* Splits "ID@VERSION". Gives the id, and 0 for the version if none is named. */
char *request_split_unit(const char *reference, int64_t *ret_version);

/* Tells apart requests that must not share an idempotency key. It covers what runs and on what
 * input, files, workspace, mounts and secrets, but not the unit's version, the run id, labels,
 * limits, deadline or `not_before`, nor what an envelope tells of a record's delivery. */
struct digest request_hash(const struct request *request);

/* Names a side effect to Redis, and to whatever the unit calls. `unit_id` may be NULL. */
struct digest request_operation_key(const char *tenant, const char *unit_id,
                                    const char *idempotency_key);
