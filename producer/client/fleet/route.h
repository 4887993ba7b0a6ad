/* The request topic that a call is about, with its tenant, its results topic and its policy. */
#pragma once

#include "shared/policy/policy.h"

/* Zeroed, it is empty. It owns the topics' names and `policies`, and borrows the rest. */
struct route {
    char *topic;
    bool is_topic_named; /* The user chose the topic; otherwise it is the fleet's own by default. */
    char *results_topic;
    const char *tenant;
    const char *named_tenant;    /* The same, or NULL if the tenant is only the default one. */
    const char *only_tenant;     /* Narrows a call that covers all tenants. NULL stands for all. */
    const struct policy *policy; /* The topic's, or NULL if it is not known. */
    struct policies policies;    /* May hold `policy`. */
};

#define AUTO_ROUTE DONE(route_done)

void route_done(struct route *route);

/* NULL unless the topic is known to be bound. */
const struct binding *route_binding(const struct route *route);
/* Fails with ERR_USAGE if the topic is known to be bound to a unit, and so runs no command. */
int route_check_unbound(const struct route *route, struct error *err);
