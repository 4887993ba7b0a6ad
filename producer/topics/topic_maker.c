#include "producer/topics/topic_maker.h"

#include <inttypes.h>
#include <stdio.h>

#include "producer/topics/creation.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/query.h"

#define LISTING_PATIENCE_MS 30000
/* Of one request. The broker that it went to may have died, which the cluster notices only later.
 */
#define REQUEST_PATIENCE_MS 5000
#define RETRY_MS 20

DEFINE_AUTO(rd_kafka_NewTopic_t *, rd_kafka_NewTopic_destroy)
DEFINE_AUTO(rd_kafka_AdminOptions_t *, rd_kafka_AdminOptions_destroy)
DEFINE_AUTO(const rd_kafka_metadata_t *, rd_kafka_metadata_destroy)

struct answer {
    rd_kafka_resp_err_t code;
    char words[300];
    bool was_repeated; /* An earlier request, whose answer never came, may have made the topic. */
};

/* Sets `partitions` and `replicas` to the topic's, if the brokers know of it. */
static bool find(struct client *client, struct topic_spec *spec)
{
    AUTO(rd_kafka_metadata_destroy) const rd_kafka_metadata_t *metadata = NULL;
    if (rd_kafka_metadata(client->handle, true, NULL, &metadata, REQUEST_PATIENCE_MS))
        return false;
    for (int i = 0; i < metadata->topic_cnt; i++) {
        const rd_kafka_metadata_topic_t *topic = &metadata->topics[i];
        if (text_equal(topic->topic, spec->name) && topic->partition_cnt > 0) {
            spec->partitions = topic->partition_cnt;
            spec->replicas = topic->partitions[0].replica_cnt;
            return true;
        }
    }
    return false;
}

static rd_kafka_NewTopic_t *describe_topic(const struct topic_spec *spec,
                                           const struct creation *creation)
{
    int replicas = creation->concessions & WITHOUT_REPLICAS ? -1 : creation->replicas;
    rd_kafka_NewTopic_t *topic =
        memory_checked(rd_kafka_NewTopic_new(spec->name, spec->partitions, replicas, NULL, 0));
    for (const char *const *config = spec->configs; *config; config += 2)
        rd_kafka_NewTopic_set_config(topic, config[0], config[1]);
    if (spec->record_bytes && !(creation->concessions & WITHOUT_RECORD_BYTES))
        rd_kafka_NewTopic_set_config(topic, "max.message.bytes", spec->record_bytes);
    AUTO_FREE char *in_sync = string_format("%" PRId32, creation_min_in_sync(creation));
    if (!(creation->concessions & WITHOUT_MIN_IN_SYNC))
        rd_kafka_NewTopic_set_config(topic, "min.insync.replicas", in_sync);
    return topic;
}

/* Gives why no answer came, or else fills in `answer`. */
static rd_kafka_resp_err_t ask_once(struct client *client, rd_kafka_NewTopic_t *topic,
                                    struct answer *answer)
{
    AUTO(rd_kafka_AdminOptions_destroy)
    rd_kafka_AdminOptions_t *options =
        memory_checked(rd_kafka_AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_CREATETOPICS));
    rd_kafka_AdminOptions_set_request_timeout(options, REQUEST_PATIENCE_MS, NULL, 0);
    AUTO(rd_kafka_queue_destroy) rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &topic, 1, options, queue);
    AUTO(rd_kafka_event_destroy)
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, 2 * REQUEST_PATIENCE_MS);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return code;

    size_t count;
    const rd_kafka_topic_result_t *result =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count)[0];
    answer->code = rd_kafka_topic_result_error(result);
    const char *words = rd_kafka_topic_result_error_string(result);
    snprintf(answer->words, sizeof answer->words, "%s",
             words ? words : rd_kafka_err2str(answer->code));
    if (answer->code == RD_KAFKA_RESP_ERR_NOT_CONTROLLER ||
        answer->code == RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT)
        return RD_KAFKA_RESP_ERR__TIMED_OUT;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static int ask(struct client *client, const struct topic_spec *spec,
               const struct creation *creation, struct answer *ret_answer, struct error *err)
{
    AUTO(rd_kafka_NewTopic_destroy) rd_kafka_NewTopic_t *topic = describe_topic(spec, creation);
    struct client_wait wait = client_wait_begin(client, "create a topic");
    struct answer answer = { 0 };
    for (rd_kafka_resp_err_t code; (code = ask_once(client, topic, &answer));) {
        if (!client_is_outage(code) || !client_wait_again(&wait, code))
            return client_fail(client, code, wait.action, err);
        answer.was_repeated = true;
        /* New metadata names another broker to ask. */
        if (client_connect(client, &(struct strings){ 0 }, NULL, err) < 0)
            return -1;
    }
    *ret_answer = answer;
    return 0;
}

static enum creation_refusal refusal_of(rd_kafka_resp_err_t code)
{
    if (code == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR)
        return REFUSED_REPLICAS;
    bool is_policy =
        code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || code == RD_KAFKA_RESP_ERR_INVALID_CONFIG;
    return is_policy ? REFUSED_BY_POLICY : REFUSED_OTHERWISE;
}

static void note_concessions(struct topic_spec *spec, const struct creation *creation,
                             const struct answer *objection)
{
    AUTO_STRINGS struct strings settings = { 0 };
    if (creation->concessions & WITHOUT_REPLICAS)
        strings_add_owned(&settings, string_format("%" PRId32 " replicas", creation->replicas));
    if (creation->concessions & WITHOUT_MIN_IN_SYNC)
        strings_add_owned(&settings, string_format("min.insync.replicas=%" PRId32,
                                                   creation_min_in_sync(creation)));
    if (creation->concessions & WITHOUT_RECORD_BYTES)
        strings_add_owned(&settings, string_format("max.message.bytes=%s", spec->record_bytes));
    AUTO_FREE char *text = strings_join(&settings, " and ");
    error_record(&spec->refusal, ERR_NOT_SUPPORTED, 0,
                 "%s has the brokers' defaults in place of %s, as Kafka refused it otherwise (%s); "
                 "`runfleet-worker doctor` tells whether those will do",
                 spec->name, text, objection->words);
}

static void note_refusal(const struct client *client, struct topic_spec *spec,
                         const struct answer *answer)
{
    spec->state = TOPIC_REFUSED;
    if (client_is_denial(answer->code))
        client_deny(client, "Create", "topic", spec->name, &spec->refusal);
    else
        error_record(&spec->refusal, ERR_SYSTEM, 0,
                     "Kafka at %s refuses to create the topic %s (%s); %s", client->brokers,
                     spec->name, answer->words,
                     refusal_of(answer->code) == REFUSED_REPLICAS
                         ? "give fewer --replicas, or none"
                         : "ask the cluster's operator to allow it, or to create it");
}

static int create(struct client *client, struct topic_spec *spec, struct error *err)
{
    struct creation creation = creation_begin(spec->replicas, spec->record_bytes != NULL);
    struct answer answer = { 0 }, objection = { 0 };
    do {
        if (ask(client, spec, &creation, &answer, err) < 0)
            return -1;
        /* What was refused with the brokers' replicas says less than what was refused with ours. */
        if (answer.code && (!objection.code || !(creation.concessions & WITHOUT_REPLICAS)))
            objection = answer;
    } while (answer.code && creation_next(&creation, refusal_of(answer.code)));

    bool exists = answer.code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS;
    if (!answer.code || (exists && answer.was_repeated)) {
        spec->state = TOPIC_CREATED;
        if (creation.concessions)
            note_concessions(spec, &creation, &objection);
    } else if (!exists && !find(client, spec)) {
        /* Kafka looks at the ACLs first, also for a topic that somebody else has made. */
        note_refusal(client, spec, &objection);
    }
    return 0;
}

/* The controller acknowledges a topic before the brokers have heard of it. */
static int await(struct client *client, struct topic_spec *spec, struct error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + LISTING_PATIENCE_MS;
    while (!find(client, spec)) {
        if (clock_monotonic_ms() > deadline_ms)
            return error_set(err, ERR_UNREACHABLE,
                             "Kafka at %s does not list the topic %s that it has; check its "
                             "brokers, and that our ACLs allow Describe",
                             client->brokers, spec->name);
        clock_sleep_ms(RETRY_MS);
    }
    return 0;
}

int kafka_create_topics(const struct kafka_options *options, struct topic_spec *specs, size_t count,
                        struct error *err)
{
    DONE(client_done) struct client client = { 0 };
    if (client_open(&client, options, RD_KAFKA_PRODUCER, NULL, err) < 0)
        return -1;

    for (size_t i = 0; i < count; i++)
        if (create(&client, &specs[i], err) < 0)
            return -1;
    for (size_t i = 0; i < count; i++)
        if (specs[i].state != TOPIC_REFUSED && await(&client, &specs[i], err) < 0)
            return -1;
    return 0;
}
