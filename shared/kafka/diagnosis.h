/* What to do about a connection that failed, going by librdkafka's words for it. */
#pragma once

#include <stdbool.h>

#include "shared/base/strings.h"

struct diagnosis {
    bool is_refusal; /* Trying the same broker again would not help. */
    const char *remedy;
};

/* Gives NULL if `complaint` says nothing about TLS or SASL. */
const struct diagnosis *kafka_diagnose(const char *complaint, bool has_old_scram);

/* Whether `properties` ask for SCRAM, from a librdkafka whose SCRAM Kafka 4 refuses. `version` is
 * as rd_kafka_version() gives it. */
bool kafka_has_old_scram(const struct strings *properties, int version);
