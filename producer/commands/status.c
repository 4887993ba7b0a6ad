/* The commands that ask after a run, and stop it. */
#include "producer/client/runs/status.h"
#include "producer/client/runs/cancel.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/route_flags.h"
#include "producer/output/rows.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"

#define STATUS_SETTINGS                                                                            \
    SETTING_ONLY_TENANT, SETTING_SINCE, ROUTE_SETTINGS, SETTING_RESULTS_TOPIC, SETTING_REDIS_URL,  \
        KAFKA_SETTINGS, SETTING_JSON

static const struct column columns[] = {
    { "RUN ID", "/run_id", 32 },
    { "STATE", "/status /state", 9 },
    { "UNIT", "/unit_id", 16 },
    { "ATTEMPT", "/attempt", 7 },
    { "WORKER", "/worker", 16 },
    { "TIME", "/finished_at /retry_at /started_at /received_at", 24 },
    { "WAITS FOR", "/waits_for", 9 },
    { "DETAILS", "/message /result/output /last_event/event", 0 },
    { 0 },
};
static const struct column asked_columns[] = {
    { "RUN ID", "/run_id", 32 },
    { "CANCEL ASKED AT", "/cancel_asked_at", 0 },
    { 0 },
};

static bool is_in_state(const struct json *answer, const char *state)
{
    return text_equal(json_get_string(answer, "state"), state);
}

static void report(struct table *table, const struct json *answer)
{
    table_print(table, answer);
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
    report(&table, answer);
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
        report(&table, answer);
        are_cancelled &= text_equal(json_get_string(answer, "status"), "cancelled");
    }
    return are_cancelled ? EXIT_OK : EXIT_FAILED;
}

static int cancel(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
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
    "RUN_ID...",
    1,
    SIZE_MAX,
    "Stop a run, or keep it from starting, wherever it is.",
    SETTINGS(SETTING_REASON, SETTING_CANCEL_WAIT, SETTING_WAIT_SECONDS, SETTING_AUDIT_KEY,
             STATUS_SETTINGS),
    cancel,
};
