/* Pauses and resumes a request topic for the whole fleet. Everything here blocks. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "shared/policy/policy.h"
#include "shared/record/pause.h"

/* Fills in the topics that are paused now. The caller releases them, even after a failure. */
int pauses_read(const struct fleet *fleet, struct pauses *pauses, struct error *err);

struct pause_order {
    const char *topic;
    bool is_paused;     /* False resumes the topic. */
    const char *reason; /* May be NULL. */
    /* The topics that the fleet is known to serve. Any other must have been read by a worker. */
    const struct policies *policies;
};

/* Audits the order, and then publishes it. Gives the record that holds afterwards, for the caller
 * to free. An order that would change nothing is not sent; it gives the record of the pause in
 * force, or else NULL. Fails with ERR_USAGE if the topic is not a request topic of the fleet. */
int pause_send(const struct fleet *fleet, const struct pause_order *order, struct json **ret_record,
               struct error *err);
