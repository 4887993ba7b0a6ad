/* An index of the verdicts on an audit trail, against which requests and results are checked. It
 * keeps some 300 bytes for each verdict. The elements of a record share its source, and are told
 * apart by their indexes. No I/O happens here. */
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
    struct map parents;    /* The records that ran as elements, by source and digest. */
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

/* A request that the group has committed. */
struct consumed_request {
    const struct kafka_record *record;
    /* For a copy on the deferred topic, what it stands for; otherwise NULL. */
    const struct kafka_record *opened;
    const struct policy *policy; /* For a copy, that of its origin. */
    bool has_every_result;       /* Its results topic has lost nothing to retention. */
};

/* These append to the array `findings` any number of {"finding", "topic", "partition", "offset",
 * "run_id", "message"}. Check all results before any request. */
void verdict_index_check_result(struct verdict_index *index, const struct kafka_record *record,
                                struct json *findings);
/* Fails with ERR_UNREACHABLE if the request has no verdict, and its schema cannot be had to tell
 * whether it needs one. */
int verdict_index_check_request(const struct verdict_index *index,
                                const struct consumed_request *request, struct json *findings,
                                struct error *err);
/* For a delayed request that the group has committed. Its own topic may have lost it. */
void verdict_index_check_delay(const struct verdict_index *index, const struct audited_delay *delay,
                               struct json *findings);
