/* An idempotent producer. One thread uses it. */
#pragma once

#include "shared/kafka/options.h"

struct kafka_writer;

/* Blocks until the cluster answers, and fails unless all of `topics` exist. The first record to any
 * other topic may wait for a second. */
int kafka_writer_open(const struct kafka_options *options, const struct strings *topics,
                      struct kafka_writer **ret_writer, struct error *err);
/* The same for a cluster that has taken our records before. It neither blocks nor looks for the
 * topics, and waits for ACLs. */
int kafka_writer_start(const struct kafka_options *options, const struct strings *topics,
                       struct kafka_writer **ret_writer, struct error *err);
/* Drops what is not delivered, without reports. */
void kafka_writer_free(struct kafka_writer *writer);
DEFINE_AUTO(struct kafka_writer *, kafka_writer_free)

/* Copies the record, and never blocks: the caller bounds what is under way. */
void kafka_writer_send(struct kafka_writer *writer, const struct kafka_record *record,
                       struct delivery *delivery);

/* Readable when reports wait. */
int kafka_writer_fd(const struct kafka_writer *writer);
/* Hands out the reports, waiting up to `timeout_ms` for the first. An error is final. A
 * missing ACL is an error only until the first record is acknowledged. */
int kafka_writer_poll(struct kafka_writer *writer, int timeout_ms, struct error *err);

/* Whether every record has been reported. */
bool kafka_writer_is_idle(const struct kafka_writer *writer);
/* Whether to replace this writer: it has failed for good after working, or so many deliveries have
 * failed that its producer epoch may wrap around. */
bool kafka_writer_is_spent(const struct kafka_writer *writer);

/* Makes a missing ACL no error from the start. */
void kafka_writer_wait_for_acls(struct kafka_writer *writer);

/* For commands: sends one record and blocks until its report. Gives its offset. */
int kafka_writer_send_and_wait(struct kafka_writer *writer, const struct kafka_record *record,
                               int64_t *ret_offset, struct error *err);
/* The same, through a writer of its own. */
int kafka_send_one(const struct kafka_options *options, const struct kafka_record *record,
                   struct error *err);
/* Sends the records in their order, and blocks until each has its report in `deliveries`. Fails
 * unless all are acknowledged. */
int kafka_writer_send_all(struct kafka_writer *writer, struct kafka_record *const *records,
                          size_t count, struct delivery *deliveries, struct error *err);
/* Fails with a message about a delivery that was not acknowledged. */
int kafka_writer_explain(const struct kafka_writer *writer, const struct delivery *delivery,
                         struct error *err);
