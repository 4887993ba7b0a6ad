/* A dead letter: a record that could not be decoded or that kept killing workers, with its key,
 * bytes and headers as they were, and after those, headers that say where it was and what was
 * wrong. No I/O happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/record.h"

/* On a request that is sent again by an operator: says where it came from. */
#define HEADER_REDRIVE "runfleet-redrive"

struct dead_letter {
    const struct kafka_record *original;
    const char *run_id;
    const struct error *cause;
    bool omits_content; /* For a record that the dead-letter topic is too small for. */
};

/* Every record that these give is for the caller to free(). */
struct kafka_record *dead_letter_record(const struct dead_letter *dead, const char *topic);

/* Gives {"offset", "time", "run_id", "reason", "message", "source", "bytes", "content"}, or NULL
 * for a record that is not a dead letter. */
struct json *dead_letter_describe(const struct kafka_record *letter);
/* Tells a letter from any other, also on a topic that was made anew. The caller frees it. */
char *dead_letter_name(const struct kafka_record *letter);
/* The request in a letter that has a description, for the partition where it was. */
struct kafka_record *dead_letter_open(const struct kafka_record *letter);

/* A request that is to go out again: it keeps `run_id`, and names its `origin`. */
struct kafka_record *redrive_record(const struct kafka_record *original, const char *run_id,
                                    const char *origin);
