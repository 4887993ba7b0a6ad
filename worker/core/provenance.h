/* Where a record comes from, and so which policy it runs under. A copy on the deferred topic stands
 * for a record of another topic. */
#pragma once

#include "shared/record/kafka_record.h"
#include "worker/core/generation.h"

struct provenance {
    const struct kafka_record *record; /* `opened`, or else the record that was read. */
    struct kafka_record *opened;       /* What a copy stands for; NULL for any other record. */
    const struct policy *policy;       /* Of the topic of `record`; NULL if this worker has none. */
    /* Gives the tenant and the results topic. It is `policy`, except for a record that cannot run
     * and whose sender could not see a rejection there: then it is that of the fleet's requests. */
    const struct policy *answered_under;
    struct generation *generation; /* Held once the run is being admitted. It has the policies. */
};

/* `record` must outlive the answer. */
struct provenance provenance_find(const struct policies *policies, const char *deferred_topic,
                                  const struct kafka_record *record);
/* Fails with ERR_INVALID_REQUEST unless there is a `policy`, and a record to read. */
int provenance_check(const struct provenance *provenance, struct error *err);
/* Whether its rejection goes to the results topic of a tenant whose record it is not. */
bool provenance_crosses_tenants(const struct provenance *provenance);
void provenance_done(struct provenance *provenance);
