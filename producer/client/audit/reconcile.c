/* A worker seals a verdict before it sends the result, and last commits the request or removes its
 * delayed copy. So this notes the commits first, then the copies, then the ends of the results, and
 * then the end of the trail. In that order, a fleet that is at work gives no false finding. */
#include "producer/client/audit/reconcile.h"

#include <inttypes.h>

#include "producer/client/audit/verdict_index.h"
#include "producer/client/fleet/progress.h"
#include "shared/base/text.h"
#include "shared/kafka/inspector.h"
#include "shared/kafka/reader.h"
#include "shared/record/deferred.h"

/* What is known of one policy's topics. */
struct source {
    const struct policy *policy;
    struct json *committed;
    struct kafka_reader *results; /* NULL if an earlier source has that topic. */
    bool has_every_result;
};

struct reconciliation {
    const struct fleet *fleet;
    const struct reconcile_options *options;
    const struct policies *policies;
    struct kafka_options kafka;
    struct source sources[POLICIES_MAX];
    struct topic_name deferred_topic;
    struct json *deferred_committed;
    struct error delayed_failure; /* It matters only if a request was ever delayed. */
    struct verdict_index index;
    struct verification verification;
    struct progress progress;
    size_t requests, results, findings;
};

static void reconciliation_done(struct reconciliation *self)
{
    progress_clear(&self->progress);
    for (size_t i = 0; i < self->policies->count; i++) {
        json_free(self->sources[i].committed);
        kafka_reader_free(self->sources[i].results);
    }
    json_free(self->deferred_committed);
    verification_done(&self->verification);
    verdict_index_done(&self->index);
    kafka_options_done(&self->kafka);
}

static int open_results(struct reconciliation *self, struct source *source, struct error *err)
{
    for (const struct source *earlier = self->sources; earlier < source; earlier++) {
        source->has_every_result = earlier->has_every_result;
        if (text_equal(earlier->policy->results_topic, source->policy->results_topic))
            return 0;
    }
    if (kafka_reader_open(&self->kafka, source->policy->results_topic, READ_NOTHING,
                          &source->results, err) < 0)
        return -1;
    source->has_every_result = true;
    for (int32_t i = 0; i < kafka_reader_partitions(source->results); i++)
        source->has_every_result &= kafka_reader_range(source->results, i).first == 0;
    return 0;
}

static int take_delayed_copy(const struct kafka_record *record, void *index, struct error *err)
{
    (void)err;
    delay_index_take_copy(index, record);
    return 0;
}

static int open_sources(struct reconciliation *self, const char *fleet, struct error *err)
{
    for (size_t i = 0; i < self->policies->count; i++) {
        struct source *source = &self->sources[i];
        source->policy = &self->policies->items[i];
        if (kafka_committed_offsets(&self->kafka, fleet, source->policy->topic, &source->committed,
                                    err) < 0)
            return -1;
    }
    self->deferred_topic = topic_name(fleet, TOPIC_DEFERRED);
    if (kafka_committed_offsets(&self->kafka, fleet, self->deferred_topic.text,
                                &self->deferred_committed, err) < 0)
        return -1;
    if (kafka_read_all(&self->kafka, topic_name(fleet, TOPIC_DELAYED).text, take_delayed_copy,
                       &self->index.delays, err) < 0)
        self->delayed_failure = *err;
    for (size_t i = 0; i < self->policies->count; i++)
        if (open_results(self, &self->sources[i], err) < 0)
            return -1;
    return 0;
}

static void report(struct reconciliation *self, const struct json *findings)
{
    JSON_FOR_EACH(finding, findings) {
        progress_clear(&self->progress);
        self->options->on_finding(finding, self->options->context);
        self->findings++;
    }
}

/* A copy counts as a request of its origin, and is not checked if that has no policy here. A worker
 * answers a malformed copy, and maybe a submitted request, as one of the fleet's own topic. */
static int check_request(struct reconciliation *self, const struct kafka_record *record,
                         struct json *findings, struct error *err)
{
    bool is_copy = text_equal(record->topic, self->deferred_topic.text);
    AUTO_FREE struct kafka_record *opened = is_copy ? deferred_open(record) : NULL;
    const struct policy *policy =
        is_copy && !opened ? self->policies->items
                           : policies_find(self->policies, (opened ? opened : record)->topic);
    if (!policy)
        return 0;
    bool has_every_result = self->sources[policy - self->policies->items].has_every_result;
    if (policy->binding && kafka_record_header(record, HEADER_SUBMITTED).data)
        has_every_result &= self->sources[0].has_every_result;
    const struct consumed_request request = { record, opened, policy, has_every_result };
    return verdict_index_check_request(&self->index, &request, findings, err);
}

struct check {
    struct reconciliation *self;
    bool is_of_requests;
    size_t count, total;
};

static int check_record(const struct kafka_record *record, void *context, struct error *err)
{
    struct check *check = context;
    struct reconciliation *self = check->self;
    AUTO_JSON struct json *findings = json_new_array();
    if (!check->is_of_requests)
        verdict_index_check_result(&self->index, record, findings);
    else if (check_request(self, record, findings, err) < 0)
        return -1;
    report(self, findings);
    ++*(check->is_of_requests ? &self->requests : &self->results);
    progress_report(&self->progress, check->is_of_requests ? "requests checked" : "results checked",
                    ++check->count, check->total);
    return 0;
}

/* Reads results, or with `offsets` the requests that are committed. */
static int check_topic(struct reconciliation *self, struct kafka_reader *reader,
                       const struct json *offsets, struct error *err)
{
    size_t total = 0;
    const struct json *committed = json_first(offsets);
    for (int32_t i = 0; i < kafka_reader_partitions(reader);
         i++, committed = json_next(committed)) {
        struct kafka_range range = kafka_reader_range(reader, i);
        if (offsets && json_integer(committed, -1) < range.end)
            range.end = json_integer(committed, -1);
        total += range.first < range.end ? (size_t)(range.end - range.first) : 0;
        if (kafka_reader_select(reader, i, range, err) < 0)
            return -1;
    }
    struct check check = { self, offsets != NULL, .total = total };
    return kafka_reader_visit(reader, check_record, &check, err);
}

static int check_requests(struct reconciliation *self, const char *topic,
                          const struct json *committed, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(&self->kafka, topic, READ_NOTHING, &reader, err) < 0)
        return -1;
    return check_topic(self, reader, committed, err);
}

static bool is_committed(const struct reconciliation *self, const struct audited_delay *delay)
{
    const struct policy *policy = policies_find(self->policies, delay->topic);
    const struct json *offsets = policy ? self->sources[policy - self->policies->items].committed
                                 : text_equal(delay->topic, self->deferred_topic.text)
                                     ? self->deferred_committed
                                     : NULL;
    AUTO_FREE char *pointer = string_format("/%" PRId64, delay->partition);
    return delay->offset < json_integer(json_at(offsets, pointer), -1);
}

static int check_delays(struct reconciliation *self, struct error *err)
{
    if (self->index.delays.audited.count > 0 && self->delayed_failure.code != ERR_NONE) {
        *err = self->delayed_failure;
        return -1;
    }
    AUTO_JSON struct json *findings = json_new_array();
    MAP_FOR_EACH(delay, &self->index.delays.audited, struct audited_delay)
        if (is_committed(self, delay))
            verdict_index_check_delay(&self->index, delay, findings);
    report(self, findings);
    return 0;
}

static int check_sources(struct reconciliation *self, struct error *err)
{
    if (check_delays(self, err) < 0)
        return -1;
    for (size_t i = 0; i < self->policies->count; i++)
        if (self->sources[i].results && check_topic(self, self->sources[i].results, NULL, err) < 0)
            return -1;
    for (size_t i = 0; i < self->policies->count; i++)
        if (check_requests(self, self->policies->items[i].topic, self->sources[i].committed, err) <
            0)
            return -1;
    if (check_requests(self, self->deferred_topic.text, self->deferred_committed, err) < 0)
        return -1;
    report(self, self->index.expired);
    AUTO_JSON struct json *repeats = starts_find_repeats(&self->index.starts);
    report(self, repeats);
    progress_clear(&self->progress);
    return 0;
}

static struct json *summarise(const struct reconciliation *self)
{
    AUTO_STRINGS struct strings unchecked = { 0 };
    for (size_t i = 0; i < self->index.topics.count; i++) {
        const char *topic = self->index.topics.items[i];
        if (policies_find(self->policies, topic) || text_equal(topic, self->deferred_topic.text))
            continue;
        fleet_notice(self->fleet, NOTICE_WARNING,
                     "the trail also has runs from %s; give the workers' --config to check those",
                     topic);
        strings_add(&unchecked, topic);
    }

    bool is_reconciled = self->findings == 0 && verification_is_clean(&self->verification);
    struct json *summary = json_new_object();
    json_put_boolean(summary, "reconciled", is_reconciled);
    json_put(summary, "verified", json_copy(json_get(self->verification.report, "verified")));
    json_put_integer(summary, "requests", (int64_t)self->requests);
    json_put_integer(summary, "results", (int64_t)self->results);
    json_put_integer(summary, "verdicts", (int64_t)self->index.verdicts);
    json_put_integer(summary, "delayed", (int64_t)self->index.delays.waiting.count);
    json_put_integer(summary, "findings", (int64_t)self->findings);
    json_put(summary, "unchecked_topics", json_new_strings(&unchecked));
    return summary;
}

int audit_reconcile(const struct fleet *fleet, const struct reconcile_options *options,
                    struct json **ret_summary, char **ret_verdict, struct error *err)
{
    DONE(reconciliation_done)
    struct reconciliation self = {
        fleet,
        options,
        options->policies,
        .verification = { options->verification, .witness = verdict_index_take,
                          .context = &self.index },
        .progress = progress_new(fleet),
    };
    if (fleet->read_kafka_options(fleet, &self.kafka, err) < 0 ||
        open_sources(&self, fleet->name, err) < 0 ||
        verification_run(fleet, &self.verification, err) < 0 || check_sources(&self, err) < 0)
        return -1;
    *ret_summary = summarise(&self);
    *ret_verdict = verification_verdict(&self.verification);
    return 0;
}
