/* Reads the newest records of a topic. It joins no group, and writes nothing. */
#pragma once

#include "shared/kafka/reader.h"

/* Shows the visitor the last `count` records, or all if the topic has fewer, oldest first.
 * Timestamps decide between partitions, and offsets within one. Blocks. */
int newest_visit(const struct kafka_options *options, const char *topic, size_t count,
                 kafka_visitor *visit, void *context, struct error *err);
