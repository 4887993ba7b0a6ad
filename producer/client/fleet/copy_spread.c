#include "producer/client/fleet/copy_spread.h"

#include "shared/kafka/reader.h"
#include "shared/record/deferred.h"

int copy_spread_find(const struct fleet *fleet, const struct kafka_options *kafka,
                     int32_t *ret_spread, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *requests = NULL;
    if (kafka_reader_open(kafka, fleet_topic(fleet, TOPIC_REQUESTS).text, READ_NOTHING, &requests,
                          err) < 0)
        return -1;
    *ret_spread = deferred_spread(kafka_reader_partitions(requests));
    return 0;
}
