/* The middle step of a mend: reading the trail, and then the results. */
#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/kafka/reader.h"
#include "shared/store/receipt/history.h"
#include "shared/store/receipt/mend.h"
#include "shared/store/receipt/restore.h"

/* So many operations are gathered before those that have ended are written and forgotten. */
#define OPERATIONS_PER_PASS 5000
#define RENEWAL_INTERVAL_MS 1000
/* A broker may stamp records by its own clock. */
#define CLOCK_SKEW_MS (60 * MS_PER_SECOND)

struct restoration {
    struct mend *mend;
    const struct mend_terms *terms;
    struct json *event;
    bool has_bookmark;
    bool reads_from_start; /* Of every partition, and retention has taken nothing. */
    struct histories histories;
    size_t operations_kept; /* After the last pass. */
    struct restorer restorer;
    size_t done, total; /* Records of the topic in hand. */
    int64_t renewed_ms;
};

static void restoration_done(struct restoration *self)
{
    histories_done(&self->histories);
    restorer_done(&self->restorer);
}

static int doubt_trail(struct restoration *self, const char *why, struct error *err)
{
    json_put_boolean(self->event, "trail_is_whole", false);
    if (self->terms->is_forced)
        return 0;
    return error_set(err, ERR_MALFORMED,
                     "the audit trail may lack starts: %s. See `runfleet audit verify`, with every "
                     "--key that has sealed it; `runfleet receipt rebuild --force` uses what there "
                     "is",
                     why);
}

static int note_progress(struct restoration *self, const char *what, struct error *err)
{
    if (self->mend->on_progress(self->mend, what, ++self->done, self->total, err) < 0)
        return -1;
    if (clock_monotonic_ms() - self->renewed_ms < RENEWAL_INTERVAL_MS)
        return 0;
    self->renewed_ms = clock_monotonic_ms();
    return restorer_flush(&self->restorer, err);
}

static int write_receipts(struct restoration *self, bool only_ended, struct error *err)
{
    AUTO_JSON struct json *receipts = histories_conclude(&self->histories, only_ended);
    self->operations_kept = self->histories.by_operation.count;
    JSON_FOR_EACH(receipt, receipts)
        if (restorer_add_receipt(&self->restorer, json_copy(receipt), err) < 0)
            return -1;
    return restorer_flush(&self->restorer, err);
}

static int take_event(const struct kafka_record *record, void *context, struct error *err)
{
    struct restoration *self = context;
    verifier_add(self->terms->verifier, record->value,
                 (struct place){ record->partition, record->offset });
    if (self->histories.by_operation.count > self->operations_kept + OPERATIONS_PER_PASS &&
        write_receipts(self, true, err) < 0)
        return -1;
    return note_progress(self, "audit records read", err);
}

static int select_rest(struct restoration *self, struct kafka_reader *reader, int32_t partition,
                       int64_t first, struct error *err)
{
    struct kafka_range range = { first, kafka_reader_range(reader, partition).end };
    self->total += (size_t)(range.end - range.first);
    return kafka_reader_select(reader, partition, range, err);
}

/* A partition that was added since is read from its start. */
static int select_from_bookmark(struct restoration *self, struct error *err)
{
    struct kafka_reader *trail = self->mend->trail;
    const struct json *offset = json_first(self->mend->lease.offsets);
    for (int32_t i = 0; i < kafka_reader_partitions(trail); i++, offset = json_next(offset)) {
        struct kafka_range held = kafka_reader_range(trail, i);
        int64_t first = json_integer(offset, 0);
        if (first < held.first || first > held.end)
            return doubt_trail(self, "it no longer has the place up to which Redis is whole", err);
        if (select_rest(self, trail, i, first, err) < 0)
            return -1;
    }
    return 0;
}

/* An operator reads all, as earlier workers may have kept their receipts for longer. */
static int select_lifetime(struct restoration *self, struct error *err)
{
    struct kafka_reader *trail = self->mend->trail;
    int64_t since_ms = self->histories.now_ms - self->terms->lifetime_ms - CLOCK_SKEW_MS;
    AUTO_FREE int64_t *needed = NULL;
    if (kafka_reader_find_time(trail, since_ms, &needed, err) < 0)
        return -1;
    self->reads_from_start = true;
    for (int32_t i = 0; i < kafka_reader_partitions(trail); i++) {
        int64_t oldest = kafka_reader_range(trail, i).first;
        int64_t first = self->mend->is_operator ? oldest : needed[i];
        self->reads_from_start &= first == 0;
        if ((oldest > 0 && needed[i] == oldest &&
             doubt_trail(self, "part of it has expired", err) < 0) ||
            select_rest(self, trail, i, first, err) < 0)
            return -1;
    }
    return 0;
}

static int judge_trail(struct restoration *self, struct error *err)
{
    AUTO_JSON struct json *report = verifier_report(self->terms->verifier);
    const struct json *first = json_at(report, "/findings/0");
    if (json_integer(json_get(report, "faults"), 0) > 0) {
        const char *place = json_get_string(first, "place");
        AUTO_FREE char *why =
            string_format("its first fault is %s, at %s", json_get_string(first, "finding"),
                          place ? place : "its end");
        return doubt_trail(self, why, err);
    }
    if (self->reads_from_start && json_integer(json_get(report, "starts_missing"), 0) > 0)
        return doubt_trail(self, "the start of a chain is gone", err);
    if (self->reads_from_start && self->total == 0)
        return doubt_trail(self, "it is empty", err);
    return 0;
}

static int read_trail(struct restoration *self, struct error *err)
{
    verifier_set_witness(self->terms->verifier, histories_take, &self->histories);
    if ((self->has_bookmark ? select_from_bookmark(self, err) : select_lifetime(self, err)) < 0 ||
        kafka_reader_visit(self->mend->trail, take_event, self, err) < 0 ||
        judge_trail(self, err) < 0)
        return -1;
    if (self->histories.unproven_starts > 0)
        log_warning("%" PRId64 " starts on the trail have no seal by a key that is known here, so "
                    "their runs count as ambiguous; `runfleet receipt rebuild --key` restores more",
                    self->histories.unproven_starts);
    if (self->histories.unproven_resolutions > 0)
        log_warning("%" PRId64
                    " resolutions on the trail have no seal by a key that is known here, "
                    "so they are not restored; give the operators' keys to `runfleet receipt "
                    "rebuild --key`",
                    self->histories.unproven_resolutions);
    return write_receipts(self, false, err);
}

static int take_result(const struct kafka_record *record, void *context, struct error *err)
{
    struct restoration *self = context;
    if (restorer_add_result(&self->restorer, record, err) < 0)
        return -1;
    return note_progress(self, "results read", err);
}

static int read_results(struct restoration *self, const char *topic, int64_t since_ms,
                        struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    AUTO_FREE int64_t *firsts = NULL;
    if (kafka_reader_open(self->mend->homes.kafka, topic, READ_NOTHING, &reader, err) < 0 ||
        kafka_reader_find_time(reader, since_ms, &firsts, err) < 0)
        return -1;
    self->done = self->total = 0;
    for (int32_t i = 0; i < kafka_reader_partitions(reader); i++)
        if (select_rest(self, reader, i, firsts[i], err) < 0)
            return -1;
    return kafka_reader_visit(reader, take_result, self, err);
}

/* A trail that was deleted whole shows no gap, but the results of its runs may still be there. So
 * without a bookmark, all those are read whose receipts are not about to expire. */
static int read_all_results(struct restoration *self, struct error *err)
{
    int64_t wanted_ms = self->restorer.results_wanted_since_ms;
    int64_t checked_ms = self->histories.now_ms - self->terms->lifetime_ms + MS_PER_DAY;
    if (self->has_bookmark && wanted_ms == 0)
        return 0;
    int64_t since_ms = wanted_ms > 0 ? wanted_ms - CLOCK_SKEW_MS : checked_ms;
    if (!self->has_bookmark && checked_ms < since_ms)
        since_ms = checked_ms;
    self->restorer.checks_results_since_ms = self->has_bookmark ? INT64_MAX : checked_ms;

    AUTO_STRINGS struct strings topics = { 0 };
    for (size_t i = 0; i < self->terms->policies->count; i++) {
        const char *topic = self->terms->policies->items[i].results_topic;
        if (!strings_contain(&topics, topic) && read_results(self, topic, since_ms, err) < 0)
            return -1;
        strings_add(&topics, topic);
    }
    if (restorer_flush(&self->restorer, err) < 0)
        return -1;
    if (self->restorer.results_without_receipt > 0)
        return doubt_trail(self, "it knows nothing of a guarded run that has a result", err);
    return 0;
}

int mend_restore(struct mend *mend, const struct mend_terms *terms, struct json *event,
                 struct error *err)
{
    DONE(restoration_done)
    struct restoration self = {
        mend,
        terms,
        event,
        .has_bookmark = mend->lease.offsets && !mend->is_operator,
        .histories = { .lifetime_ms = terms->lifetime_ms, .now_ms = clock_unix_ms() },
        .restorer = { &mend->homes, &mend->lease, terms->run_lease_ms },
    };
    json_put_boolean(event, "trail_is_whole", true);
    if (read_trail(&self, err) < 0)
        return -1;
    json_put_integer(event, "records_read", (int64_t)self.done);
    if (read_all_results(&self, err) < 0)
        return -1;

    const struct restorer *counts = &self.restorer;
    json_put_integer(event, "completed", counts->completed);
    json_put_integer(event, "without_output", counts->without_output);
    json_put_integer(event, "ambiguous", counts->ambiguous);
    json_put_integer(event, "permitted", counts->permitted);
    json_put_integer(event, "restored", counts->restored);
    return 0;
}
