#include "worker/core/ticker.h"

#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "shared/record/tick.h"
#include "worker/core/engine.h"
#include "worker/core/schedule_state.h"

/* How often a worker with schedules looks whether it is in charge, and at the wall clock. */
#define REVIEW_MS 500
/* How long a worker that takes charge waits for the deferred topic to show its unfinished ticks. */
#define DEFERRED_PATIENCE_MS 3000
#define RESEND_DELAY_MS 1000
/* After this long, a state that was written but not read back is decided again. */
#define READ_BACK_PATIENCE_MS 10000
#define WARNING_INTERVAL_MS 10000

/* What an entry has under way. */
enum errand {
    ERRAND_NONE,
    ERRAND_STATE,
    ERRAND_EVENTS,
    ERRAND_TICK,
};

struct entry {
    struct engine *engine;
    char *name;
    const struct schedule *schedule; /* NULL unless the config has it. */
    struct json *state;              /* NULL until the topic has one. */
    /* The topic's last record for this name does not count, but compaction would keep only that. */
    bool needs_rewrite;
    int64_t resting_until_ms; /* In Unix time. News ends the rest. */

    enum errand errand;
    int64_t errand_revision; /* Of `state`, when the errand began. */
    struct delivery delivery;
    struct task errand_done;

    /* How far this worker has come with what `state` has pending. */
    bool has_audited;
    const struct json *next_tick;
    int64_t tick_offset; /* Of the last tick that it has sent, or -1. */
};

/* NULL unless this worker is in charge. */
static const struct partition *deferred_partition(const struct engine *engine)
{
    const struct partition *partition =
        window_find(&engine->window, engine->deferred_topic.text, DEFERRED_TICKS_PARTITION);
    return partition && partition->state == PARTITION_ACTIVE ? partition : NULL;
}

/* Errands. */

static void begin_errand(struct entry *entry, enum errand errand)
{
    entry->errand = errand;
    entry->errand_revision = schedule_state_revision(entry->state);
}

static void on_report(struct delivery *delivery)
{
    struct entry *entry = CONTAINER_OF(delivery, struct entry, delivery);
    engine_post(entry->engine, &entry->errand_done);
}

static void send_record(struct entry *entry, enum errand errand, const struct kafka_record *record)
{
    struct schedule_log *log = entry->engine->schedule_log;
    begin_errand(entry, errand);
    entry->delivery = (struct delivery){ .report = on_report };
    log->send(log, record, &entry->delivery);
}

static void write_state(struct entry *entry, const struct json *state)
{
    AUTO_FREE char *value = json_print(state, JSON_COMPACT);
    send_record(entry, ERRAND_STATE,
                &(struct kafka_record){ entry->engine->schedule_log->topic,
                                        .key = slice_of(entry->name), .value = slice_of(value) });
}

static void audit_events(struct entry *entry, const struct json *events)
{
    struct engine *engine = entry->engine;
    begin_errand(entry, ERRAND_EVENTS);
    JSON_FOR_EACH(decided, events) {
        AUTO_JSON struct json *event =
            audit_event_new(json_get_string(decided, "event"), engine_unix_ms(engine));
        json_put_string(event, "worker", engine->worker_name);
        JSON_FOR_EACH(field, decided)
            json_put(event, json_key(field), json_copy(field));
        engine->sink->audit(engine->sink, event, json_next(decided) ? NULL : &entry->errand_done,
                            true);
    }
}

static void send_next_tick(struct entry *entry, const struct json *pending)
{
    const struct tick tick = { entry->name, json_integer(entry->next_tick, 0) };
    AUTO_FREE struct kafka_record *record = tick_record(
        tick, json_get(pending, "request"), json_get_string(pending, "topic"),
        json_is_true(json_get(pending, "is_ordered")), entry->engine->deferred_topic.text);
    send_record(entry, ERRAND_TICK, record);
}

static void warn_of_failure(const struct entry *entry, enum errand errand)
{
    struct engine *engine = entry->engine;
    if (engine->ticker.warned_ms &&
        engine_now_ms(engine) < engine->ticker.warned_ms + WARNING_INTERVAL_MS)
        return;
    engine->ticker.warned_ms = engine_now_ms(engine);
    engine_log(engine, WARNING,
               "the schedule %s waits, as Kafka did not take its record on %s: %s. A worker with "
               "schedules needs the ACL Write there; trying again",
               entry->name,
               errand == ERRAND_TICK ? engine->deferred_topic.text : engine->schedule_log->topic,
               entry->delivery.cause);
}

static void end_errand(struct task *task)
{
    struct entry *entry = CONTAINER_OF(task, struct entry, errand_done);
    struct engine *engine = entry->engine;
    enum errand errand = entry->errand;
    bool has_failed = errand != ERRAND_EVENTS && entry->delivery.outcome != DELIVERY_ACKNOWLEDGED;
    entry->errand = ERRAND_NONE;
    engine_post(engine, &engine->ticker.review);
    if (errand == ERRAND_TICK && !has_failed)
        entry->tick_offset = entry->delivery.offset;
    if (entry->errand_revision != schedule_state_revision(entry->state))
        return;

    if (has_failed) {
        warn_of_failure(entry, errand);
        entry->resting_until_ms = engine_unix_ms(engine) + RESEND_DELAY_MS;
    } else if (errand == ERRAND_EVENTS) {
        entry->has_audited = true;
    } else if (errand == ERRAND_TICK) {
        entry->next_tick = json_next(entry->next_tick);
    }
}

/* Decisions. */

static bool has_unfinished_tick(const struct entry *entry, const struct partition *deferred)
{
    AUTO_FREE char *key = tick_key(entry->name);
    bool is_unread = entry->tick_offset >= 0 && entry->tick_offset >= deferred->next_offset &&
                     !deferred->is_at_end;
    return is_unread || ledger_has_key(&deferred->ledger, slice_of(key));
}

/* Owns `next`. The entry rests until it has read a state back, whether that is this one or not. */
static void propose(struct entry *entry, struct json *next, int64_t now_ms)
{
    entry->resting_until_ms = now_ms + READ_BACK_PATIENCE_MS;
    write_state(entry, next);
    json_free(next);
}

static void decide(struct entry *entry, const struct partition *deferred, int64_t now_ms)
{
    const struct situation situation = {
        .now = now_ms / MS_PER_SECOND,
        .in_charge_since = entry->engine->ticker.in_charge_ms / MS_PER_SECOND,
        .has_unfinished_tick = entry->schedule && has_unfinished_tick(entry, deferred),
    };
    int64_t due;
    struct json *next = schedule_state_decide(entry->state, entry->schedule, &situation, &due);
    if (next)
        propose(entry, next, now_ms);
    else
        entry->resting_until_ms = due * MS_PER_SECOND;
}

/* `deferred` is NULL unless this worker may fire. Even so it notes what it has done already, which
 * spares its successor from doing that again. */
static void advance(struct entry *entry, const struct partition *deferred, int64_t now_ms)
{
    const struct json *pending = json_get(entry->state, "pending");
    if (entry->errand != ERRAND_NONE || now_ms < entry->resting_until_ms)
        return;
    if (pending && entry->has_audited && !entry->next_tick)
        propose(entry, schedule_state_settle(entry->state), now_ms);
    else if (!deferred)
        return;
    else if (pending && !entry->has_audited)
        audit_events(entry, json_get(pending, "events"));
    else if (pending)
        send_next_tick(entry, pending);
    else if (entry->needs_rewrite)
        propose(entry, json_copy(entry->state), now_ms);
    else
        decide(entry, deferred, now_ms);
}

/* Gives the deferred topic's partition if this worker is in charge, and knows enough to decide. */
static const struct partition *take_charge(struct engine *engine, int64_t now_ms)
{
    struct ticker *ticker = &engine->ticker;
    const struct partition *deferred = deferred_partition(engine);
    if (!deferred) {
        ticker->in_charge_ms = 0;
        ticker->has_seen_deferred = false;
        return NULL;
    }
    if (ticker->in_charge_ms == 0) {
        ticker->in_charge_ms = now_ms;
        engine_log(engine, INFO, "this worker now fires the fleet's schedules");
    }
    if (!ticker->is_following)
        engine->schedule_log->follow(engine->schedule_log);
    ticker->is_following = true;
    ticker->has_seen_deferred |=
        deferred->is_at_end || now_ms >= ticker->in_charge_ms + DEFERRED_PATIENCE_MS;
    return ticker->has_caught_up && ticker->has_seen_deferred ? deferred : NULL;
}

static bool is_over(const struct entry *entry)
{
    return !entry->schedule && !json_get_string(entry->state, "cron") &&
           !json_get(entry->state, "pending") && !entry->needs_rewrite;
}

static void review(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, ticker.review);
    int64_t now_ms = engine_unix_ms(engine);
    const struct partition *deferred = take_charge(engine, now_ms);
    int64_t delay_ms = REVIEW_MS;
    bool has_work = false;
    MAP_FOR_EACH(entry, &engine->ticker.entries, struct entry) {
        advance(entry, deferred, now_ms);
        has_work |= !is_over(entry);
        int64_t rest_ms = entry->resting_until_ms - now_ms;
        if (deferred && rest_ms > 0 && rest_ms < delay_ms)
            delay_ms = rest_ms;
    }
    if (has_work)
        engine_post_after(engine, task, delay_ms);
    else
        engine->ticker.in_charge_ms = 0;
}

/* News. */

static struct entry *entry_named(struct engine *engine, const char *name)
{
    struct entry *entry = map_get(&engine->ticker.entries, slice_of(name));
    if (!entry) {
        entry = NEW(struct entry);
        *entry = (struct entry){ engine, string_copy(name), .errand_done.run = end_errand,
                                 .tick_offset = -1 };
        map_put(&engine->ticker.entries, slice_of(name), entry);
    }
    return entry;
}

void engine_set_schedules(struct engine *engine, const struct schedules *schedules)
{
    struct ticker *ticker = &engine->ticker;
    MAP_FOR_EACH(entry, &ticker->entries, struct entry) {
        entry->schedule = NULL;
        entry->resting_until_ms = 0;
    }
    for (size_t i = 0; i < schedules->count; i++)
        entry_named(engine, schedules->items[i].name)->schedule = &schedules->items[i];
    ticker->review.run = review;
    if (ticker->entries.count > 0)
        engine_post(engine, &ticker->review);
}

static bool is_same_state(const struct json *a, const struct json *b)
{
    return text_equal(digest_of_json(a).text, digest_of_json(b).text);
}

void ticker_take_record(struct engine *engine, const struct kafka_record *record)
{
    AUTO_JSON struct json *state = schedule_state_read(record->value);
    if (!state)
        return;
    struct entry *entry = entry_named(engine, json_get_string(state, "name"));
    if (schedule_state_revision(state) > schedule_state_revision(entry->state)) {
        json_free(entry->state);
        entry->state = TAKE(state);
        entry->has_audited = false;
        entry->next_tick = json_first(json_at(entry->state, "/pending/ticks"));
    }
    entry->needs_rewrite = state && !is_same_state(state, entry->state);
    entry->resting_until_ms = 0;
    engine_post(engine, &engine->ticker.review);
}

void ticker_note_caught_up(struct engine *engine)
{
    engine->ticker.has_caught_up = true;
    engine_post(engine, &engine->ticker.review);
}

static void entry_free(void *value)
{
    struct entry *entry = value;
    task_cancel(&entry->errand_done);
    json_free(entry->state);
    free(entry->name);
    free(entry);
}

void ticker_done(struct ticker *ticker)
{
    task_cancel(&ticker->review);
    map_clear(&ticker->entries, entry_free);
}
