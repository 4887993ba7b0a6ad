/* `runfleet audit reconcile`. A verdict is sealed before its result is sent, and both come before
 * the commit. So it notes the commits, then the results' ends, then the trail's, and a fleet that
 * is at work gives no false finding. */
#include <stdio.h>
#include <stdlib.h>

#include "producer/client/audit/verdict_index.h"
#include "producer/client/audit/verification.h"
#include "producer/commands/commands.h"
#include "producer/output/progress_bar.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/admin.h"
#include "shared/kafka/reader.h"
#include "shared/record/deferred.h"
#include "shared/record/topics.h"
#include "shared/settings/output_table.h"

static const struct column columns[] = {
    { "FINDING", "/finding", 17 },
    { "TOPIC", "/topic", 20 },
    { "PARTITION", "/partition", 9 },
    { "OFFSET", "/offset", 8 },
    { "RUN ID", "/run_id", 32 },
    { "", "/message", 0 },
    { 0 },
};

/* What is known of one policy's topics. */
struct account {
    const struct policy *policy;
    struct json *committed;
    struct kafka_reader *results; /* NULL if an earlier account has that topic. */
    bool has_every_result;
};

struct reconciliation {
    struct kafka_options kafka;
    struct policies policies;
    struct account accounts[POLICIES_MAX];
    struct topic_name deferred_topic;
    struct json *deferred_committed;
    struct verdict_index index;
    struct verification verification;
    struct table table;
    struct progress progress;
    size_t requests, results, findings;
};

static void reconciliation_done(struct reconciliation *self)
{
    progress_clear(&self->progress);
    for (size_t i = 0; i < self->policies.count; i++) {
        json_free(self->accounts[i].committed);
        kafka_reader_free(self->accounts[i].results);
    }
    json_free(self->deferred_committed);
    verification_done(&self->verification);
    verdict_index_done(&self->index);
    policies_done(&self->policies);
    kafka_options_done(&self->kafka);
}

static int open_results(struct reconciliation *self, struct account *account, struct error *err)
{
    for (const struct account *earlier = self->accounts; earlier < account; earlier++) {
        account->has_every_result = earlier->has_every_result;
        if (text_equal(earlier->policy->results_topic, account->policy->results_topic))
            return 0;
    }
    if (kafka_reader_open(&self->kafka, account->policy->results_topic, READ_NOTHING,
                          &account->results, err) < 0)
        return -1;
    account->has_every_result = true;
    for (int32_t i = 0; i < kafka_reader_partitions(account->results); i++)
        account->has_every_result &= kafka_reader_range(account->results, i).first == 0;
    return 0;
}

static int open_accounts(struct reconciliation *self, const char *fleet, struct error *err)
{
    for (size_t i = 0; i < self->policies.count; i++) {
        struct account *account = &self->accounts[i];
        account->policy = &self->policies.items[i];
        if (kafka_committed_offsets(&self->kafka, fleet, account->policy->topic,
                                    &account->committed, err) < 0)
            return -1;
    }
    self->deferred_topic = topic_name(fleet, TOPIC_DEFERRED);
    if (kafka_committed_offsets(&self->kafka, fleet, self->deferred_topic.text,
                                &self->deferred_committed, err) < 0)
        return -1;
    for (size_t i = 0; i < self->policies.count; i++)
        if (open_results(self, &self->accounts[i], err) < 0)
            return -1;
    return 0;
}

static void report(struct reconciliation *self, const struct json *finding)
{
    if (!finding)
        return;
    progress_clear(&self->progress);
    table_print(&self->table, finding);
    self->findings++;
}

/* A copy counts as a request of its origin, and is not checked if that has no policy here. A worker
 * answers a malformed copy, and maybe a submitted request, as one of the fleet's own topic. */
static struct json *check_request(struct reconciliation *self, const struct kafka_record *record)
{
    bool is_copy = text_equal(record->topic, self->deferred_topic.text);
    AUTO_FREE struct kafka_record *opened = is_copy ? deferred_open(record) : NULL;
    const struct policy *policy =
        is_copy && !opened ? self->policies.items
                           : policies_find(&self->policies, (opened ? opened : record)->topic);
    if (!policy)
        return NULL;
    bool has_every_result = self->accounts[policy - self->policies.items].has_every_result;
    if (policy->bound_unit && kafka_record_header(record, HEADER_SUBMITTED).data)
        has_every_result &= self->accounts[0].has_every_result;
    return verdict_index_check_request(&self->index, policy, has_every_result, record, opened);
}

struct check {
    struct reconciliation *self;
    bool is_of_requests;
    size_t count, total;
};

static int check_record(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct check *check = context;
    struct reconciliation *self = check->self;
    AUTO_JSON struct json *finding = check->is_of_requests
                                         ? check_request(self, record)
                                         : verdict_index_check_result(&self->index, record);
    report(self, finding);
    ++*(check->is_of_requests ? &self->requests : &self->results);
    progress_show(&self->progress, check->is_of_requests ? "requests checked" : "results checked",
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

static int check_accounts(struct reconciliation *self, struct error *err)
{
    for (size_t i = 0; i < self->policies.count; i++)
        if (self->accounts[i].results &&
            check_topic(self, self->accounts[i].results, NULL, err) < 0)
            return -1;
    for (size_t i = 0; i < self->policies.count; i++)
        if (check_requests(self, self->policies.items[i].topic, self->accounts[i].committed, err) <
            0)
            return -1;
    if (check_requests(self, self->deferred_topic.text, self->deferred_committed, err) < 0)
        return -1;
    JSON_FOR_EACH(finding, self->index.expired)
        report(self, finding);
    AUTO_JSON struct json *repeats = starts_find_repeats(&self->index.starts);
    JSON_FOR_EACH(finding, repeats)
        report(self, finding);
    progress_clear(&self->progress);
    return 0;
}

static int conclude(struct reconciliation *self)
{
    AUTO_STRINGS struct strings unchecked = { 0 };
    for (size_t i = 0; i < self->index.topics.count; i++) {
        const char *topic = self->index.topics.items[i];
        if (policies_find(&self->policies, topic) || text_equal(topic, self->deferred_topic.text))
            continue;
        log_warning("the trail also has runs from %s; give the workers' --config to check those",
                    topic);
        strings_add(&unchecked, topic);
    }

    AUTO_FREE char *verdict = verification_verdict(&self->verification);
    bool is_reconciled = self->findings == 0 && verification_is_clean(&self->verification);
    AUTO_JSON struct json *summary = json_new_object();
    json_put_boolean(summary, "reconciled", is_reconciled);
    json_put(summary, "verified", json_copy(json_get(self->verification.report, "verified")));
    json_put_integer(summary, "requests", (int64_t)self->requests);
    json_put_integer(summary, "results", (int64_t)self->results);
    json_put_integer(summary, "verdicts", (int64_t)self->index.verdicts);
    json_put_integer(summary, "findings", (int64_t)self->findings);
    json_put(summary, "unchecked_topics", json_new_strings(&unchecked));
    if (self->table.as_json)
        table_print(&self->table, summary);
    else
        printf("%s\n%s: %zu requests, %zu results and %zu verdicts, with %zu findings.\n", verdict,
               is_reconciled ? "Reconciled" : "NOT reconciled", self->requests, self->results,
               self->index.verdicts, self->findings);
    return is_reconciled ? EXIT_OK : EXIT_FAILED;
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(reconciliation_done)
    struct reconciliation self = {
        .verification = { .witness = verdict_index_take, .context = &self.index },
        .table = table_new(settings, columns),
        .progress = progress_new(),
    };
    if (kafka_options_for_command(settings, &self.kafka, err) < 0 ||
        policies_read(settings, &self.policies, err) < 0 ||
        open_accounts(&self, settings_text(settings, SETTING_FLEET), err) < 0 ||
        verification_run(settings, &self.verification, err) < 0 || check_accounts(&self, err) < 0)
        return -1;
    return conclude(&self);
}

const struct command audit_reconcile_command = {
    "audit reconcile",
    "",
    .summary = "List each consumed request without a verdict, each result that was not audited so, "
               "and each operation that started twice.",
    .settings = SETTINGS(VERIFICATION_SETTINGS, SETTING_TOPICS, KAFKA_SETTINGS, SETTING_JSON),
    .run = run,
};
