#include "producer/client/fleet/route.h"

#include <stdlib.h>

void route_done(struct route *route)
{
    free(route->topic);
    free(route->results_topic);
    policies_done(&route->policies);
    *route = (struct route){ 0 };
}

const char *route_bound_unit(const struct route *route)
{
    return route->policy ? route->policy->bound_unit : NULL;
}

int route_check_unbound(const struct route *route, struct error *err)
{
    if (!route_bound_unit(route))
        return 0;
    return error_set(err, ERR_USAGE,
                     "%.100s is bound to the unit %.100s, so its records are that unit's input, "
                     "and it runs no command; name a --topic that takes requests",
                     route->topic, route_bound_unit(route));
}
