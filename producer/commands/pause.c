/* The commands that pause a topic, resume it, and list the paused ones. */
#include "producer/client/runs/pause.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "shared/settings/output_table.h"

#define ORDER_SETTINGS                                                                             \
    SETTINGS(SETTING_REASON, SETTING_AUDIT_KEY, SETTING_TOPICS, KAFKA_SETTINGS, SETTING_JSON)

static const struct column columns[] = {
    { "TOPIC", "/topic", 28 },       { "PAUSED", "/paused", 6 }, { "SINCE", "/time", 24 },
    { "OPERATOR", "/operator", 20 }, { "REASON", "/reason", 0 }, { 0 },
};

static int send_order(const struct settings *settings, const char *topic, bool is_paused,
                      struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(policies_done) struct policies policies = { 0 };
    const struct pause_order order = { topic, is_paused, settings_text(settings, SETTING_REASON),
                                       &policies };
    AUTO_JSON struct json *record = NULL;
    if (policies_read(settings, &policies, err) < 0 || pause_send(&fleet, &order, &record, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    if (record)
        table_print(&table, record);
    return EXIT_OK;
}

static int run_pause(const struct settings *settings, const struct strings *operands,
                     struct error *err)
{
    return send_order(settings, operands->items[0], true, err);
}

static int run_resume(const struct settings *settings, const struct strings *operands,
                      struct error *err)
{
    return send_order(settings, operands->items[0], false, err);
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(pauses_done) struct pauses pauses = { 0 };
    if (pauses_read(&fleet, &pauses, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    MAP_FOR_EACH(record, &pauses.by_topic, struct json)
        table_print(&table, record);
    return EXIT_OK;
}

const struct command pause_command = {
    "pause",        "TOPIC",   1, 1, "Start no run of a topic, on any worker, until it is resumed.",
    ORDER_SETTINGS, run_pause,
};

const struct command resume_command = {
    "resume",       "TOPIC",    1, 1, "Let the runs of a paused topic start again.",
    ORDER_SETTINGS, run_resume,
};

const struct command topics_paused_command = {
    "topics paused",
    "",
    .summary = "List the topics that are paused, by whom and why.",
    .settings = SETTINGS(KAFKA_SETTINGS, SETTING_JSON),
    .run = list,
};
