/* The topics of a fleet. */
#pragma once

#include <stdbool.h>

#include "shared/base/error.h"

/* The most that a request or a result takes, which Kafka's default limit holds. */
#define RECORD_BYTES_MAX ((size_t)1000000)
/* Room for a usual result or audit event, so that its text is not moved as it grows. */
#define RECORD_USUAL_BYTES ((size_t)1400)
/* How many brokers should hold each partition. */
#define REPLICAS_WANTED 3

enum topic {
    TOPIC_REQUESTS,
    TOPIC_RESULTS,
    TOPIC_AUDIT,
    TOPIC_DEAD,
    TOPIC_UNITS,
    TOPIC_CONTROL,
    TOPIC_EPOCH,
    TOPIC_DEFERRED,
    TOPIC_DELAYED,
    TOPIC_PAUSES,
    TOPIC_SCHEDULES,
    TOPIC_COUNT,
};

struct topic_name {
    char text[250];
};

/* Fails with ERR_USAGE unless Kafka would accept `name`; `what` names it in the message. */
int topic_check_name(const char *name, const char *what, struct error *err);
struct topic_name topic_name(const char *fleet, enum topic topic);
