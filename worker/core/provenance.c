#include "worker/core/provenance.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/policy/admission.h"
#include "shared/record/deferred.h"
#include "shared/record/request.h"

/* Without the workers' --config, a sender waits on the fleet's own results topic. */
static bool waits_elsewhere(const struct kafka_record *record, const struct policy *policy)
{
    struct slice awaited = kafka_record_header(record, HEADER_SUBMITTED);
    return awaited.data && !slice_equal(awaited, slice_of(policy->results_topic));
}

struct provenance provenance_find(const struct policies *policies, const char *deferred_topic,
                                  const struct kafka_record *record)
{
    struct provenance provenance = { .record = record };
    if (text_equal(record->topic, deferred_topic) && (provenance.opened = deferred_open(record)))
        provenance.record = provenance.opened;
    provenance.policy = policies_find(policies, provenance.record->topic);
    bool is_misdirected = provenance.policy && provenance.policy->binding &&
                          waits_elsewhere(provenance.record, provenance.policy);
    provenance.answered_under =
        provenance.policy && !is_misdirected ? provenance.policy : &policies->items[0];
    return provenance;
}

int provenance_check(const struct provenance *provenance, struct error *err)
{
    if (provenance->policy)
        return admit_form(provenance->record, err);
    if (provenance->opened)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record is a copy from %.249s, for which this worker has no policy; "
                         "add that to `topics`, then `runfleet dead redrive` it",
                         provenance->record->topic);
    return error_set(err, ERR_INVALID_REQUEST,
                     "the record on %s is not a copy of " DEFERRED_SCHEMA "; if a later release "
                     "wrote it, upgrade the workers, then `runfleet dead redrive` it",
                     provenance->record->topic);
}

bool provenance_crosses_tenants(const struct provenance *provenance)
{
    return !provenance->policy ||
           !text_equal(provenance->policy->tenant, provenance->answered_under->tenant);
}

void provenance_done(struct provenance *provenance)
{
    generation_release(provenance->generation);
    free(provenance->opened);
    *provenance = (struct provenance){ 0 };
}
