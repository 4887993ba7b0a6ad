/* The commands that ask after a run, and stop it. */
#include <inttypes.h>
#include <stdio.h>

#include "producer/client/cancel/by_filter.h"
#include "producer/client/runs/status.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/route_flags.h"
#include "producer/output/rows.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/schema_registry/on_demand.h"

#define STATUS_SETTINGS                                                                            \
    SETTING_ONLY_TENANT, SETTING_SINCE, ROUTE_SETTINGS, SETTING_RESULTS_TOPIC, SETTING_REDIS_URL,  \
        KAFKA_SETTINGS, SETTING_SCHEMA_REGISTRY, SETTING_JSON

static const struct column columns[] = {
    { "RUN ID", "/run_id", 32 },
    { "STATE", "/status /state", 9 },
    { "UNIT", "/unit_id", 16 },
    { "ATTEMPT", "/attempt", 7 },
    { "WORKER", "/worker", 16 },
    { "TIME", "/finished_at /not_before /retry_at /started_at /received_at", 24 },
    { "WAITS FOR", "/waits_for", 9 },
    { "DETAILS", "/message /result/output /last_event/event", 0 },
    { 0 },
};
static const struct column element_columns[] = {
    { "ELEMENT", "/run_id", 38 },
    { "STATE", "/status /state", 9 },
    { "DETAILS", "/reason /waits_for", 0 },
    { 0 },
};
static const struct column asked_columns[] = {
    { "RUN ID", "/run_id", 32 },
    { "CANCEL ASKED AT", "/cancel_asked_at", 0 },
    { 0 },
};
static const struct column chosen_columns[] = {
    { "RUN ID", "/run_id", 32 },
    { "TOPIC", "/topic", 20 },
    { "UNIT", "/unit_id", 16 },
    { "STATE", "/status /state", 9 },
    { "CANCEL ASKED AT", "/cancel_asked_at", 0 },
    { 0 },
};

static bool is_in_state(const struct json *answer, const char *state)
{
    return text_equal(json_get_string(answer, "state"), state);
}

/* Prints "3 elements: 2 succeeded, 1 running", and a row for each that has not succeeded. */
static void report_elements(const struct settings *settings, const struct json *elements)
{
    const char *separator = ":";
    int64_t count = json_integer(json_get(elements, "count"), 0);
    printf("\n%" PRId64 " element%s", count, count == 1 ? "" : "s");
    JSON_FOR_EACH(each, json_get(elements, "by_status")) {
        printf("%s %s %s", separator, json_number_text(each), json_key(each));
        separator = ",";
    }
    printf("\n");
    struct table table = table_new(settings, element_columns);
    JSON_FOR_EACH(row, json_get(elements, "unsuccessful"))
        table_print(&table, row);
    JSON_FOR_EACH(row, json_get(elements, "unfinished"))
        table_print(&table, row);
}

static void report(const struct settings *settings, struct table *table, const struct json *answer)
{
    table_print(table, answer);
    if (!table->as_json && json_is_set(json_get(answer, "elements")))
        report_elements(settings, json_get(answer, "elements"));
    if (!table->as_json && json_get_string(answer, "operation_key"))
        log_info("its receipt is %.64s", json_get_string(answer, "operation_key"));
    if (is_in_state(answer, "unknown"))
        log_error("there is no trace of the run %s; check its id, --fleet and --topic",
                  json_get_string(answer, "run_id"));
}

static int status(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    struct status_query query = { operands->items[0], &route, INT64_MIN };
    AUTO_JSON struct json *answer = NULL;
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        time_from_flag(settings, SETTING_SINCE, &query.since_ms, err) < 0 ||
        status_find(&fleet, &query, &answer, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    report(settings, &table, answer);
    const struct error *outage = schemas_find_outage(&route.policies);
    if (outage)
        log_warning("the record cannot be decoded, so its elements may be missing here: %s",
                    outage->message);
    return is_in_state(answer, "unknown") ? EXIT_FAILED : EXIT_OK;
}

/* Returns as a command does. */
static int await_cancelled(const struct settings *settings, const struct fleet *fleet,
                           const struct route *route, const struct strings *run_ids,
                           struct error *err)
{
    struct status_query query = { .route = route, .since_ms = INT64_MIN };
    if (time_from_flag(settings, SETTING_SINCE, &query.since_ms, err) < 0)
        return -1;
    int64_t seconds = settings_integer(settings, SETTING_WAIT_SECONDS);
    int64_t deadline_ms = seconds > 0 ? clock_monotonic_ms() + seconds * MS_PER_SECOND : INT64_MAX;
    struct table table = table_new(settings, columns);
    bool are_cancelled = true;
    for (size_t i = 0; i < run_ids->count; i++) {
        AUTO_JSON struct json *answer = NULL;
        query.run_id = run_ids->items[i];
        if (status_await_end(fleet, &query, deadline_ms, &answer, err) < 0)
            return -1;
        report(settings, &table, answer);
        are_cancelled &= text_equal(json_get_string(answer, "status"), "cancelled");
    }
    return are_cancelled ? EXIT_OK : EXIT_FAILED;
}

/* Beside run ids, --topic and --since only say where --wait looks. */
static bool has_filters(const struct settings *settings, const struct strings *run_ids)
{
    return run_ids->count == 0 || settings->given[SETTING_ONLY_UNIT] ||
           settings->given[SETTING_CANCEL_STATE] || settings->given[SETTING_ONLY_LABEL] ||
           settings->given[SETTING_UNTIL] || settings_switch(settings, SETTING_LIST_ONLY);
}

static int cancel_by_filters(const struct settings *settings, const struct fleet *fleet,
                             const struct route *route, const struct strings *run_ids,
                             struct error *err)
{
    DONE(selection_done) struct selection selection = { 0 };
    if (selection_from_flags(settings, run_ids, &selection, err) < 0)
        return -1;
    selection.filter.statuses = *settings_list(settings, SETTING_CANCEL_STATE);
    /* A topic from a variable or a file narrows the choice, but is no choice by itself. */
    if (!settings->by_flag[SETTING_TOPIC] && selection_check(&selection, err) < 0)
        return -1;
    selection.topic = route->is_topic_named ? route->topic : NULL;

    struct table table = table_new(settings, chosen_columns);
    const struct cancel_filter_options options = {
        &route->policies,
        settings_text(settings, SETTING_REASON),
        .is_dry = settings_switch(settings, SETTING_LIST_ONLY),
        .take = print_row,
        .take_verdict = settings_switch(settings, SETTING_CANCEL_WAIT) ? print_row : NULL,
        .wait_ms = settings_integer(settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND,
        .context = &table,
    };
    size_t failed;
    if (cancel_selection(fleet, &selection, &options, &failed, err) < 0)
        return -1;
    return failed > 0 ? EXIT_FAILED : EXIT_OK;
}

static int cancel(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    if (has_filters(settings, operands))
        return cancel_by_filters(settings, &fleet, &route, operands, err);
    bool waits = settings_switch(settings, SETTING_CANCEL_WAIT);
    struct table table = table_new(settings, asked_columns);
    const struct cancel_options options = { route.only_tenant,
                                            settings_text(settings, SETTING_REASON),
                                            waits ? NULL : print_row, &table };
    if (cancel_runs(&fleet, operands, &options, err) < 0)
        return -1;
    return waits ? await_cancelled(settings, &fleet, &route, operands, err) : EXIT_OK;
}

const struct command status_command = {
    "status",
    "RUN_ID",
    1,
    1,
    "Say what became of a run, or where it is now.",
    SETTINGS(STATUS_SETTINGS),
    status,
};

const struct command cancel_command = {
    "cancel",
    "[RUN_ID...]",
    0,
    SIZE_MAX,
    "Stop runs, or keep them from starting, wherever they are.",
    SETTINGS(SETTING_ONLY_UNIT, SETTING_CANCEL_STATE, SETTING_ONLY_LABEL, SETTING_UNTIL,
             SETTING_LIST_ONLY, SETTING_REASON, SETTING_CANCEL_WAIT, SETTING_WAIT_SECONDS,
             SETTING_AUDIT_KEY, STATUS_SETTINGS),
    cancel,
};
