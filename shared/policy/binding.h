/* A topic that is bound to a unit: each of its records is input, and not a request. */
#pragma once

#include "shared/format/shape.h"
#include "shared/record/kafka_record.h"
#include "shared/record/request.h"

/* The keys of a policy that make a binding. */
extern const struct shape binding_members[];

/* Fails with ERR_USAGE unless these keys of a policy, which has its shape, make sense together. */
int binding_check(const struct json *policy, struct error *err);

/* Makes the request that a record stands for, and returns 1; or 0 if the record is to be skipped,
 * as a tombstone is. Fails with ERR_INVALID_REQUEST. Whatever it returns, request_done() follows.
 */
int binding_decode(const struct json *policy, struct slice bytes, struct request *request,
                   struct error *err);
/* The same for a whole record. It also fails for a request that was sent to the topic by mistake,
 * and then fills in that request, so that its sender can find the rejection. The tick of a
 * schedule is a whole request on any topic. */
int binding_read(const struct json *policy, const struct kafka_record *record,
                 struct request *request, struct error *err);

/* How long after its timestamp a record of the topic is due. 0 without `delay_seconds`. */
int64_t binding_delay_ms(const struct json *policy);
