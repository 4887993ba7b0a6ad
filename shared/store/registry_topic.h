/* Reads the topic on which units are published and revoked. Everything here blocks. */
#pragma once

#include "shared/kafka/reader.h"
#include "shared/unit/publication.h"

/* Which records count; see publication_read(). */
struct registry_topic_source {
    const char *fleet;
    const struct keyring *trusted;
};

int registry_topic_open(const struct kafka_options *kafka, const char *fleet,
                        struct kafka_reader **ret_reader, struct error *err);

/* Hands each valid record since the last call, up to the topic's end, over to `take`, which then
 * owns it. Invalid records are logged. */
int registry_topic_follow(struct kafka_reader *reader, const struct registry_topic_source *source,
                          void (*take)(struct publication *publication, void *context),
                          void *context, struct error *err);
