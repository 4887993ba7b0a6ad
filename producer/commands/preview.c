/* The command that shows what workers would do with a topic's records. */
#include <stdio.h>
#include <unistd.h>

#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/preview_text.h"
#include "producer/output/rows.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/schema_registry/on_demand.h"
#include "shared/unit/loader.h"

static void print_for_people(const struct json *row, void *context)
{
    (void)context;
    AUTO_BUFFER struct buffer text = { 0 };
    preview_add_row(&text, row);
    puts(buffer_text(&text));
}

/* Beside JSON the count goes to stderr, so that stdout holds only records. */
static void conclude(const struct preview_counts *counts, const struct forecaster *forecaster,
                     bool as_json)
{
    const char *topic = forecaster->policy->topic;
    AUTO_BUFFER struct buffer text = { 0 };
    preview_add_counts(&text, counts);
    if (!as_json)
        puts(buffer_text(&text));
    fflush(stdout);
    if (as_json)
        log_info("%s", buffer_text(&text));

    if (counts->unchecked > 0)
        log_info("inputs were not checked against the contracts of units that %s",
                 forecaster->units ? "--units lacks" : "are unknown here; give --units");
    if (counts->records[FORECAST_SKIPPED] == counts->total)
        log_warning("EVERY record would be skipped, so nothing of %s would run; check its `when` "
                    "and `routes` against the causes that are given",
                    topic);
    else if (counts->records[FORECAST_HELD] > 0)
        log_warning("workers would hold %s until its unit can start", topic);
    else if (counts->records[FORECAST_RUN] == 0)
        log_warning("none of these records of %s would run", topic);
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *file = settings_text(settings, SETTING_RECORD_FILE);
    const char *units = settings_text(settings, SETTING_UNITS);
    if (file && settings->given[SETTING_RECORD_COUNT])
        return error_set(err, ERR_USAGE, "a --file is previewed whole; leave --last out");

    DONE(policies_done) struct policies policies = { 0 };
    DONE(catalog_done) struct catalog catalog = { 0 };
    struct table table = table_new(settings, NULL);
    bool is_piped = text_equal(file, "-");
    struct preview_options options = {
        .forecaster = { .units = units ? &catalog : NULL,
                        .has_published_units = settings_list(settings, SETTING_TRUST)->count > 0,
                        .now_ms = clock_unix_ms() },
        .count = (size_t)settings_integer(settings, SETTING_RECORD_COUNT),
        .file = { is_piped ? "standard input" : file, is_piped ? STDIN_FILENO : -1 },
        .on_row = table.as_json ? print_row : print_for_people,
        .context = &table,
    };
    const struct fleet fleet = fleet_from_flags(settings);
    struct preview_counts counts = { 0 };
    if (policies_read(settings, &policies, err) < 0)
        return -1;
    schemas_on_demand(settings, &policies);
    if (preview_find_policy(&policies, operands->items[0], &options.forecaster.policy, err) < 0 ||
        (units && units_load(units, NULL, &catalog, err) < 0) ||
        preview_run(&fleet, &options, &counts, err) < 0)
        return -1;
    conclude(&counts, &options.forecaster, table.as_json);
    return EXIT_OK;
}

const struct command topics_preview_command = {
    "topics preview",
    "TOPIC",
    1,
    1,
    "Show which of a topic's last records would be skipped, rejected or run. Runs nothing.",
    SETTINGS(SETTING_RECORD_COUNT, SETTING_RECORD_FILE, SETTING_TOPICS, SETTING_UNITS,
             SETTING_TRUST, KAFKA_SETTINGS, SETTING_SCHEMA_REGISTRY, POLICY_FLAGS, SETTING_JSON),
    run,
};
