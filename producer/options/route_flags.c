#include "producer/options/route_flags.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/run_id.h"
#include "shared/record/topics.h"
#include "shared/schema_registry/on_demand.h"

static char *choose_topic(const struct settings *settings, enum setting_id id, enum topic fallback)
{
    const char *given = settings_text(settings, id);
    return string_copy(given ? given
                             : topic_name(settings_text(settings, SETTING_FLEET), fallback).text);
}

/* To a worker, --tenant is part of a policy, and may clash with `topics`. Here it is only the
 * default for the fleet's own request topic. */
static int read_policies(const struct settings *settings, struct route *route, struct error *err)
{
    DONE(settings_done) struct settings few = { 0 };
    strings_add(&few.values[SETTING_FLEET], settings_text(settings, SETTING_FLEET));
    strings_add(&few.values[SETTING_TOPICS], settings_text(settings, SETTING_TOPICS));
    strings_add(&few.values[SETTING_TENANT], route->tenant);
    if (policies_read(&few, &route->policies, err) < 0)
        return -1;
    schemas_on_demand(settings, &route->policies);
    return 0;
}

/* Only a flag can contradict the policy. A variable, or a line of a file that the workers share,
 * was not written for this topic, so the policy silently wins. */
static int check_flag(const struct settings *settings, enum setting_id id, const char *topic,
                      const char *wanted, struct error *err)
{
    const char *given = settings_text(settings, id);
    if (!settings->by_flag[id] || text_equal(given, wanted))
        return 0;
    return error_set(err, ERR_USAGE,
                     "--%s %.100s contradicts the policy of %.100s, which says %.100s; leave the "
                     "flag out, or name another --topic",
                     setting_table[id].name, given, topic, wanted);
}

int route_find(const struct settings *settings, enum route_use use, struct route *route,
               struct error *err)
{
    enum setting_id tenant_id =
        settings->given[SETTING_ONLY_TENANT] ? SETTING_ONLY_TENANT : SETTING_TENANT;
    route->topic = choose_topic(settings, SETTING_TOPIC, TOPIC_REQUESTS);
    route->results_topic = choose_topic(settings, SETTING_RESULTS_TOPIC, TOPIC_RESULTS);
    route->tenant = settings_text(settings, tenant_id);
    route->only_tenant = settings->given[tenant_id] ? route->tenant : NULL;
    route->named_tenant = route->only_tenant;
    route->is_topic_named = settings->given[SETTING_TOPIC];
    if (route->only_tenant && !run_id_is_sound(slice_of(route->tenant)))
        return error_set(err, ERR_USAGE, "--tenant is UTF-8 text of 1 to %d bytes",
                         REQUEST_ID_BYTES_MAX);
    if (settings->given[SETTING_TOPICS] && read_policies(settings, route, err) < 0)
        return -1;
    const struct policy *policy = route->policy = policies_find(&route->policies, route->topic);
    if (!policy)
        return 0;

    bool overrules = route->is_topic_named || use == ROUTE_TO_SEND;
    if (overrules &&
        (check_flag(settings, tenant_id, route->topic, policy->tenant, err) < 0 ||
         check_flag(settings, SETTING_RESULTS_TOPIC, route->topic, policy->results_topic, err) < 0))
        return -1;
    if (overrules || !settings->given[tenant_id])
        route->tenant = policy->tenant;
    /* Workers may have the tenant of the fleet's own topic from a flag, which `topics` lacks. */
    if (route->named_tenant || policy != route->policies.items ||
        !text_equal(route->tenant, setting_table[SETTING_TENANT].fallback))
        route->named_tenant = route->tenant;
    if (route->is_topic_named)
        route->only_tenant = policy->tenant;
    if (overrules || !settings->given[SETTING_RESULTS_TOPIC]) {
        free(route->results_topic);
        route->results_topic = string_copy(policy->results_topic);
    }
    return 0;
}
