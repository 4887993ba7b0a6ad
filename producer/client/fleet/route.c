#include "producer/client/fleet/route.h"

#include <stdlib.h>

void route_done(struct route *route)
{
    free(route->topic);
    free(route->results_topic);
    policies_done(&route->policies);
    *route = (struct route){ 0 };
}

const struct binding *route_binding(const struct route *route)
{
    return route->policy ? route->policy->binding : NULL;
}

int route_check_unbound(const struct route *route, struct error *err)
{
    if (!route_binding(route))
        return 0;
    return error_set(err, ERR_USAGE,
                     "%.100s is bound to %s, so its records are input, and it runs no command; "
                     "name a --topic that takes requests",
                     route->topic, binding_name_units(route_binding(route)).text);
}
