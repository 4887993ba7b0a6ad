/* Finds a command's route. The tenant and the results topic come from the topic's policy if
 * `topics` has one, and otherwise from the flags. */
#pragma once

#include "producer/client/fleet/route.h"
#include "shared/settings/settings.h"

/* A command that uses a route takes these, and --fleet. */
#define ROUTE_SETTINGS SETTING_TOPIC, SETTING_TOPICS

enum route_use {
    ROUTE_TO_SEND,
    ROUTE_TO_LOOK, /* Without --topic, --tenant and --results-topic may be those of any topic. */
};

/* Fails with ERR_USAGE if `topics` is faulty, or a flag contradicts the topic's policy. The route
 * borrows from the settings. */
int route_find(const struct settings *settings, enum route_use use, struct route *route,
               struct error *err);
