/* The commands that ask after a run, and stop it. */
#include "producer/client/runs/status.h"
#include "producer/client/audit/writer.h"
#include "producer/commands/commands.h"
#include "producer/io/operator.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/writer.h"
#include "shared/record/control.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "shared/record/topics.h"
#include "shared/settings/output_table.h"

#define POLL_MS 200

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

static int check_ids(const struct strings *run_ids, struct error *err)
{
    for (size_t i = 0; i < run_ids->count; i++)
        if (!run_id_is_sound(slice_of(run_ids->items[i])))
            return error_set(err, ERR_USAGE, "a run id is UTF-8 text of 1 to %d bytes",
                             REQUEST_ID_BYTES_MAX);
    return 0;
}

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
    AUTO_JSON struct json *answer = NULL;
    if (check_ids(operands, err) < 0 || inquire(settings, operands->items[0], &answer, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    report(&table, answer);
    return is_in_state(answer, "unknown") ? EXIT_FAILED : EXIT_OK;
}

/* The worker's `finished` record says the same, but only of a run that the cancellation reaches. */
static int audit_cancel(struct audit_writer *audit, const struct json *cancel, struct error *err)
{
    AUTO_JSON struct json *event = audit_writer_event("cancel_requested");
    json_put_string(event, "run_id", json_get_string(cancel, "run_id"));
    json_put_string(event, "tenant", json_get_string(cancel, "tenant"));
    json_put_string(event, "justification", json_get_string(cancel, "reason"));
    return audit->writer ? audit_writer_record(audit, event, err) : 0;
}

static int send_cancels(const struct settings *settings, const char *tenant,
                        const struct strings *run_ids, struct error *err)
{
    struct topic_name topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_CONTROL);
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, topic.text);
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    AUTO(kafka_writer_free) struct kafka_writer *writer = NULL;
    DONE(audit_writer_done) struct audit_writer audit = { 0 };
    if (kafka_options_for_command(settings, &kafka, err) < 0 ||
        (settings_text(settings, SETTING_AUDIT_KEY) &&
         audit_writer_open(settings, SETTING_AUDIT_KEY, &kafka, &audit, err) < 0) ||
        kafka_writer_open(&kafka, &topics, &writer, err) < 0)
        return -1;

    AUTO_FREE char *who = operator_name();
    struct table table = table_new(settings, asked_columns);
    for (size_t i = 0; i < run_ids->count; i++) {
        AUTO_JSON struct json *cancel = control_new(CONTROL_CANCEL, run_ids->items[i], who);
        json_put_string(cancel, "tenant", tenant);
        json_put_string(cancel, "reason", settings_text(settings, SETTING_REASON));
        AUTO_FREE char *text = json_print(cancel, JSON_COMPACT);
        const struct kafka_record record = {
            topic.text,
            .key = slice_of(run_ids->items[i]),
            .value = slice_of(text),
        };
        if (audit_cancel(&audit, cancel, err) < 0 ||
            kafka_writer_send_and_wait(writer, &record, &(int64_t){ 0 }, err) < 0)
            return -1;

        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "run_id", run_ids->items[i]);
        json_put_string(row, "cancel_asked_at", json_get_string(cancel, "time"));
        if (!settings_switch(settings, SETTING_CANCEL_WAIT))
            table_print(&table, row);
    }
    return audit_writer_end(&audit, 0);
}

/* Gives the last answer, which is not "finished" if the run is unknown or the time is up. */
static int await_end(const struct settings *settings, const char *run_id, int64_t deadline_ms,
                     struct json **ret_answer, struct error *err)
{
    while (inquire(settings, run_id, ret_answer, err) == 0) {
        if (is_in_state(*ret_answer, "finished") || is_in_state(*ret_answer, "unknown") ||
            clock_monotonic_ms() > deadline_ms)
            return 0;
        json_free(TAKE(*ret_answer));
        clock_sleep_ms(POLL_MS);
    }
    return -1;
}

static int cancel(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 || check_ids(operands, err) < 0 ||
        operator_check_reason(settings, false, err) < 0 ||
        send_cancels(settings, route.only_tenant, operands, err) < 0)
        return -1;

    int64_t seconds = settings_integer(settings, SETTING_WAIT_SECONDS);
    int64_t deadline_ms = seconds > 0 ? clock_monotonic_ms() + seconds * MS_PER_SECOND : INT64_MAX;
    struct table table = table_new(settings, columns);
    bool are_cancelled = true;
    for (size_t i = 0; settings_switch(settings, SETTING_CANCEL_WAIT) && i < operands->count; i++) {
        AUTO_JSON struct json *answer = NULL;
        if (await_end(settings, operands->items[i], deadline_ms, &answer, err) < 0)
            return -1;
        report(&table, answer);
        are_cancelled &= text_equal(json_get_string(answer, "status"), "cancelled");
    }
    return are_cancelled ? EXIT_OK : EXIT_FAILED;
}

const struct command status_command = {
    "status",
    "RUN_ID",
    1,
    1,
    "Say what became of a run, or where it is now.",
    SETTINGS(STATUS_SEARCH_SETTINGS),
    status,
};

const struct command cancel_command = {
    "cancel",
    "RUN_ID...",
    1,
    SIZE_MAX,
    "Stop a run, or keep it from starting, wherever it is.",
    SETTINGS(SETTING_REASON, SETTING_CANCEL_WAIT, SETTING_WAIT_SECONDS, SETTING_AUDIT_KEY,
             STATUS_SEARCH_SETTINGS),
    cancel,
};
