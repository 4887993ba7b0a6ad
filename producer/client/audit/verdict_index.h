/* An index of the verdicts on an audit trail, against which requests and results are checked. It
 * keeps some 300 bytes for each verdict. No I/O happens here. */
#pragma once

#include "producer/client/audit/delay_index.h"
#include "producer/client/audit/starts.h"
#include "shared/audit/verify.h"
#include "shared/base/map.h"
#include "shared/kafka/options.h"
#include "shared/policy/policy.h"

/* Zeroed, it is empty. */
struct verdict_index {
    struct map by_source;  /* Whether a result was seen. */
    struct map digests;    /* Of requests with their sources, and of results. */
    struct map lowest;     /* The first offset with a verdict, by topic and partition. */
    struct map copies;     /* The sources of deferred copies, by the digests of their results. */
    struct map redrives;   /* The sources of runs that were sent again, by tenant and run id. */
    struct map refusals;   /* `delivery_refused` records, by source and what was refused. */
    struct strings topics; /* Of the verdicts; for a copy, that of its origin. */
    struct json *expired;  /* Findings. */
    struct starts starts;
    struct delay_index delays;
    size_t verdicts;
};

/* Fits verifier_set_witness(). */
void verdict_index_take(const struct audit_entry *entry, bool is_evidence, void *context);
void verdict_index_done(struct verdict_index *index);

/* Both give a finding, {"finding", "topic", "partition", "offset", "run_id", "message"}, or NULL.
 * Check all results before any request. A request is one that the group has committed. For a copy
 * on the deferred topic, `policy` is its origin's and `opened` what it stands for; otherwise
 * `opened` is NULL. */
struct json *verdict_index_check_result(struct verdict_index *index,
                                        const struct kafka_record *record);
struct json *verdict_index_check_request(const struct verdict_index *index,
                                         const struct policy *policy, bool has_every_result,
                                         const struct kafka_record *record,
                                         const struct kafka_record *opened);
/* The same for a delayed request that the group has committed. Its own topic may have lost it. */
struct json *verdict_index_check_delay(const struct verdict_index *index,
                                       const struct audited_delay *delay);
