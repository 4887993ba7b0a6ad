/* librdkafka's in-memory broker with a fleet's topics, for a demo on a machine that cannot get
 * Kafka's jars. It keeps little, and nothing for long. */
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFERRED_PARTITIONS 12
#define DELAYED_PARTITIONS 4
#define PARTITIONS 4

int main(void)
{
    static const char *const topics[] = {
        "runfleet.requests", "runfleet.results", "runfleet.audit",
        "runfleet.dead",     "runfleet.units",   "runfleet.control",
        "runfleet.epoch",    "runfleet.pauses",  "runfleet.schedules",
    };
    char cause[256] = "";
    rd_kafka_t *handle = rd_kafka_new(RD_KAFKA_PRODUCER, rd_kafka_conf_new(), cause, sizeof cause);
    rd_kafka_mock_cluster_t *cluster = handle ? rd_kafka_mock_cluster_new(handle, 1) : NULL;
    if (!cluster) {
        fprintf(stderr, "cannot start the in-memory broker: %s\n", cause);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < sizeof topics / sizeof *topics; i++)
        rd_kafka_mock_topic_create(cluster, topics[i], i == 0 ? PARTITIONS : 1, 1);
    rd_kafka_mock_topic_create(cluster, "runfleet.deferred", DEFERRED_PARTITIONS, 1);
    rd_kafka_mock_topic_create(cluster, "runfleet.delayed", DELAYED_PARTITIONS, 1);

    printf("listening on %s\n", rd_kafka_mock_cluster_bootstraps(cluster));
    fflush(stdout);
    for (;;)
        pause();
}
