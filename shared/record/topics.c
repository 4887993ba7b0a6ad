#include "shared/record/topics.h"

#include <stdio.h>
#include <string.h>

#define NAME_BYTES_MAX 230 /* Kafka allows 249; a fleet's name needs room for a suffix. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

int topic_check_name(const char *name, const char *what, struct error *err)
{
    size_t size = strspn(name, NAME_CHARACTERS);
    if (size > 0 && size <= NAME_BYTES_MAX && name[size] == '\0')
        return 0;
    return error_set(err, ERR_USAGE,
                     "%s \"%.80s\" must have 1 to %d letters, digits, dots, hyphens or underscores",
                     what, name, NAME_BYTES_MAX);
}

struct topic_name topic_name(const char *fleet, enum topic topic)
{
    static const char *const suffixes[TOPIC_COUNT] = {
        "requests", "results",  "audit",   "dead",   "units",     "control",
        "epoch",    "deferred", "delayed", "pauses", "schedules",
    };
    struct topic_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", fleet, suffixes[topic]);
    return name;
}
