/* Asking where topics end, again and again, with one client for all of them. Everything here blocks
 * for some seconds at most, and one thread at a time uses it. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/options.h"

struct kafka_ends;

int kafka_ends_open(const struct kafka_options *options, struct kafka_ends **ret_ends,
                    struct error *err);
void kafka_ends_free(struct kafka_ends *ends);
DEFINE_AUTO(struct kafka_ends *, kafka_ends_free)

/* Gives an array with the end of each partition. */
int kafka_ends_of_topic(struct kafka_ends *ends, const char *topic, struct json **ret_offsets,
                        struct error *err);
/* The end of partition 0 alone, which takes a single request. */
int kafka_end_of_first(struct kafka_ends *ends, const char *topic, int64_t *ret_offset,
                       struct error *err);
