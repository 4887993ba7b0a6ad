/* A command's own chain on the audit trail. Everything here blocks. */
#pragma once

#include "shared/audit/chain.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

/* Zeroed, it is not open. */
struct audit_writer {
    struct key *key;
    struct kafka_writer *writer;
    struct topic_name topic;
    struct chain chain;
    bool may_end; /* The last record was acknowledged. */
};

/* Seals with the private key that the setting `key_id` names. */
int audit_writer_open(const struct settings *settings, enum setting_id key_id,
                      const struct kafka_options *kafka, struct audit_writer *audit,
                      struct error *err);
void audit_writer_done(struct audit_writer *audit);

/* An event that says who runs this command. */
struct json *audit_writer_event(const char *name);
/* Returns once the event and its seal are acknowledged. */
int audit_writer_record(struct audit_writer *audit, const struct json *event, struct error *err);
/* Closes the chain, if it has begun, with whether `status` is 0. Gives `status`. */
int audit_writer_end(struct audit_writer *audit, int status);
