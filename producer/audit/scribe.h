/* A command's own chain on the audit trail. Everything here blocks. */
#pragma once

#include "shared/audit/chain.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

/* Zeroed, it is not open. */
struct scribe {
    struct key *key;
    struct kafka_writer *writer;
    struct topic_name topic;
    struct chain chain;
    bool may_end; /* The last record was acknowledged. */
};

/* Seals with the private key that the setting `key_id` names. */
int scribe_open(const struct settings *settings, enum setting_id key_id,
                const struct kafka_options *kafka, struct scribe *scribe, struct error *err);
void scribe_done(struct scribe *scribe);

/* An event that says who runs this command. */
struct json *scribe_event(const char *name);
/* Returns once the event and its seal are acknowledged. */
int scribe_record(struct scribe *scribe, const struct json *event, struct error *err);
/* Closes the chain, if it has begun, with whether `status` is 0. Gives `status`. */
int scribe_end(struct scribe *scribe, int status);
