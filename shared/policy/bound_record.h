/* What one record of a bound topic stands for: nothing, one request, or a request for each element
 * of a list. No I/O happens here. */
#pragma once

#include "shared/policy/binding.h"
#include "shared/record/request.h"

#define ELEMENTS_MAX 10000

enum skip {
    SKIP_NONE,
    SKIP_TOMBSTONE,
    SKIP_WHEN,       /* It does not meet the policy's `when`. */
    SKIP_NO_ROUTE,   /* It meets the `when` of no route. */
    SKIP_EMPTY_LIST, /* The list of `for_each` has no element. */
};

/* Zeroed, it is empty. It lives no longer than its binding, and any thread may read it. */
struct bound_record {
    struct json *root; /* What pointers see: the decoded value, or its envelope. */
    const struct json *value;
    enum skip skip;
    const struct binding_route *route; /* NULL unless one matches. */
    char *idempotency_key;             /* NULL unless the route has `idempotency_key_from`. */
    size_t count;                      /* Of its requests. */
    const struct json **elements;      /* NULL without `for_each`. */
};

/* Gives the number of schemas that decoding the record may ask `binding->schemas` for. */
size_t bound_record_list_schemas(const struct binding *binding, const struct kafka_record *record,
                                 struct schema_id ret_ids[PART_COUNT]);

/* Decodes the record, and finds its route. Fails with ERR_INVALID_REQUEST, or with ERR_UNREACHABLE
 * while its schema cannot be had, which is no fault of the record. Whatever it returns,
 * bound_record_done() follows. */
int bound_record_open(const struct binding *binding, const struct kafka_record *record,
                      struct bound_record *self, struct error *err);
void bound_record_done(struct bound_record *self);
/* For the rejection of a record that did not open: makes a request that has only the record's
 * labels, or none if no route was found. request_done() follows. */
void bound_record_label(const struct bound_record *self, struct request *request);

/* Makes one of its `count` requests. With `for_each`, `input_from` and `labels_from` see the record
 * with that element in place of the list. Fails with ERR_INVALID_REQUEST, and fills in the labels
 * even then. Whatever it returns, request_done() follows. */
int bound_record_request(const struct bound_record *self, size_t index, struct request *request,
                         struct error *err);

/* The first of the conditions in `when` that the record does not meet, or NULL. */
const struct json *bound_record_find_unmet(const struct bound_record *self,
                                           const struct json *when);

/* Makes the first request that a record stands for, and returns 1; or 0 if the record is skipped.
 * It also fails for a request that was sent to the topic by mistake, and then fills in that
 * request, so that its sender can find the rejection. The tick of a schedule is a whole request on
 * any topic. Whatever it returns, request_done() follows. */
int bound_record_read(const struct binding *binding, const struct kafka_record *record,
                      struct request *request, struct error *err);

/* The run id or the idempotency key of an element, from that of its record. The caller frees it. */
char *element_name(const char *record_name, size_t index);
