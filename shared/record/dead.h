/* A dead letter: a record that got no proper run and may deserve one, with its key, bytes and
 * headers as they were, and after those a trailer that says where it was and what was wrong. No I/O
 * happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

struct dead_letter {
    const struct kafka_record *original;
    const char *run_id;
    const struct error *cause;
    struct slice result; /* The result that Kafka refused, or null. */
    bool omits_content;  /* For a record that the dead-letter topic is too small for. */
};

/* Every record that these give is for the caller to free(). */
struct kafka_record *dead_letter_record(const struct dead_letter *dead, const char *topic);

/* Gives {"offset", "time", "run_id", "reason", "message", "source", "bytes", "content"}, and
 * "parent" for an element; or NULL for a record that is not a dead letter. */
struct json *dead_letter_describe(const struct kafka_record *letter);
/* Tells a letter from any other, also on a topic that was made anew. The caller frees it. */
char *dead_letter_name(const struct kafka_record *letter);
/* The request in a letter that has a description, at the place where it was. */
struct kafka_record *dead_letter_open(const struct kafka_record *letter);
