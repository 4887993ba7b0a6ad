/* The topic that a command is about, and what goes with it: the tenant, the results topic and the
 * binding. They come from the topic's policy if `topics` has one, and otherwise from the flags. */
#pragma once

#include "shared/policy/policy.h"

/* A command that uses a route takes these, and --fleet. */
#define ROUTE_SETTINGS SETTING_TOPIC, SETTING_TOPICS

enum route_use {
    ROUTE_TO_SEND,
    ROUTE_TO_LOOK, /* Without --topic, --tenant and --results-topic may be those of any topic. */
};

/* Zeroed, it is empty. It borrows from the settings. */
struct route {
    char *topic;
    char *results_topic;
    const char *tenant;
    const char *named_tenant; /* The same, or NULL if that is only the default. */
    /* For a command that covers all tenants unless it is given one, by --tenant or by a --topic
     * that has a policy. NULL stands for all. */
    const char *only_tenant;
    const struct policy *policy; /* NULL if it is not known. */
    struct policies policies;
};

#define AUTO_ROUTE DONE(route_done)

/* Fails with ERR_USAGE if `topics` is faulty, or a flag contradicts the topic's policy. */
int route_find(const struct settings *settings, enum route_use use, struct route *route,
               struct error *err);
void route_done(struct route *route);

/* The unit that the topic is known to be bound to, or NULL. */
const char *route_bound_unit(const struct route *route);
/* Fails with ERR_USAGE if the topic is known to be bound, and so runs no command. */
int route_check_unbound(const struct route *route, struct error *err);
