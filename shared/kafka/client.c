#include "shared/kafka/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <syslog.h>
#include <time.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/peers.h"
#include "shared/base/text.h"

#define DESTROY_PATIENCE_SECONDS 2
#define CONNECT_SLICE_MS 100
#define FIRST_TRY_MS 1000
#define PAUSE_MS 50
/* After one of several brokers has refused us, the others get this long to let us in. */
#define SECOND_OPINION_MS 1500

static const char *const common[] = {
    "client.id=runfleet",
    "socket.nagle.disable=true",
    "socket.keepalive.enable=true",
    "reconnect.backoff.max.ms=2000",
    "topic.metadata.refresh.interval.ms=10000", /* So soon are added partitions known. */
    NULL,
};

/* Properties of the other kind of client, and a broker that is still loading its producer ids. */
static const char *const harmless[] = { "CONFWARN", "GETPID", NULL };

/* A complaint that tells its cause is worth more than those that follow from it. */
static void note_trouble(struct client *client, const char *text, const struct diagnosis *diagnosis)
{
    bool is_refusal = diagnosis && diagnosis->is_refusal;
    pthread_mutex_lock(&client->lock);
    if (client->connected || is_refusal || !client->diagnosis) {
        snprintf(client->trouble, sizeof client->trouble, "%s", text);
        client->diagnosis = diagnosis;
    }
    if (is_refusal && client->refused_ms == 0)
        client->refused_ms = clock_monotonic_ms();
    pthread_mutex_unlock(&client->lock);
}

/* librdkafka's own threads call this. */
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    struct client *client = rd_kafka_opaque(handle);
    const char *bare = text_after(text, "[thrd:") ? strstr(text, "]: ") : NULL;
    text = bare ? bare + strlen("]: ") : text;

    const struct diagnosis *diagnosis =
        text_equal(facility, "FAIL") ? kafka_diagnose(text, client->has_old_scram) : NULL;
    bool is_trouble = level <= LOG_WARNING && text_choice(facility, harmless) < 0;
    if (is_trouble || diagnosis)
        note_trouble(client, text, diagnosis);
    if (!is_trouble || !client->connected)
        log_debug("Kafka: %s", text);
    else if (diagnosis && diagnosis->is_refusal)
        log_warning("Kafka: %s. %s", text, diagnosis->remedy);
    else
        log_warning("Kafka: %s", text);
}

/* What comes here has been logged already, or shows in a delivery report. */
static void on_error(rd_kafka_t *handle, int code, const char *reason, void *opaque)
{
    (void)handle, (void)opaque;
    log_debug("Kafka: %s: %s", rd_kafka_err2name((rd_kafka_resp_err_t)code), reason);
}

/* The thread that polls calls this. */
static void on_throttle(rd_kafka_t *handle, const char *broker, int32_t id, int delay_ms,
                        void *opaque)
{
    (void)handle, (void)broker, (void)id;
    struct client *client = opaque;
    if (delay_ms > 0)
        client->throttled_until_ms = clock_monotonic_ms() + delay_ms;
}

/* librdkafka's own threads call this in place of connect(). The socket does not block. */
static int on_connect(int fd, const struct sockaddr *address, int size, const char *broker,
                      void *opaque)
{
    (void)broker, (void)opaque;
    peers_note(address);
    return connect(fd, address, (socklen_t)size) < 0 && errno != EINPROGRESS ? errno : 0;
}

static int set_property(rd_kafka_conf_t *conf, const char *property, struct error *err)
{
    const char *equals = strchr(property, '=');
    AUTO_FREE char *name = memory_copy(property, (size_t)(equals - property));
    char cause[256];
    if (rd_kafka_conf_set(conf, name, equals + 1, cause, sizeof cause) != RD_KAFKA_CONF_OK)
        return error_set(err, ERR_USAGE, "the Kafka property %s: %s", name, cause);
    return 0;
}

/* Under group.protocol=consumer the brokers decide these, and librdkafka refuses them. */
static bool is_left_to_brokers(const char *property, const struct kafka_options *options)
{
    static const char *const classic[] = { "partition.assignment.strategy", "session.timeout.ms",
                                           "heartbeat.interval.ms", "group.protocol.type", NULL };
    AUTO_FREE char *name = memory_copy(property, strcspn(property, "="));
    return text_equal(strings_variable(&options->properties, "group.protocol"), "consumer") &&
           text_choice(name, classic) >= 0;
}

static int set_fixed(rd_kafka_conf_t *conf, const char *property,
                     const struct kafka_options *options, struct error *err)
{
    AUTO_FREE char *name = memory_copy(property, strcspn(property, "="));
    const char *given = strings_variable(&options->properties, name);
    if (given && strcmp(given, property + strlen(name) + 1) != 0)
        return error_set(err, ERR_USAGE,
                         "Runfleet depends on the Kafka property %s; remove your value for it",
                         property);
    return set_property(conf, property, err);
}

/* Older brokers take it, so this is no error. */
static void warn_of_old_scram(void)
{
    log_warning("librdkafka %s cannot log in to Kafka 4 with SCRAM; that takes 2.6.1 or later",
                rd_kafka_version_str());
}

int client_configure(struct client *client, const struct kafka_options *options,
                     const char *const *defaults, const char *const *fixed,
                     rd_kafka_conf_t **ret_conf, struct error *err)
{
    client->brokers = string_copy(options->brokers);
    client->patience = options->patience;
    client->roster.edition = options->edition;
    client->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    pthread_mutex_init(&client->lock, NULL);
    if (client->wake_fd < 0)
        return error_errno(err, ERR_SYSTEM, "make an eventfd");

    static pthread_once_t warning = PTHREAD_ONCE_INIT;
    client->has_old_scram = kafka_has_old_scram(&options->properties, rd_kafka_version());
    if (client->has_old_scram)
        pthread_once(&warning, warn_of_old_scram);

    AUTO_STRINGS struct strings properties = { 0 };
    for (const char *const *property = common; *property; property++)
        strings_add(&properties, *property);
    for (; defaults && *defaults; defaults++)
        strings_add(&properties, *defaults);
    strings_add_all(&properties, &options->properties);
    strings_add_owned(&properties, string_format("bootstrap.servers=%s", options->brokers));

    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    int status = 0;
    for (size_t i = 0; status == 0 && i < properties.count; i++)
        if (!is_left_to_brokers(properties.items[i], options))
            status = set_property(conf, properties.items[i], err);
    for (; status == 0 && fixed && *fixed; fixed++)
        status = set_fixed(conf, *fixed, options, err);
    if (status < 0) {
        rd_kafka_conf_destroy(conf);
        return -1;
    }
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_throttle_cb(conf, on_throttle);
    rd_kafka_conf_set_connect_cb(conf, on_connect);
    *ret_conf = conf;
    return 0;
}

int client_start(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                 struct error *err)
{
    /* This limits only what is produced, yet a consumer refuses to start if its fetches are
     * smaller. So a consumer gets the least value that there is. */
    if (type == RD_KAFKA_CONSUMER)
        rd_kafka_conf_set(conf, "message.max.bytes", "1000", NULL, 0);
    /* Or asking whether a topic exists would make it. This overrules a file of properties. */
    rd_kafka_conf_set(conf, "allow.auto.create.topics", "false", NULL, 0);
    char cause[512];
    client->handle = roster_new_handle(&client->roster, type, conf, cause, sizeof cause);
    if (client->handle)
        return 0;
    rd_kafka_conf_destroy(conf);
    return error_set(err, ERR_USAGE, "the Kafka properties do not work: %s", cause);
}

static void *destroy(void *handle)
{
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return NULL;
}

/* librdkafka joins its threads, and a broker's thread ends only when no partition refers to it. A
 * partition that was deleted while it was read never lets go: an event in its own queue keeps it
 * alive (librdkafka's pull request 4724). Nothing is sent or stored any more, so such a handle is
 * left to the end of the process. */
static void destroy_or_abandon(rd_kafka_t *handle)
{
    rd_kafka_set_log_level(handle, LOG_EMERG); /* on_log() must not outlive the client. */
    pthread_t thread;
    if (pthread_create(&thread, NULL, destroy, handle) != 0)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DESTROY_PATIENCE_SECONDS;
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return;
    log_debug("Kafka: a client's threads do not end, and are left behind");
    pthread_detach(thread);
}

int client_start_reading(struct client *client, const struct kafka_options *options,
                         const char *const *defaults, struct error *err)
{
    static const char *const fixed[] = { "enable.partition.eof=true", NULL };
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(client, options, defaults, fixed, &conf, err) < 0)
        return -1;
    /* These overrule a file of properties that was written for workers. */
    rd_kafka_conf_set(conf, "group.id", NULL, NULL, 0);
    rd_kafka_conf_set(conf, "topic.auto.commit.enable", "false", NULL, 0);
    rd_kafka_conf_set(conf, "auto.offset.reset", "earliest", NULL, 0);
    return client_start(client, RD_KAFKA_CONSUMER, conf, err);
}

void client_abandon(struct client *client)
{
    rd_kafka_set_log_level(TAKE(client->handle), LOG_EMERG);
}

void client_done(struct client *client)
{
    if (!client->brokers)
        return;
    client->connected = false;
    roster_remove(&client->roster);
    if (client->handle)
        destroy_or_abandon(client->handle);
    fd_close(&client->wake_fd);
    pthread_mutex_destroy(&client->lock);
    free(client->brokers);
}

int client_fail(struct client *client, rd_kafka_resp_err_t code, const char *action,
                struct error *err)
{
    bool unreachable = code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__RESOLVE ||
                       code == RD_KAFKA_RESP_ERR__TIMED_OUT ||
                       code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    if (!unreachable)
        return error_set(err, ERR_SYSTEM, "cannot %s on Kafka at %s: %s", action, client->brokers,
                         rd_kafka_err2str(code));

    pthread_mutex_lock(&client->lock);
    error_record(err, ERR_UNREACHABLE, 0, "cannot reach Kafka at %s: %s. %s", client->brokers,
                 *client->trouble ? client->trouble : "it does not answer",
                 client->diagnosis ? client->diagnosis->remedy
                                   : "Check that it runs, and --brokers");
    pthread_mutex_unlock(&client->lock);
    return -1;
}

bool client_is_denial(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
           code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
           code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
}

int client_deny(const struct client *client, const char *operation, const char *kind,
                const char *name, struct error *err)
{
    return error_set(err, ERR_SYSTEM,
                     "Kafka at %s denies us %s on the %s %s; have that ACL added for our principal",
                     client->brokers, operation, kind, name);
}

bool client_is_outage(rd_kafka_resp_err_t code)
{
    static const rd_kafka_resp_err_t outages[] = {
        RD_KAFKA_RESP_ERR__TRANSPORT,
        RD_KAFKA_RESP_ERR__RESOLVE,
        RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN,
        RD_KAFKA_RESP_ERR__TIMED_OUT,
        RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE,
        RD_KAFKA_RESP_ERR__WAIT_COORD,
        RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
        RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION,
        RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE,
        RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR,
        RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE,
        RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE,
        RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH,
        RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH,
        RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS,
        RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
        RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
        RD_KAFKA_RESP_ERR_NOT_CONTROLLER,
        RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(outages); i++)
        if (code == outages[i])
            return true;
    return false;
}

/* At most `most_ms`, and no more than the wait has left. */
static int fit_try(const struct client_wait *wait, int most_ms)
{
    int64_t waited_ms = clock_monotonic_ms() - wait->times.began_ms;
    int64_t left_ms = kafka_patience_limit(wait->client->patience) - waited_ms;
    return left_ms > most_ms ? most_ms : left_ms > PAUSE_MS ? (int)left_ms : PAUSE_MS;
}

struct client_wait client_wait_begin(struct client *client, const char *action)
{
    return (struct client_wait){ client, action, FIRST_TRY_MS,
                                 kafka_wait_begin(clock_monotonic_ms()) };
}

static void log_wait(const struct client_wait *wait, rd_kafka_resp_err_t code)
{
    const struct client *client = wait->client;
    const char *cause = client->throttled_until_ms > wait->times.began_ms ? "a quota throttles us"
                        : code == RD_KAFKA_RESP_ERR__TIMED_OUT ? "a broker does not answer"
                                                               : rd_kafka_err2str(code);
    log_info("waiting for Kafka at %s: cannot %s yet (%s)", client->brokers, wait->action, cause);
}

bool client_wait_goes_on(struct client_wait *wait, rd_kafka_resp_err_t code)
{
    if (!code || client_is_denial(code))
        return false;
    enum wait_step step =
        kafka_wait_decide(&wait->times, kafka_patience_limit(wait->client->patience),
                          client_is_outage(code), clock_monotonic_ms());
    if (step == WAIT_LOG_AND_TRY_AGAIN)
        log_wait(wait, code);
    return step != WAIT_GIVE_UP;
}

bool client_wait_again(struct client_wait *wait, rd_kafka_resp_err_t code)
{
    if (!client_wait_goes_on(wait, code))
        return false;
    clock_sleep_ms(PAUSE_MS);
    int longer_ms = code == RD_KAFKA_RESP_ERR__TIMED_OUT ? 2 * wait->try_ms : wait->try_ms;
    wait->try_ms = fit_try(wait, longer_ms < KAFKA_PATIENCE_MS ? longer_ms : KAFKA_PATIENCE_MS);
    return true;
}

static bool is_turned_away(struct client *client)
{
    int64_t grace_ms = strchr(client->brokers, ',') ? SECOND_OPINION_MS : 0;
    pthread_mutex_lock(&client->lock);
    int64_t refused_ms = client->refused_ms;
    pthread_mutex_unlock(&client->lock);
    return !client->connected && refused_ms > 0 && clock_monotonic_ms() >= refused_ms + grace_ms;
}

/* librdkafka would try a wrong password until its time is up, so it gets that time in slices until
 * it has a connection. */
static rd_kafka_resp_err_t fetch_metadata(struct client *client, rd_kafka_topic_t *topic,
                                          const rd_kafka_metadata_t **ret_metadata)
{
    struct client_wait wait = client_wait_begin(client, "list the topics");
    for (int slice_ms = CONNECT_SLICE_MS;;) {
        rd_kafka_resp_err_t code =
            rd_kafka_metadata(client->handle, false, topic, ret_metadata, slice_ms);
        if (!client_is_outage(code) || is_turned_away(client) || !client_wait_goes_on(&wait, code))
            return code;
        slice_ms = code == RD_KAFKA_RESP_ERR__TIMED_OUT ? fit_try(&wait, KAFKA_PATIENCE_MS)
                                                        : CONNECT_SLICE_MS;
    }
}

/* Gives 0 for a topic that is missing or denied. With no `name`, it only reaches the cluster. A
 * list of all topics would take memory and time in proportion to the cluster, in every client. */
static int look_up(struct client *client, const char *name, int32_t *ret_partitions,
                   struct error *err)
{
    rd_kafka_topic_t *topic = name ? rd_kafka_topic_new(client->handle, name, NULL) : NULL;
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code = fetch_metadata(client, topic, &metadata);
    *ret_partitions =
        !code && topic && metadata->topic_cnt > 0 ? metadata->topics->partition_cnt : 0;
    if (topic)
        rd_kafka_topic_destroy(topic);
    if (code)
        return client_fail(client, code, "list the topics", err);
    rd_kafka_metadata_destroy(metadata);
    client->connected = true;
    if (client->patience)
        client->patience->has_connected = true;
    return 0;
}

int client_connect(struct client *client, const struct strings *topics, int32_t *ret_partitions,
                   struct error *err)
{
    int32_t partitions;
    if (!topics || topics->count == 0)
        return look_up(client, NULL, &partitions, err);
    for (size_t i = 0; i < topics->count; i++) {
        if (look_up(client, topics->items[i], &partitions, err) < 0)
            return -1;
        if (partitions == 0)
            return error_set(err, ERR_SYSTEM,
                             "Kafka at %s has no topic %s that we may use; run `runfleet topics "
                             "create`, or check --fleet and the ACLs",
                             client->brokers, topics->items[i]);
    }
    if (ret_partitions)
        *ret_partitions = partitions;
    return 0;
}

int client_count_partitions(struct client *client, const char *topic, int32_t *ret_count,
                            struct error *err)
{
    return client_connect(client, &(struct strings){ (char *[]){ (char *)topic, NULL }, 1 },
                          ret_count, err);
}

int client_open(struct client *client, const struct kafka_options *options, rd_kafka_type_t type,
                const struct strings *topics, struct error *err)
{
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(client, options, NULL, NULL, &conf, err) < 0)
        return -1;
    rd_kafka_conf_set(conf, "group.id", NULL, NULL, 0);
    return client_start(client, type, conf, err) < 0 ? -1
                                                     : client_connect(client, topics, NULL, err);
}

int client_check_alive(struct client *client, struct error *err)
{
    char cause[400];
    if (rd_kafka_fatal_error(client->handle, cause, sizeof cause))
        return error_set(err, ERR_SYSTEM, "the Kafka client failed for good: %s", cause);
    return 0;
}

void client_watch(struct client *client, rd_kafka_queue_t *queue)
{
    static const eventfd_t one = 1;
    rd_kafka_queue_io_event_enable(queue, client->wake_fd, &one, sizeof one);
}

void client_clear_wake(struct client *client)
{
    eventfd_t count;
    eventfd_read(client->wake_fd, &count);
}

struct kafka_record *client_copy_message(const rd_kafka_message_t *message)
{
    rd_kafka_headers_t *all = NULL;
    size_t count = rd_kafka_message_headers(message, &all) ? 0 : rd_kafka_header_cnt(all);
    AUTO_FREE struct kafka_header *headers = count ? memory_zeroed(count, sizeof *headers) : NULL;
    for (size_t i = 0; i < count; i++) {
        const void *value = NULL;
        rd_kafka_header_get_all(all, i, &headers[i].name, &value, &headers[i].value.size);
        headers[i].value.data = value;
    }
    return kafka_record_copy(&(struct kafka_record){
        .topic = rd_kafka_topic_name(message->rkt),
        .partition = message->partition,
        .offset = message->offset,
        .timestamp_ms = rd_kafka_message_timestamp(message, NULL),
        .key = { message->key, message->key_len },
        .value = { message->payload, message->len },
        .headers = headers,
        .header_count = count,
    });
}
