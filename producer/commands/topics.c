#include "shared/record/topics.h"
#include "producer/commands/commands.h"
#include "producer/topics/topic_maker.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/policy/policy.h"
#include "shared/record/deferred.h"
#include "shared/record/delayed.h"
#include "shared/settings/output_table.h"

static const char *const ordinary[] = { "cleanup.policy", "delete", NULL };
static const char *const for_ever[] = {
    "cleanup.policy", "delete", "retention.ms", "-1", "retention.bytes", "-1", NULL,
};
static const char *const newest_for_ever[] = { "cleanup.policy", "compact", NULL };
/* A worker reads such a topic whenever it takes a partition, so outdated records should go soon.
 * Kafka compacts only closed segments, and managed services allow none that are much smaller. */
static const char *const compacted[] = {
    "cleanup.policy",      "compact", "segment.ms", "14400000", "segment.bytes", "104857600",
    "delete.retention.ms", "3600000", NULL,
};
/* A dead letter or a copy is a whole request, which may have been too large, and some
 * headers. Managed services allow no more than these 8 MiB. */
#define ROOMY_BYTES "8388608"

/* Each partition that a worker writes to costs it a request to the broker, so these are few. */
static const struct {
    int32_t partitions;
    const char *const *configs;
    const char *record_bytes;
} layout[TOPIC_COUNT] = {
    [TOPIC_REQUESTS] = { 0, ordinary },
    [TOPIC_RESULTS] = { 4, ordinary },
    [TOPIC_AUDIT] = { 4, for_ever },
    [TOPIC_DEAD] = { 1, ordinary, ROOMY_BYTES },
    [TOPIC_UNITS] = { 1, for_ever },
    [TOPIC_CONTROL] = { 1, ordinary },
    [TOPIC_EPOCH] = { 1, for_ever },
    [TOPIC_DEFERRED] = { DEFERRED_PARTITIONS, ordinary, ROOMY_BYTES },
    [TOPIC_PAUSES] = { 1, newest_for_ever },
    [TOPIC_SCHEDULES] = { 1, compacted },
    [TOPIC_DELAYED] = { DELAYED_PARTITIONS, compacted, ROOMY_BYTES },
};

static const struct column columns[] = {
    { "TOPIC", "/topic", 28 },
    { "PARTITIONS", "/partitions", 10 },
    { "REPLICAS", "/replicas", 8 },
    { "STATE", "/state", 0 },
    { 0 },
};

static void add_spec(struct topic_spec *specs, size_t *count, const struct settings *settings,
                     const char *name, enum topic kind)
{
    for (size_t i = 0; i < *count; i++)
        if (text_equal(specs[i].name, name))
            return;
    int32_t wanted = (int32_t)settings_integer(settings, SETTING_PARTITIONS);
    specs[(*count)++] = (struct topic_spec){
        .name = name,
        .partitions = kind == TOPIC_REQUESTS ? wanted : layout[kind].partitions,
        .replicas = (int32_t)settings_integer(settings, SETTING_REPLICAS),
        .record_bytes = layout[kind].record_bytes,
        .configs = layout[kind].configs,
    };
}

/* Gives how many were refused. */
static size_t print_topics(const struct settings *settings, const struct topic_spec *specs,
                           size_t count)
{
    static const char *const states[] = {
        [TOPIC_EXISTED] = "exists",
        [TOPIC_CREATED] = "created",
        [TOPIC_REFUSED] = "refused",
    };
    struct table table = table_new(settings, columns);
    size_t refused = 0;
    for (const struct topic_spec *spec = specs; spec < specs + count; spec++) {
        bool exists = spec->state != TOPIC_REFUSED;
        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "topic", spec->name);
        json_add(row, "partitions", exists ? json_new_integer(spec->partitions) : NULL);
        json_add(row, "replicas", exists ? json_new_integer(spec->replicas) : NULL);
        json_put_string(row, "state", states[spec->state]);
        table_print(&table, row);
        refused += !exists;
    }
    for (const struct topic_spec *spec = specs; spec < specs + count; spec++)
        if (spec->refusal.code != ERR_NONE)
            log_line(spec->state == TOPIC_REFUSED ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING, "%s",
                     spec->refusal.message);
    return refused;
}

static void warn_of_partitions(const struct settings *settings, const struct topic_spec *requests)
{
    if (settings->given[SETTING_PARTITIONS] &&
        requests->partitions != settings_integer(settings, SETTING_PARTITIONS))
        log_warning("%s keeps its %d partitions: more would move keys, and so break their order",
                    requests->name, requests->partitions);
}

static void warn_of_replicas(const struct settings *settings, const struct topic_spec *specs,
                             size_t count)
{
    for (size_t i = 0; settings->given[SETTING_REPLICAS] && i < count; i++)
        if (specs[i].replicas != settings_integer(settings, SETTING_REPLICAS))
            log_warning("%s keeps its %d replica%s; change that with kafka-reassign-partitions.sh",
                        specs[i].name, specs[i].replicas, specs[i].replicas == 1 ? "" : "s");
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    DONE(policies_done) struct policies policies = { 0 };
    if (kafka_options_for_command(settings, &kafka, err) < 0 ||
        policies_read(settings, &policies, err) < 0)
        return -1;

    struct topic_name names[TOPIC_COUNT];
    AUTO_FREE struct topic_spec *specs =
        memory_zeroed(TOPIC_COUNT + 2 * policies.count, sizeof *specs);
    size_t count = 0;
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        names[topic] = topic_name(settings_text(settings, SETTING_FLEET), topic);
        add_spec(specs, &count, settings, names[topic].text, topic);
    }
    for (size_t i = 0; i < policies.count; i++)
        add_spec(specs, &count, settings, policies.items[i].topic, TOPIC_REQUESTS);
    for (size_t i = 0; i < policies.count; i++)
        add_spec(specs, &count, settings, policies.items[i].results_topic, TOPIC_RESULTS);
    if (kafka_create_topics(&kafka, specs, count, err) < 0)
        return -1;

    size_t refused = print_topics(settings, specs, count);
    warn_of_partitions(settings, &specs[TOPIC_REQUESTS]);
    warn_of_replicas(settings, specs, count);
    if (refused > 0)
        return error_set(err, ERR_SYSTEM,
                         "%zu of %zu topics are missing; run this again once Kafka allows them",
                         refused, count);
    return EXIT_OK;
}

const struct command topics_create_command = {
    "topics create",
    "",
    .summary = "Create those of the fleet's topics, and of its policies', that are missing.",
    .settings = SETTINGS(SETTING_PARTITIONS, SETTING_REPLICAS, SETTING_TOPICS, KAFKA_SETTINGS,
                         SETTING_JSON),
    .run = run,
};
