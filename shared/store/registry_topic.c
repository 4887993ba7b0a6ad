#include "shared/store/registry_topic.h"

#include <inttypes.h>

#include "shared/base/log.h"
#include "shared/record/topics.h"

int registry_topic_open(const struct kafka_options *kafka, const char *fleet,
                        struct kafka_reader **ret_reader, struct error *err)
{
    struct topic_name topic = topic_name(fleet, TOPIC_UNITS);
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(kafka, topic.text, READ_FROM_START, &reader, err) < 0)
        return -1;
    AUTO_JSON struct json *ends = kafka_reader_ends(reader);
    if (json_count(ends) != 1)
        return error_set(err, ERR_SYSTEM,
                         "%s has %zu partitions, so nobody could tell which publish came first; "
                         "create it with one",
                         topic.text, json_count(ends));
    *ret_reader = TAKE(reader);
    return 0;
}

int registry_topic_follow(struct kafka_reader *reader, const struct registry_topic_source *source,
                          void (*take)(struct publication *publication, void *context),
                          void *context, struct error *err)
{
    int status = kafka_reader_catch_up(reader, err);
    while (status == 0) {
        AUTO_FREE struct kafka_record *record = NULL;
        if ((status = kafka_reader_next_noted(reader, &record, err)) < 0 || !record)
            break;
        struct publication publication;
        struct error why;
        if (publication_read(record->value, source->fleet, source->trusted, &publication, &why) ==
            0)
            take(&publication, context);
        else
            log_warning("offset %" PRId64 " of %s is ignored: %s", record->offset, record->topic,
                        why.message);
    }
    kafka_reader_rest(reader);
    return status;
}
