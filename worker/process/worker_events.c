#include "worker/process/worker_events.h"

#include <string.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/version.h"

#define POLICIES_SHOWN_BYTES_MAX (256 * KIB)

struct json *worker_event_new(const char *name, const struct host *host,
                              const struct services *services)
{
    const struct policies *policies = host_policies(host);
    struct json *event = audit_event_new(name, clock_unix_ms());
    json_put_string(event, "worker", host->worker_name);
    json_put_string(event, "version", RUNFLEET_VERSION);
    json_put_string(event, "key_id", key_id(services->key));
    struct json *digests = json_add(event, "policy_digests", json_new_object());
    for (size_t i = 0; i < policies->count; i++)
        json_put_string(digests, policies->items[i].topic, policies->items[i].digest.text);
    return event;
}

void worker_event_add_policies(struct json *event, const struct host *host)
{
    const struct policies *policies = host_policies(host);
    struct json *shown = json_add(event, "policies", json_new_object());
    size_t size = 0;
    for (size_t i = 0; i < policies->count; i++) {
        AUTO_FREE char *text = json_print(policies->items[i].document, JSON_COMPACT);
        if ((size += strlen(text)) <= POLICIES_SHOWN_BYTES_MAX)
            json_add(shown, policies->items[i].topic, json_copy(policies->items[i].document));
    }
}
