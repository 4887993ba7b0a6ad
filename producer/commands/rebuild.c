/* The commands for a Redis that has lost its receipts. Each ends by giving it a new epoch, which is
 * what lets guarded runs go on. */
#include <stdio.h>

#include "producer/audit/examination.h"
#include "producer/audit/scribe.h"
#include "producer/commands/commands.h"
#include "producer/io/operator.h"
#include "producer/io/progress.h"
#include "producer/receipt/desk.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/format/table.h"
#include "shared/kafka/reader.h"
#include "shared/receipt/epoch.h"
#include "shared/receipt/history.h"
#include "shared/receipt/lifetime.h"

#define RECOVERY_SETTINGS                                                                          \
    SETTING_REASON, SETTING_AUDIT_KEY, SETTING_REDIS_URL, KAFKA_SETTINGS, SETTING_JSON

static const struct column reset_columns[] = { { "EPOCH", "/epoch", 34 },
                                               { "REPLACES", "/replaces", 0 },
                                               { 0 } };
static const struct column rebuilt_columns[] = {
    { "COMPLETED", "/completed", 9 }, { "WITHOUT OUTPUT", "/without_output", 14 },
    { "AMBIGUOUS", "/ambiguous", 9 }, { "PERMITTED", "/permitted", 9 },
    { "EPOCH", "/epoch", 0 },         { 0 },
};

struct recovery {
    const struct settings *settings;
    struct kafka_options kafka;
    struct receipt_desk desk;
    struct scribe scribe;
    struct epoch current;
    struct json *event;

    struct policies policies;
    struct histories histories;
    struct map unwritten; /* Histories, by the digests of their results. */
    int64_t lifetime_ms;
    struct progress progress;
    size_t handled;
    struct error failure;
};

static void recovery_done(struct recovery *self)
{
    progress_clear(&self->progress);
    map_done(&self->unwritten);
    histories_done(&self->histories);
    policies_done(&self->policies);
    json_free(self->event);
    scribe_done(&self->scribe);
    receipt_desk_done(&self->desk);
    kafka_options_done(&self->kafka);
}

static struct epoch_homes homes_of(const struct recovery *self)
{
    return (struct epoch_homes){ &self->kafka, self->desk.redis, self->desk.fleet };
}

/* With the epoch in place workers go on claiming, and the receipts would change under our hands. */
static int begin(struct recovery *self, const char *event, struct error *err)
{
    const struct settings *settings = self->settings;
    if (kafka_options_for_command(settings, &self->kafka, err) < 0 ||
        scribe_open(settings, SETTING_AUDIT_KEY, &self->kafka, &self->scribe, err) < 0 ||
        receipt_desk_open(settings, &self->desk, err) < 0)
        return -1;

    struct epoch_homes homes = homes_of(self);
    struct epoch found;
    if (epoch_in_kafka(&homes, &self->current, err) < 0 || epoch_in_redis(&homes, &found, err) < 0)
        return -1;
    if (!*self->current.text)
        return error_set(err, ERR_MALFORMED, "no worker has served this fleet yet; check --fleet");
    if (epoch_equal(&self->current, &found))
        return error_set(
            err, ERR_MALFORMED,
            "this Redis has Kafka's epoch, so no loss is known. If workers wait, check "
            "their --redis-url. If it has lost only some receipts, first delete its key "
            "%s:epoch",
            homes.fleet);
    self->event = scribe_event(event);
    json_put_string(self->event, "justification", settings_text(settings, SETTING_REASON));
    return 0;
}

static int end(struct recovery *self, const struct column *columns, struct error *err)
{
    struct epoch_homes homes = homes_of(self);
    struct epoch next = epoch_new();
    json_put_string(self->event, "epoch", next.text);
    json_put_string(self->event, "replaces", self->current.text);
    if (scribe_record(&self->scribe, self->event, err) < 0 ||
        scribe_end(&self->scribe, epoch_replace(&homes, &self->current, &next, err)) < 0)
        return -1;
    struct table table = table_new(self->settings, columns);
    table_print(&table, self->event);
    return EXIT_OK;
}

static int reset(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(recovery_done) struct recovery self = { .settings = settings };
    if (operator_check_reason(settings, true, err) < 0 || begin(&self, "receipts_reset", err) < 0)
        return -1;
    return end(&self, reset_columns, err);
}

static int doubt_trail(struct recovery *self, const char *why, struct error *err)
{
    json_put_boolean(self->event, "trail_is_whole", false);
    if (settings_switch(self->settings, SETTING_FORCE))
        return 0;
    return error_set(
        err, ERR_MALFORMED,
        "the trail may lack starts, so guarded runs still wait. %s See `runfleet audit "
        "verify`, with every --key that has sealed it; --force uses what there is",
        why);
}

static int read_trail(struct recovery *self, struct error *err)
{
    const struct period needed = { clock_unix_ms() - self->lifetime_ms, INT64_MAX };
    bool is_forced = settings_switch(self->settings, SETTING_FORCE);
    self->histories = (struct histories){ .lifetime_ms = self->lifetime_ms,
                                          .now_ms = clock_unix_ms(),
                                          .believes_any_start = is_forced };
    DONE(examination_done)
    struct examination examination = {
        self->scribe.key,
        histories_take,
        &self->histories,
        .needed = &needed,
    };
    if (examination_run(self->settings, &examination, err) < 0)
        return -1;

    json_put_boolean(self->event, "trail_is_whole", true);
    AUTO_FREE char *verdict = examination_verdict(&examination);
    if (examination.has_expired || examination.lacks_starts)
        return doubt_trail(self, "Part of it is gone.", err);
    return examination_is_clean(&examination) ? 0 : doubt_trail(self, verdict, err);
}

static void count(struct recovery *self, const char *key)
{
    json_put_integer(self->event, key, json_integer(json_get(self->event, key), 0) + 1);
}

/* `result` is the very result, or else empty. */
static void restore(struct recovery *self, const struct json *receipt, struct slice result)
{
    progress_show(&self->progress, "receipts written", ++self->handled,
                  self->histories.by_operation.count);
    if (!receipt || self->failure.code != ERR_NONE)
        return;
    count(self, json_get_string(receipt, "state"));
    if (result.size == 0 && json_is_true(json_at(receipt, "/result/receipt/output_lost")))
        count(self, "without_output");
    struct error err;
    if (receipt_restore(&self->desk, receipt, result, &err) < 0)
        self->failure = err;
}

static void restore_or_defer(void *history, void *context)
{
    struct recovery *self = context;
    AUTO_JSON struct json *receipt = history_conclude(history);
    const char *digest = json_get_string(receipt, "result_digest");
    if (digest && !map_get(&self->unwritten, slice_of(digest)))
        map_put(&self->unwritten, slice_of(digest), history);
    else
        restore(self, receipt, slice_of(""));
}

/* A trail that was deleted whole shows no gap, but the results of its runs may still be there. */
static bool is_unaudited(const struct recovery *self, const struct kafka_record *record)
{
    AUTO_JSON struct json *result = NULL;
    if (record->timestamp_ms < self->histories.now_ms - self->lifetime_ms + MS_PER_DAY ||
        json_parse_record(record->value, &result, &(struct error){ 0 }) < 0)
        return false;
    const char *operation = json_string(json_at(result, "/receipt/operation_key"));
    return operation && !map_get(&self->histories.by_operation, slice_of(operation));
}

static int restore_from_result(const struct kafka_record *record, void *context, struct error *err)
{
    struct recovery *self = context;
    const struct history *history =
        map_remove(&self->unwritten, slice_of(digest_of(record->value).text));
    if (history) {
        AUTO_JSON struct json *receipt = history_conclude(history);
        restore(self, receipt, record->value);
    } else if (is_unaudited(self, record) &&
               doubt_trail(self, "It knows nothing of a guarded run that has a result.", err) < 0) {
        return -1;
    }
    *err = self->failure;
    return err->code == ERR_NONE ? 0 : -1;
}

static void restore_from_trail(void *history, void *context)
{
    AUTO_JSON struct json *receipt = history_conclude(history);
    restore(context, receipt, slice_of(""));
}

static int restore_all(struct recovery *self, struct error *err)
{
    for (const struct column *column = rebuilt_columns; column[1].title; column++)
        json_put_integer(self->event, column->pointers + 1, 0);
    map_visit(&self->histories.by_operation, restore_or_defer, self);

    AUTO_STRINGS struct strings topics = { 0 };
    for (size_t i = 0; i < self->policies.count; i++) {
        const char *topic = self->policies.items[i].results_topic;
        if (!strings_contain(&topics, topic) &&
            kafka_read_all(&self->kafka, topic, restore_from_result, self, err) < 0)
            return -1;
        strings_add(&topics, topic);
    }
    map_visit(&self->unwritten, restore_from_trail, self);
    progress_clear(&self->progress);
    *err = self->failure;
    return err->code == ERR_NONE ? receipt_desk_flush(&self->desk, err) : -1;
}

static int rebuild(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    (void)operands;
    DONE(recovery_done) struct recovery self = { .settings = settings, .progress = progress_new() };
    if (operator_check_reason(settings, false, err) < 0 ||
        policies_read(settings, &self.policies, err) < 0 ||
        begin(&self, "receipts_rebuilt", err) < 0 ||
        receipt_lifetime(settings, &self.kafka, &self.policies, &self.lifetime_ms, err) < 0 ||
        read_trail(&self, err) < 0 || restore_all(&self, err) < 0)
        return -1;
    return end(&self, rebuilt_columns, err);
}

const struct command receipt_rebuild_command = {
    "receipt rebuild",
    "",
    .summary = "Restore the receipts that Redis has lost from the verified audit trail.",
    .settings = SETTINGS(EXAMINATION_SETTINGS, SETTING_FORCE, SETTING_RECEIPT_DAYS, SETTING_TOPICS,
                         RECOVERY_SETTINGS),
    .run = rebuild,
};

const struct command receipt_reset_command = {
    "receipt reset",
    "",
    .summary = "Accept that Redis has lost its receipts, and let guarded runs go on without them.",
    .settings = SETTINGS(RECOVERY_SETTINGS),
    .run = reset,
};
