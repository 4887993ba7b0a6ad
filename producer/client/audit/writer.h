/* Writes an operator's action to the audit trail, as a sealed chain of its own. Everything here
 * blocks. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "shared/audit/chain.h"
#include "shared/kafka/writer.h"

/* Zeroed, it is not open. */
struct audit_writer {
    const struct fleet *fleet;
    struct key *key;
    struct kafka_writer *writer;
    struct topic_name topic;
    struct chain chain;
    bool may_end; /* The last record was acknowledged. */
};

/* Fails with ERR_USAGE if an operator's reason is too long, or is NULL or blank where it
 * `is_needed`. */
int audit_check_reason(const char *reason, bool is_needed, struct error *err);
/* Gives a new event that names the fleet's operator. */
struct json *audit_operator_event(const struct fleet *fleet, const char *name);

/* Fails if the fleet has no audit key. */
int audit_writer_open(const struct fleet *fleet, const struct kafka_options *kafka,
                      struct audit_writer *audit, struct error *err);
void audit_writer_done(struct audit_writer *audit);

/* Returns once the event and its seal are acknowledged. */
int audit_writer_record(struct audit_writer *audit, const struct json *event, struct error *err);
/* The same for an array of events, which share one seal. */
int audit_writer_record_all(struct audit_writer *audit, const struct json *events,
                            struct error *err);
/* Ends the chain, if it has begun, with a record of whether `status` is 0. Gives `status`. */
int audit_writer_end(struct audit_writer *audit, int status);
