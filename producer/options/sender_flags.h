/* What the commands that send requests have in common. */
#pragma once

#include "producer/client/runs/sender.h"
#include "producer/options/route_flags.h"
#include "shared/settings/command.h"

#define SENDER_SETTINGS SETTING_WAIT_SECONDS, ROUTE_SETTINGS, SETTING_RESULTS_TOPIC, KAFKA_SETTINGS

/* Also takes the trace context from the environment. */
struct sender_options sender_from_flags(const struct settings *settings, bool waits);
/* Prints where the acknowledged requests lie. */
void print_sent_requests(const struct settings *settings, const struct sender *sender);
/* Ends the message of a failure to send or to receive with the command that says what became of
 * the first request without a result. Returns -1. */
int refer_to_status(const struct settings *settings, const struct sender *sender,
                    struct error *err);
