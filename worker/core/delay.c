#include "worker/core/delay.h"

#include <stdlib.h>

#include "shared/policy/binding.h"
#include "worker/core/describe.h"
#include "worker/core/run.h"

/* A wait of up to this long is not worth a copy. The shorter limit is for a record whose wait in
 * place would hold back records that may go first. */
#define SHORT_WAIT_MS 5000
#define SHORT_KEYED_WAIT_MS 100
/* How often a record looks whether the earlier ones of its key are done. */
#define TURN_POLL_MS 250
/* A record that cannot be copied tries again after this long, and a millisecond more for each other
 * record of its partition that waits in place. */
#define RETRY_LEAST_MS 2000
#define REFUSED_RETRY_MS 60000
#define RESEND_DELAY_MS 1000
#define WARNING_INTERVAL_MS 60000
/* For how long a write of an earlier owner may have been under way: message.timeout.ms. */
#define LATE_WRITE_MS 300000

static struct stubs *stubs_of(const struct run *run)
{
    return &run->ticket->partition->copies.stubs;
}

static uint64_t fingerprint_of_run(const struct run *run)
{
    return fingerprint_pack(ticket_fingerprint(run->ticket));
}

static struct stub *find_stub(const struct run *run)
{
    int64_t origin = run->ticket->record->offset;
    return stubs_have_origin(stubs_of(run), origin)
               ? stubs_find(stubs_of(run), origin, fingerprint_of_run(run))
               : NULL;
}

/* When it is due. */

/* `once` is for trying a policy out, and an operator who sends a record again means now. */
static int64_t topic_delay_ms(const struct run *run)
{
    bool applies = run->policy->binding && run->engine->journal && !run->provenance.opened;
    return applies ? run->admission.request.delay_ms : 0;
}

static bool has_usable_timestamp(const struct run *run)
{
    return delay_trusts_timestamp(run->ticket->record->timestamp_ms, engine_unix_ms(run->engine));
}

static int64_t find_own_due_ms(struct run *run)
{
    int64_t delay_ms = topic_delay_ms(run);
    if (delay_ms == 0)
        return run->admission.request.not_before_ms;
    if (run->delay.first_seen_ms == 0 && !has_usable_timestamp(run))
        run->delay.first_seen_ms = engine_unix_ms(run->engine);
    return delay_ms + (run->delay.first_seen_ms ? run->delay.first_seen_ms
                                                : run->ticket->record->timestamp_ms);
}

/* The due time of the last copy that the record must not overtake, or 0 if there is none. */
static int64_t find_key_due_ms(const struct run *run)
{
    struct slice key = run->ticket->record->key;
    if (stubs_of(run)->keys.count == 0 || key.size == 0 || ticket_is_copy(run->ticket))
        return 0;
    return stubs_last_due(stubs_of(run), short_hash(key));
}

/* Where routes differ in their delays, a reminder must not hold up its key's later records. */
static bool keeps_order(const struct run *run)
{
    return (topic_delay_ms(run) > 0 && !run->policy->binding->has_mixed_delays) ||
           find_key_due_ms(run) > 0;
}

static int64_t short_wait_ms(const struct run *run)
{
    bool holds_others_back = run->ticket->record->key.size > 0 && !keeps_order(run);
    return holds_others_back ? SHORT_KEYED_WAIT_MS : SHORT_WAIT_MS;
}

/* Whether it would overtake a copy of its key that is due no later, if it kept its place. */
static bool must_give_way(const struct run *run)
{
    const struct ticket *ticket = run->ticket;
    return stubs_of(run)->live > 0 && ticket->record->key.size > 0 && ticket->past.attempts == 0 &&
           run->delay.due_ms > ticket->record->timestamp_ms && !keeps_order(run) &&
           due_has_earlier(ticket->partition, short_hash(ticket->record->key), run->delay.due_ms);
}

bool delay_is_ahead(const struct run *run)
{
    return run->delay.due_ms > 0 && run->delay.due_ms > engine_unix_ms(run->engine);
}

/* Waiting in place. */

/* A run that is parked would forget `first_seen_ms`, and so never become due. */
static struct next wait_in_place(struct run *run, int64_t until_ms)
{
    suspect_acquit(run, false);
    run_forget_attempt(run);
    run_note_cancel(run);
    if (run->delay.first_seen_ms == 0 || run->cancellation)
        return parking_wait_until(run, WAIT_TIME, until_ms, admit_begin);
    engine_post_after(run->engine, &run->task, until_ms - engine_unix_ms(run->engine));
    return run_wait(run, WAIT_TIME, admit_begin);
}

static struct next wait_to_copy(struct run *run, int64_t least_ms, const char *cause)
{
    struct engine *engine = run->engine;
    int64_t now_ms = engine_unix_ms(engine);
    if (now_ms - engine->delay_warned_ms >= WARNING_INTERVAL_MS) {
        engine->delay_warned_ms = now_ms;
        engine_log(engine, WARNING,
                   "run %s is due at %s, and holds back its key and its partition's offset until "
                   "it can be copied to %s: %s",
                   run->id, clock_format(run->delay.due_ms).text, engine->delayed_topic.text,
                   cause);
    }
    int64_t others = (int64_t)run->ticket->partition->ledger.waiting[WAIT_TIME];
    int64_t retry_ms = now_ms + least_ms + others;
    bool is_due_sooner = run->delay.due_ms > now_ms && run->delay.due_ms < retry_ms;
    return wait_in_place(run, is_due_sooner ? run->delay.due_ms : retry_ms);
}

/* Its blobs. */

static bool must_keep_blobs(const struct run *run)
{
    return run->admission.request.names_blobs && run->delay.blobs_kept_ms < run->delay.due_ms;
}

static void keep_blobs(struct run *run)
{
    const struct engine *engine = run->engine;
    int64_t wait_ms = run->delay.due_ms - engine_unix_ms(engine);
    struct error err;
    if (engine->ports->files.keep_blobs(engine->transfers, run->policy->tenant,
                                        &run->admission.request, wait_ms > 0 ? wait_ms : 0,
                                        &err) < 0)
        run->refusal = err;
    else
        run->delay.blobs_kept_ms = run->delay.due_ms;
}

/* Time has passed, so delay_begin() decides anew. It also rejects a request that lacks a blob. */
static struct next on_blobs_kept(struct run *run)
{
    enum error_code code = run->refusal.code;
    if (code == ERR_NONE || code == ERR_FILES_UNAVAILABLE || code == ERR_INVALID_REQUEST)
        return go_to(delay_begin);
    AUTO_FREE char *cause =
        string_format("the blob store has to keep its blobs first: %s", run->refusal.message);
    return wait_to_copy(run, RETRY_LEAST_MS, cause);
}

/* The copy. */

static struct slice origin_of(const struct run *run)
{
    return (struct slice){ (const char *)&run->ticket->record->offset, sizeof(int64_t) };
}

static struct next send_record(struct run *run, const struct kafka_record *record, run_step *then)
{
    if (!run->delay.outgoing)
        run->delay.outgoing = NEW(struct outgoing);
    *run->delay.outgoing =
        (struct outgoing){ .record = *record, .is_for_delay = true, .done = &run->task };
    run->engine->sink->send(run->engine->sink, run->delay.outgoing);
    return run_wait(run, WAIT_KAFKA, then);
}

/* The partition's next owner may have read the delayed topic before the copy was there. So once the
 * partition has moved, that owner must not hear that the record is finished. */
static struct next on_audited(struct run *run)
{
    return go_to(run->ticket->partition->state <= PARTITION_DRAINING ? run_finish : run_leave);
}

static struct next audit_delay(struct run *run)
{
    struct json *event = describe_event(run, "delayed");
    json_put_string(event, "not_before", clock_format(run->delay.due_ms).text);
    scheduler_remove(run);
    ticket_release_key(run->ticket);
    engine_wake(run->engine);
    return run_audit(run, event, on_audited);
}

static struct next on_copy_report(struct run *run)
{
    struct partition *partition = run->ticket->partition;
    const struct delivery *delivery = &run->delay.outgoing->delivery;
    struct stub *stub = find_stub(run);
    partition_note_change(partition);
    if (delivery->outcome != DELIVERY_ACKNOWLEDGED) {
        if (delivery->maybe_written)
            map_put(&partition->copies.unconfirmed, origin_of(run), partition);
        stubs_remove(stubs_of(run), stub);
        engine_wake(run->engine);
        AUTO_FREE char *cause =
            string_format("%s; `runfleet-worker doctor` checks that topic", delivery->cause);
        return wait_to_copy(
            run, delivery->outcome == DELIVERY_FAILED ? RETRY_LEAST_MS : REFUSED_RETRY_MS, cause);
    }
    map_remove(&partition->copies.unconfirmed, origin_of(run));
    stub->copy_offset = delivery->offset;
    due_take_written(partition, stub);
    if (cancels_may_have(&run->engine->cancels, stub->run_hash)) {
        partition->copies.swept = 0;
        engine_heed_cancels(run->engine);
    }
    return go_to(audit_delay);
}

static struct next write_copy(struct run *run)
{
    const struct kafka_record *record = run->ticket->record;
    const struct delayed_terms terms = { run->delay.due_ms, slice_of(run->id), keeps_order(run) };
    const struct stub stub = stub_of(record, fingerprint_of_run(run), &terms);
    AUTO_FREE struct kafka_record *copy =
        delayed_copy(run->engine->delayed_topic.text, record, stub.fingerprint, &terms);
    stubs_add(stubs_of(run), &stub);
    admit_drop_input(run);
    scheduler_remove(run);
    return send_record(run, copy, on_copy_report);
}

static struct next refuse_past_limit(struct run *run)
{
    const struct partition *partition = run->ticket->partition;
    struct error err;
    error_record(
        &err, ERR_TOO_MANY_DELAYED, 0,
        "partition %d of %.249s has %d delayed requests, which is the limit; send this one "
        "later, cancel others, or spread them over more keys and partitions",
        partition->number, partition->topic, DELAYED_REQUESTS_MAX);
    return guard_refuse_with(run, &err);
}

/* A bound topic's record is never rejected for the limit, as nobody would send it again. */
static struct next put_off(struct run *run)
{
    const struct copies *copies = &run->ticket->partition->copies;
    if (must_keep_blobs(run))
        return run_transfer(run, keep_blobs, on_blobs_kept);
    if (copies->state != COPIES_KNOWN)
        return wait_to_copy(run, RETRY_LEAST_MS,
                            "run `runfleet topics create`, and let workers read and write there");
    if (run->engine->delayed_topic_deletes)
        return wait_to_copy(run, RETRY_LEAST_MS,
                            "that topic deletes old records; set its cleanup.policy to compact");
    if (copies->stubs.live >= DELAYED_REQUESTS_MAX)
        return keeps_order(run) || topic_delay_ms(run) > 0
                   ? wait_to_copy(run, RETRY_LEAST_MS,
                                  "its partition is at the limit of delayed requests; "
                                  "give the topic more partitions")
                   : refuse_past_limit(run);
    /* After a crash, the copy could be answered before an earlier record that is not yet. */
    if (keeps_order(run) && key_order_has(&run->engine->key_order, run->ticket->record))
        return wait_in_place(run, engine_unix_ms(run->engine) + TURN_POLL_MS);
    return write_copy(run);
}

static struct next wait_for_time(struct run *run, int64_t now_ms)
{
    if (!run->engine->journal)
        engine_log(run->engine, INFO, "run %s waits until %s", run->id,
                   clock_format(run->delay.due_ms).text);
    return wait_in_place(run,
                         run->delay.due_ms > now_ms ? run->delay.due_ms : now_ms + TURN_POLL_MS);
}

struct next delay_begin(struct run *run)
{
    int64_t key_due_ms = find_key_due_ms(run);
    if ((run->delay.due_ms == 0 && key_due_ms == 0) || run_is_unwanted(run) || run_is_refused(run))
        return go_to(prepare_next);
    int64_t now_ms = engine_unix_ms(run->engine);
    if ((key_due_ms > 0 || run->delay.due_ms > now_ms) && key_chain_is_ahead(run))
        return go_to(key_chain_put_back);
    if (ticket_is_copy(run->ticket)) /* It is early only if the clock has been set back. */
        return run->delay.due_ms > now_ms ? wait_for_time(run, now_ms) : go_to(prepare_next);
    struct error err;
    if (delay_check_distance(run->admission.request.not_before_ms, now_ms, &err) < 0)
        return guard_refuse_with(run, &err);
    if (run->admission.request.is_dry)
        return go_to(prepare_next);

    if (key_due_ms > run->delay.due_ms)
        run->delay.due_ms = key_due_ms;
    bool is_long = run->delay.due_ms - now_ms > short_wait_ms(run);
    if (run->engine->journal && (is_long || must_give_way(run)))
        return put_off(run);
    bool is_due = run->delay.due_ms <= now_ms && key_due_ms == 0;
    return is_due ? go_to(prepare_next) : wait_for_time(run, now_ms);
}

/* Its return. */

static run_step *screen_copy(struct run *run, struct stub *stub)
{
    run_note_cancel(run);
    if (stub->state == STUB_INSPECTED && !run->cancellation) {
        stubs_schedule(stubs_of(run), stub);
        partition_note_change(run->ticket->partition);
        return run_finish;
    }
    stub->state = STUB_ENTERED;
    if (run->admission.is_skipped)
        error_record(&run->refusal, ERR_INVALID_REQUEST, 0,
                     "the record was delayed, and no longer matches the `when` of its topic");
    return NULL;
}

/* The record of a copy comes again if its last owner had not committed it. */
run_step *delay_screen(struct run *run)
{
    struct stub *stub = find_stub(run);
    if (stub) {
        run->delay.due_ms = stub->due_ms;
        return ticket_is_copy(run->ticket) ? screen_copy(run, stub) : audit_delay;
    }
    bool is_request = !run->admission.is_undecodable && !run->admission.is_skipped;
    run->delay.due_ms = is_request ? find_own_due_ms(run) : 0;
    return NULL;
}

/* The tombstone. */

static run_step write_tombstone;

static struct next forget_copy(struct run *run)
{
    map_remove(&run->ticket->partition->copies.unconfirmed, origin_of(run));
    return go_to(run_finish);
}

static bool has_unconfirmed_copy(const struct run *run)
{
    return map_get(&run->ticket->partition->copies.unconfirmed, origin_of(run)) != NULL;
}

/* A fleet may do without the delayed topic, so a record that ran in place waits for that topic only
 * during an outage. */
static struct next give_up_tombstone(struct run *run)
{
    if (has_unconfirmed_copy(run))
        engine_log(run->engine, WARNING,
                   "run %s has its result, but may run again, as %s may have a copy of it and "
                   "refuses the tombstone: %s",
                   run->id, run->engine->delayed_topic.text, run->delay.outgoing->delivery.cause);
    return go_to(forget_copy);
}

/* A copy without a tombstone would run again after the next handover. */
static struct next on_tombstone_report(struct run *run)
{
    const struct delivery *delivery = &run->delay.outgoing->delivery;
    if (delivery->outcome == DELIVERY_ACKNOWLEDGED ||
        run->ticket->partition->state == PARTITION_GONE)
        return go_to(forget_copy);
    bool is_outage = delivery->outcome == DELIVERY_FAILED && !delivery->is_shut_out;
    if (!is_outage && !ticket_is_copy(run->ticket))
        return go_to(give_up_tombstone);
    engine_log(run->engine, WARNING,
               "Kafka did not acknowledge the end of run %s on %s: %s; trying again", run->id,
               run->engine->delayed_topic.text, delivery->cause);
    engine_post_after(run->engine, &run->task, RESEND_DELAY_MS);
    return run_wait(run, WAIT_KAFKA, write_tombstone);
}

static struct next write_tombstone(struct run *run)
{
    AUTO_FREE struct kafka_record *tombstone = delayed_tombstone(
        run->engine->delayed_topic.text, run->ticket->record, fingerprint_of_run(run));
    return send_record(run, tombstone, on_tombstone_report);
}

/* A late write of an earlier owner leaves a copy of which this worker knows nothing. */
static bool may_have_late_copy(const struct run *run)
{
    const struct partition *partition = run->ticket->partition;
    int64_t due_ms = run->delay.due_ms;
    if (due_ms == 0 || partition->copies.state != COPIES_KNOWN || run->admission.request.is_dry)
        return false;
    return due_ms - run->ticket->record->timestamp_ms > short_wait_ms(run) &&
           due_ms > partition->taken_ms - LATE_WRITE_MS;
}

struct next delay_finish(struct run *run)
{
    bool has_copy =
        ticket_is_copy(run->ticket) || has_unconfirmed_copy(run) || may_have_late_copy(run);
    return go_to(has_copy ? write_tombstone : run_finish);
}

void delay_done(struct run *run)
{
    free(TAKE(run->delay.outgoing));
}
