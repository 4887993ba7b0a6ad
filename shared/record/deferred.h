/* A copy on the fleet's deferred topic: a record that is to run again, with its key, value and
 * headers as they were, and after those a trailer that names its origin. No I/O happens here. */
#pragma once

#include "shared/record/kafka_record.h"

#define DEFERRED_SCHEMA "runfleet.deferred/1"
/* Workers read no other, however many the topic has. */
#define DEFERRED_PARTITION 0
/* On a copy: the dead letter or the receipt that an operator sent it again from. */
#define HEADER_REDRIVE "runfleet-redrive"

/* Both give a record for the caller to free(). */
/* The copy of `original` for the deferred `topic`. It keeps `run_id`, and `sent_from` becomes its
 * HEADER_REDRIVE. A copy of a copy names the first one's origin; if that cannot be read, as when a
 * later release wrote it, it goes out unchanged. */
struct kafka_record *deferred_copy(const struct kafka_record *original, const char *topic,
                                   const char *run_id, const char *sent_from);
/* The record that a copy stands for, at the place of its origin; or NULL if it is malformed. */
struct kafka_record *deferred_open(const struct kafka_record *copy);
