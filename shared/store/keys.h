/* The name of every key that a fleet has in Redis. Each macro gives a string for the caller to
 * free. These names are a stored format, so none can ever change. */
#pragma once

#include <string.h>

#include "shared/crypto/digest.h"

/* What stands for a tenant in a key: the first 32 hex digits of the SHA-256 of its name. */
static inline struct token tenant_scope(const char *tenant)
{
    struct token scope = { "" };
    memcpy(scope.text, digest_of(slice_of(tenant)).text, sizeof scope.text - 1);
    return scope;
}

/* Receipts, whose fields worker/redis/receipt.lua describes, and what shows that none is lost. */
#define receipt_key(fleet, operation_key) string_format("%s:receipt:%s", fleet, operation_key)
#define epoch_key(fleet) string_format("%s:epoch", fleet)
#define epoch_evictions_key(fleet) string_format("%s:epoch:evictions", fleet)
#define bookmark_key(fleet) string_format("%s:bookmark", fleet)
#define rerun_lock_key(fleet) string_format("%s:rerun", fleet)
/* `unit` is what unit_describe() gives. */
#define output_contract_key(fleet, unit)                                                           \
    string_format("%s:contract:%s", fleet, digest_of_json(unit).text)

/* Where workers stand in the request topics, and what a partition's next owner must know. */
#define origin_key(fleet, topic) string_format("%s:origin:%s", fleet, topic)
#define positions_key(fleet, topic) string_format("%s:positions:%s", fleet, topic)
#define handover_key(fleet, topic, number) string_format("%s:legacy:%s:%s", fleet, topic, number)

/* What workers show of themselves. Each index is a sorted set of its workers' keys. */
#define presence_index_key(fleet) string_format("%s:live", fleet)
#define pulse_index_key(fleet) string_format("%s:pulse", fleet)
#define waits_index_key(fleet) string_format("%s:waits", fleet)
#define indexed_worker_key(index, worker) string_format("%s:%s", index, worker)

/* The files of published units, and an upload of them that is not complete yet. */
#define blob_key(fleet, digest) string_format("%s:blob:%s", fleet, (digest)->text)
#define blob_partial_key(key, upload) string_format("%s:partial:%s", key, upload)

/* The blob store. `name` is "terms", "index", "reclaimed", or one of the two kinds of member. */
#define blob_store_key(fleet, name) string_format("%s:stash:%s", fleet, name)
#define blob_member(scope, digest) string_format("%s:%s", (scope).text, digest)
#define artifact_member(scope, name) string_format("artifact:%s:%s", (scope).text, name)

#define workspace_index_key(fleet) string_format("%s:workspaces", fleet)
#define workspace_key(fleet, tenant, name)                                                         \
    string_format("%s:workspace:%s:%s", fleet, tenant_scope(tenant).text, name)

/* The counters of `concurrency` and `throttle`, which worker/redis/limiter.lua describes. The 1 is
 * the version of their format. `scope` is a hash that stands for the quota and its owner, and
 * `key` a hash of the value at `key_from`, or "". */
#define quota_history_key(fleet) string_format("%s:quota:1:history", fleet)
#define quota_index_key(fleet, scope) string_format("%s:quota:1:%s:index", fleet, scope)
#define quota_places_key(fleet, scope, key)                                                        \
    string_format("%s:quota:1:%s:places:%s", fleet, scope, key)
#define quota_widest_key(fleet, scope, key)                                                        \
    string_format("%s:quota:1:%s:widest:%s", fleet, scope, key)
#define quota_senior_key(fleet, scope, key, limit, window_ms)                                      \
    string_format("%s:quota:1:%s:senior:%s:%lld:%lld", fleet, scope, key, (long long)(limit),      \
                  (long long)(window_ms))

/* The cache of builds. */
#define cache_index_key(fleet) string_format("%s:cache:index", fleet)
#define cache_cleared_key(fleet) string_format("%s:cache:cleared", fleet)
#define cache_entry_prefix(fleet) string_format("%s:cache:entry:", fleet)
#define cache_entry_key(fleet, key, signer)                                                        \
    string_format("%s:cache:entry:%s:%s", fleet, key, signer)

/* Live runs. live.lua also derives the key of the output from that of the state. */
#define live_state_key(fleet, tenant, run_id)                                                      \
    string_format("%s:live:%s:%s", fleet, tenant_scope(tenant).text,                               \
                  digest_of(slice_of(run_id)).text)
#define live_output_key(state_key) string_format("%s:output", state_key)
#define live_input_key(state_key) string_format("%s:input", state_key)
#define live_ended_key(fleet) string_format("%s:live:ended", fleet)
