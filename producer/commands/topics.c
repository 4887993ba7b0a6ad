#include "shared/record/topics.h"
#include "producer/commands/commands.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/format/table.h"
#include "shared/kafka/admin.h"
#include "shared/unit/policy.h"

static const char *const ordinary[] = { "cleanup.policy", "delete", NULL };
static const char *const for_ever[] = {
    "cleanup.policy", "delete", "retention.ms", "-1", "retention.bytes", "-1", NULL,
};
/* A dead letter is a whole request, which may have been too large, and some headers. */
static const char *const roomy[] = { "cleanup.policy", "delete", "max.message.bytes", "16777216",
                                     NULL };

/* Each partition that a worker writes to costs it a request to the broker, so these are few. */
static const struct {
    int32_t partitions;
    const char *const *configs;
} layout[TOPIC_COUNT] = {
    [TOPIC_REQUESTS] = { 0, ordinary }, [TOPIC_RESULTS] = { 4, ordinary },
    [TOPIC_AUDIT] = { 4, for_ever },    [TOPIC_DEAD] = { 1, roomy },
    [TOPIC_UNITS] = { 1, for_ever },    [TOPIC_CONTROL] = { 1, ordinary },
    [TOPIC_EPOCH] = { 1, for_ever },    [TOPIC_DEFERRED] = { 1, roomy },
};

static const struct column columns[] = {
    { "TOPIC", "/topic", 28 },
    { "PARTITIONS", "/partitions", 10 },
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
        .configs = layout[kind].configs,
    };
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    DONE(policies_done) struct policies policies = { 0 };
    if (kafka_options_read(settings, &kafka, err) < 0 ||
        policies_read(settings, &policies, err) < 0)
        return -1;

    struct topic_name names[TOPIC_COUNT];
    struct topic_spec specs[TOPIC_COUNT + 2 * POLICIES_MAX];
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

    struct table table = table_new(settings, columns);
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "topic", specs[i].name);
        json_put_integer(row, "partitions", specs[i].partitions);
        json_put_string(row, "state", specs[i].created ? "created" : "exists");
        table_print(&table, row);
    }
    const struct topic_spec *requests = &specs[TOPIC_REQUESTS];
    if (settings->given[SETTING_PARTITIONS] &&
        requests->partitions != settings_integer(settings, SETTING_PARTITIONS))
        log_warning("%s keeps its %d partitions: more would move keys, and so break their order",
                    requests->name, requests->partitions);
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
