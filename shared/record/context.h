/* What travels around a request: the W3C trace context, and the envelope of a CloudEvent. No I/O
 * happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

#define HEADER_TRACEPARENT "traceparent"
#define HEADER_TRACESTATE "tracestate"
#define TRACEPARENT_BYTES 55
#define TRACESTATE_BYTES_MAX 512
#define EVENT_ATTRIBUTE_BYTES_MAX 1024

/* Zeroed, it is empty. */
struct context {
    char traceparent[TRACEPARENT_BYTES + 1]; /* "" unless there is a sound one. */
    char *tracestate;
    struct json *event; /* {"id", "source", "type"}, or NULL. */
};

/* Reads a record's headers: a trace, and an event in binary mode. What is unsound is passed over,
 * as the W3C has it. Values already in `context` stay. */
void context_read_headers(const struct kafka_record *record, struct context *context);

/* Fails with ERR_INVALID_REQUEST if the headers call it an event, and `context` has none. */
int context_check_event(const struct kafka_record *record, const struct context *context,
                        struct error *err);

/* Whether a value is an event in structured mode. */
bool context_is_envelope(const struct json *value);
void context_read_envelope(const struct json *envelope, struct context *context);
/* Takes the data out of an envelope. Fails with ERR_INVALID_REQUEST. */
int context_unwrap(struct json *envelope, struct json **ret_data, struct error *err);

/* Sets or removes `traceparent` and `cloudevent` in a result or an audit event. */
void context_describe(const struct context *context, struct json *record);
/* An idempotency key that all deliveries of the event share, or NULL. The caller frees it. */
char *context_event_key(const struct context *context);
void context_done(struct context *context);
