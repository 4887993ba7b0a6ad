#include "producer/client/rerun/rerun.h"

#include <stdlib.h>

#include "producer/client/audit/trail.h"
#include "producer/client/audit/writer.h"
#include "producer/client/fleet/copy_spread.h"
#include "producer/client/rerun/decision.h"
#include "producer/client/rerun/fetch.h"
#include "producer/client/runs/verdict_wait.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/inspector.h"
#include "shared/record/deferred.h"
#include "shared/record/rerun.h"

/* A batch of copies shares one seal and one wait for Kafka. */
#define BATCH_RUNS 256
#define BATCH_BYTES (4 * MIB)

/* Where a run's record is looked for, in this order. */
enum search {
    AT_SOURCE,  /* The place that its verdict names. */
    AT_ORIGIN,  /* If that place held a copy: the place of the original. */
    AT_DELAYED, /* A delayed request outlasts its topic's retention, until compaction. */
};

/* A run that is to be sent. */
struct choice {
    const struct candidate *candidate;
    int64_t starts;
    enum search search;
};

struct rerun_work {
    const struct fleet *fleet;
    const struct rerun_options *options;
    struct kafka_options kafka;
    struct topic_name deferred_topic;
    int32_t copy_spread;
    struct receipt_client receipts;
    struct rerun_lock lock;
    struct audit_writer audit;
    struct kafka_writer *writer;
    struct verdict_wait wait;

    struct candidates candidates;
    struct choice *choices;
    size_t choice_count;
    size_t sent, skipped, failed;

    const struct choice *batch[BATCH_RUNS];
    struct kafka_record *copies[BATCH_RUNS];
    size_t batch_count, batch_bytes;
};

static void empty_batch(struct rerun_work *self)
{
    while (self->batch_count > 0)
        free(self->copies[--self->batch_count]);
    self->batch_bytes = 0;
}

static void rerun_work_done(struct rerun_work *self)
{
    empty_batch(self);
    free(self->choices);
    candidates_done(&self->candidates);
    verdict_wait_done(&self->wait);
    kafka_writer_free(self->writer);
    audit_writer_done(&self->audit);
    rerun_lock_done(&self->lock);
    receipt_client_done(&self->receipts);
    kafka_options_done(&self->kafka);
}

static struct json *describe(const struct candidate *candidate, struct json *object)
{
    json_put_string(object, "run_id", candidate->run_id);
    json_put_string(object, "tenant", candidate->tenant);
    json_put_string(object, "topic", candidate->origin.topic);
    json_put_string(object, "unit_id", candidate->unit_id);
    const struct parent parent = candidate_parent(candidate);
    parent_describe(&parent, object);
    return object;
}

static void report(struct rerun_work *self, const struct candidate *candidate, enum rerun_step step,
                   const char *message)
{
    const char *sent = self->options->is_dry ? "would_send" : "sent";
    self->sent += step == RERUN_SEND;
    self->skipped += step == RERUN_SKIP;
    self->failed += step == RERUN_REFUSE;
    if (step == RERUN_IGNORE || (step == RERUN_SEND && self->wait.trail))
        return;
    AUTO_JSON struct json *row = describe(candidate, json_new_object());
    json_put_string(row, "status", result_status_names[candidate->status]);
    json_put_string(row, "reason", candidate->reason);
    json_put_string(row, "action",
                    step == RERUN_SEND   ? sent
                    : step == RERUN_SKIP ? "skipped"
                                         : "refused");
    json_put_string(row, "message", message);
    self->options->take(row, self->options->context);
}

/* Finding the runs. */

static int read_trail(struct rerun_work *self, struct error *err)
{
    struct trail_reading reading = {
        self->fleet,
        .take = candidates_note,
        .context = &self->candidates,
        .wanted = self->candidates.selection->filter.period,
        .needed = { INT64_MAX, INT64_MAX },
    };
    if (trail_read(&reading, err) < 0)
        return -1;
    if (self->candidates.is_overfull)
        return error_set(err, ERR_USAGE,
                         "more than %d runs match, and none was sent; take them a period at a "
                         "time, with --since and --until",
                         RERUN_RUNS_MAX);
    reading.take = candidates_update;
    reading.wanted.until_ms = INT64_MAX;
    return self->candidates.by_run.count > 0 ? trail_read(&reading, err) : 0;
}

static int note_copy(const struct kafka_record *copy, void *context, struct error *err)
{
    struct rerun_work *self = context;
    candidates_note_copy(&self->candidates, copy);
    return rerun_lock_keep(&self->lock, err);
}

static int read_copies(struct rerun_work *self, const struct json *committed, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(&self->kafka, self->deferred_topic.text, READ_NOTHING, &reader, err) < 0)
        return -1;
    const struct json *offset = json_first(committed);
    for (int32_t i = 0; i < kafka_reader_partitions(reader); i++, offset = json_next(offset)) {
        struct kafka_range range = kafka_reader_range(reader, i);
        int64_t first = json_integer(offset, -1);
        if (first > range.first && first <= range.end)
            range.first = first;
        if (kafka_reader_select(reader, i, range, err) < 0)
            return -1;
    }
    return kafka_reader_visit(reader, note_copy, self, err);
}

/* A worker audits a copy's verdict before it commits the copy. So in this order, every earlier copy
 * is either among those that are read last, or has its verdict among those read before. */
static int find_candidates(struct rerun_work *self, struct error *err)
{
    AUTO_JSON struct json *committed = NULL;
    if (kafka_committed_offsets(&self->kafka, self->fleet->name, self->deferred_topic.text,
                                &committed, err) < 0 ||
        read_trail(self, err) < 0 || receipt_client_open(self->fleet, &self->receipts, err) < 0 ||
        (!self->options->is_dry &&
         rerun_lock_take(self->fleet, self->receipts.redis, &self->lock, err) < 0))
        return -1;
    return read_copies(self, committed, err);
}

/* The runs of a deleted topic may still have their copies, so the topic need exist only if nothing
 * has matched. */
static int check_topic(const struct rerun_work *self, struct error *err)
{
    const char *topic = self->candidates.selection->topic;
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (topic && self->candidates.by_run.count == 0 &&
        kafka_reader_open(&self->kafka, topic, READ_NOTHING, &reader, err) < 0)
        return error_wrap(err, err->code, "no run matches; check --topic");
    return 0;
}

static void report_unknown_ids(struct rerun_work *self)
{
    DONE(map_done) struct map known = { 0 };
    MAP_FOR_EACH(candidate, &self->candidates.by_run, struct candidate) {
        if (candidate->source.topic)
            map_put(&known, slice_of(candidate->run_id), candidate);
        if (candidate->parent_id)
            map_put(&known, slice_of(candidate->parent_id), candidate);
    }
    MAP_FOR_EACH(run_id, &self->candidates.selection->run_ids, char) {
        if (map_get(&known, slice_of(run_id)))
            continue;
        self->failed++;
        fleet_notice(self->fleet, NOTICE_ERROR,
                     "the audit trail has no verdict of the run %s that matches; `runfleet status` "
                     "shows whether the run has ended",
                     run_id);
    }
}

/* Choosing among them. */

static void choose(struct rerun_work *self, const struct candidate *candidate,
                   const struct json *receipt)
{
    if (!candidate->source.topic) /* Retention has taken its verdict since the first reading. */
        return;
    const struct rerun_decision decision = rerun_decide(&self->candidates, candidate, receipt);
    if (decision.step == RERUN_SEND)
        self->choices[self->choice_count++] =
            (struct choice){ candidate, decision.starts, AT_SOURCE };
    else
        report(self, candidate, decision.step, decision.why);
    struct copy_place copy;
    if (decision.step == RERUN_SKIP && candidate_find_pending(candidate, &copy))
        verdict_wait_add(&self->wait, candidate->origin.topic, candidate->run_id, &copy);
}

static int choose_batch(struct rerun_work *self, void *const *batch, size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct candidate *candidate = batch[i];
        if (candidate->is_guarded)
            receipt_ask(&self->receipts, candidate->operation_key.text);
    }
    for (size_t i = 0; i < count; i++) {
        const struct candidate *candidate = batch[i];
        AUTO_JSON struct json *receipt = NULL;
        if (candidate->is_guarded &&
            receipt_await(&self->receipts, candidate->operation_key.text, &receipt, err) < 0)
            return -1;
        choose(self, candidate, receipt);
    }
    return rerun_lock_keep(&self->lock, err);
}

static int choose_all(struct rerun_work *self, struct error *err)
{
    size_t count = self->candidates.by_run.count;
    AUTO_FREE void **all = map_values(&self->candidates.by_run);
    self->choices = memory_zeroed(count + 1, sizeof *self->choices);
    for (size_t at = 0; at < count; at += BATCH_RUNS)
        if (choose_batch(self, all + at, count - at < BATCH_RUNS ? count - at : BATCH_RUNS, err) <
            0)
            return -1;
    return 0;
}

/* Sending the copies. */

static struct json *describe_event(const struct rerun_work *self, const struct choice *choice)
{
    const struct candidate *candidate = choice->candidate;
    struct json *event = describe(candidate, audit_operator_event(self->fleet, "rerun_requested"));
    json_put_string(event, "previous_status", result_status_names[candidate->status]);
    json_put_string(event, "result_digest", candidate->result_digest.text);
    if (candidate->is_guarded)
        json_put_string(event, "operation_key", candidate->operation_key.text);
    json_put_integer(event, "starts", choice->starts);
    json_put_boolean(event, "ignores_deadline", self->options->ignores_deadline);
    json_put_string(event, "justification", self->options->reason);
    return event;
}

/* The audit records go first, so that no rerun is missing from the trail. */
static int send_batch(struct rerun_work *self, struct error *err)
{
    if (self->batch_count == 0)
        return 0;
    AUTO_JSON struct json *events = json_new_array();
    for (size_t i = 0; i < self->batch_count; i++)
        json_append(events, describe_event(self, self->batch[i]));
    if (audit_writer_record_all(&self->audit, events, err) < 0 ||
        rerun_lock_keep(&self->lock, err) < 0)
        return -1;

    struct delivery deliveries[BATCH_RUNS];
    int status =
        kafka_writer_send_all(self->writer, self->copies, self->batch_count, deliveries, err);
    bool has_outage = false;
    for (size_t i = 0; i < self->batch_count; i++) {
        const struct candidate *candidate = self->batch[i]->candidate;
        has_outage |= deliveries[i].outcome == DELIVERY_FAILED;
        if (deliveries[i].outcome == DELIVERY_ACKNOWLEDGED) {
            verdict_wait_add(&self->wait, candidate->origin.topic, candidate->run_id,
                             &(struct copy_place){ deliveries[i].partition, deliveries[i].offset });
            report(self, candidate, RERUN_SEND, NULL);
        } else if (deliveries[i].outcome != DELIVERY_FAILED) {
            AUTO_FREE char *why = string_format("%s refuses its copy: %s",
                                                self->deferred_topic.text, deliveries[i].cause);
            report(self, candidate, RERUN_REFUSE, why);
        }
    }
    empty_batch(self);
    return has_outage ? status : 0;
}

static int add_to_batch(struct rerun_work *self, const struct choice *choice,
                        const struct kafka_record *record, struct error *err)
{
    const struct candidate *candidate = choice->candidate;
    AUTO_FREE struct kafka_record *whole = rerun_copy(
        record, self->deferred_topic.text, candidate->run_id, candidate->result_digest.text,
        (struct rerun){ choice->starts, self->options->ignores_deadline });
    const struct parent parent = candidate_parent(candidate);
    struct kafka_record *copy = parent_mark(whole, &parent);
    deferred_place(copy, self->copy_spread);
    self->batch[self->batch_count] = choice;
    self->copies[self->batch_count++] = copy;
    self->batch_bytes += kafka_record_bytes(record);
    return self->batch_count < BATCH_RUNS && self->batch_bytes < BATCH_BYTES
               ? 0
               : send_batch(self, err);
}

static int take_record(void *context, void *subject, const struct kafka_record *record,
                       const char *trouble, struct error *err)
{
    struct rerun_work *self = context;
    struct choice *choice = subject;
    const struct candidate *candidate = choice->candidate;
    bool is_copy = !text_equal(candidate->source.topic, candidate->origin.topic);
    if (!record && !trouble && choice->search != AT_DELAYED) {
        choice->search = choice->search == AT_SOURCE && is_copy ? AT_ORIGIN : AT_DELAYED;
        return 0;
    }
    const char *objection =
        record    ? rerun_objection(record, self->options->ignores_deadline, clock_unix_ms())
        : trouble ? trouble
                  : "its topic no longer has the request; send the request again yourself";
    if (!objection && !self->options->is_dry)
        return add_to_batch(self, choice, record, err);
    report(self, candidate, objection ? RERUN_REFUSE : RERUN_SEND, objection);
    return 0;
}

static int send_choices(struct rerun_work *self, enum search search, struct error *err)
{
    AUTO_FREE struct wanted_record *wanted = memory_zeroed(self->choice_count + 1, sizeof *wanted);
    size_t count = 0;
    for (size_t i = 0; i < self->choice_count; i++) {
        const struct candidate *candidate = self->choices[i].candidate;
        const struct record_place *place =
            search == AT_SOURCE ? &candidate->source : &candidate->origin;
        if (self->choices[i].search == search)
            wanted[count++] =
                (struct wanted_record){ place->topic, place->partition, place->offset,
                                        &candidate->request_digest, &self->choices[i] };
    }
    const struct fetching fetching = { &self->kafka, &self->lock, take_record, self };
    const struct topic_name delayed = fleet_topic(self->fleet, TOPIC_DELAYED);
    int status = search == AT_DELAYED ? fetch_delayed(&fetching, delayed.text, wanted, count, err)
                                      : fetch_records(&fetching, wanted, count, err);
    return status < 0 ? -1 : send_batch(self, err);
}

/* The command. */

static int open_for_sending(struct rerun_work *self, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, self->deferred_topic.text);
    if (audit_writer_open(self->fleet, &self->kafka, &self->audit, err) < 0 ||
        copy_spread_find(self->fleet, &self->kafka, &self->copy_spread, err) < 0 ||
        kafka_writer_open(&self->kafka, &topics, &self->writer, err) < 0)
        return -1;
    return self->options->take_verdict
               ? verdict_wait_open(self->fleet, &self->kafka, &self->wait, err)
               : 0;
}

int rerun_runs(const struct fleet *fleet, const struct selection *selection,
               const struct rerun_options *options, size_t *ret_failed, struct error *err)
{
    DONE(rerun_work_done)
    struct rerun_work self = { fleet, options, .deferred_topic = fleet_topic(fleet, TOPIC_DEFERRED),
                               .candidates.selection = selection };
    if (selection_check(selection, err) < 0 ||
        audit_check_reason(options->reason, !options->is_dry, err) < 0 ||
        fleet->read_kafka_options(fleet, &self.kafka, err) < 0 ||
        (!options->is_dry && open_for_sending(&self, err) < 0) || find_candidates(&self, err) < 0 ||
        check_topic(&self, err) < 0 || choose_all(&self, err) < 0)
        return -1;
    report_unknown_ids(&self);

    int status = 0;
    for (enum search search = AT_SOURCE; status == 0 && search <= AT_DELAYED; search++)
        status = send_choices(&self, search, err);
    rerun_lock_done(&self.lock);
    if (audit_writer_end(&self.audit, status) < 0)
        return -1;
    fleet_notice(fleet, NOTICE_INFO, "%zu %s, %zu skipped, %zu refused", self.sent,
                 options->is_dry ? "would be sent again" : "sent again", self.skipped, self.failed);
    if (self.wait.trail &&
        verdict_wait_finish(&self.wait, "succeeded", options->wait_ms, options->take_verdict,
                            options->context, &self.failed, err) < 0)
        return -1;
    *ret_failed = self.failed;
    return 0;
}
