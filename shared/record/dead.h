/* A dead letter: a record that could not be decoded, with its key, bytes and headers as they were,
 * and after those, headers that say where it was and what was wrong. */
#pragma once

#include "shared/kafka/record.h"

/* On a request without a run_id, this header gives it one. So a redrive keeps its id. */
#define HEADER_RUN_ID "runfleet-run-id"

struct dead_letter {
    const struct kafka_record *original;
    const char *run_id;
    const struct error *cause;
    bool omits_content; /* For a record that the dead-letter topic is too small for. */
};

/* For the caller to free(). */
struct kafka_record *dead_letter_record(const struct dead_letter *dead, const char *topic);
