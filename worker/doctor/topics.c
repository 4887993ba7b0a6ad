/* Kafka, and every topic that the worker would use. */
#include "shared/base/clock.h"
#include "shared/kafka/admin.h"
#include "shared/store/receipt/lifetime.h"
#include "worker/doctor/topic_rules.h"
#include "worker/doctor/visit.h"

#define CHECK_OPTIONS "check --brokers, the Kafka properties and the ACLs"

struct topic_check {
    struct findings *findings;
    struct kafka_inspector *inspector;
    struct strings seen, found, to_read;
    int brokers;
};

static void topic_check_done(struct topic_check *check)
{
    kafka_inspector_free(check->inspector);
    strings_done(&check->seen);
    strings_done(&check->found);
    strings_done(&check->to_read);
}

void read_kafka_options(struct visit *visit)
{
    const bool *given = visit->settings->given;
    struct error err;
    visit->findings.check = "kafka";
    if (!given[SETTING_BROKERS] && !given[SETTING_KAFKA_PROPERTY] && !given[SETTING_KAFKA_CONFIG])
        findings_add(&visit->findings, GRADE_SKIPPED,
                     "no Kafka is given, and a worker needs one to serve; give --brokers");
    else if (kafka_options_read(visit->settings, &visit->services.kafka, &err) < 0)
        findings_fail(&visit->findings, &err, CHECK_OPTIONS);
    else
        visit->has_kafka = true;
}

static void examine_topic(struct topic_check *check, const char *name, enum topic part)
{
    if (!check->inspector || strings_contain(&check->seen, name))
        return;
    strings_add(&check->seen, name);
    struct topic_facts facts;
    struct error err;
    if (kafka_inspector_topic(check->inspector, name, &facts, &err) < 0) {
        findings_fail(check->findings, &err, CHECK_OPTIONS);
        if (err.code == ERR_UNREACHABLE)
            kafka_inspector_free(TAKE(check->inspector));
        return;
    }
    strings_add(&check->found, name);
    if (part != TOPIC_DEAD && facts.leaderless == 0)
        strings_add(&check->to_read, name);
    check->brokers = facts.brokers;
    topic_judge(name, part, &facts, check->findings);
    strings_done(&facts.settings);
}

/* A worker reads the audit and results topics only to mend Redis, which is late to find out. */
static void examine_reading(struct topic_check *check, const struct kafka_options *kafka)
{
    AUTO_STRINGS struct strings denied = { 0 };
    struct error err;
    if (check->to_read.count == 0)
        return;
    if (kafka_find_unreadable(kafka, &check->to_read, &denied, &err) < 0)
        findings_fail(check->findings, &err, CHECK_OPTIONS);
    else if (denied.count == 0)
        findings_add(check->findings, GRADE_OK,
                     "the ACLs allow Read on the %zu topics that a worker reads",
                     check->to_read.count);
    for (size_t i = 0; i < denied.count; i++)
        findings_add(check->findings, GRADE_FAILED,
                     "Kafka denies us Read on the topic %s; have that ACL added for our principal",
                     denied.items[i]);
}

/* It warns where --receipt-days is too short. A topic that is missing has its finding already. */
static void examine_lifetime(struct visit *visit)
{
    size_t faults = findings_faults(&visit->findings);
    int64_t lifetime_ms;
    visit->findings.check = "receipts";
    if (visit->has_taken[HOST_POLICIES] &&
        receipt_lifetime(visit->settings, &visit->services.kafka, host_policies(&visit->host),
                         &lifetime_ms, &(struct error){ 0 }) == 0 &&
        findings_faults(&visit->findings) == faults)
        findings_add(&visit->findings, GRADE_OK, "receipts last %lld days",
                     (long long)(lifetime_ms / MS_PER_DAY));
}

void examine_topics(struct visit *visit)
{
    const char *fleet = settings_text(visit->settings, SETTING_FLEET);
    const struct policies *policies = host_policies(&visit->host);
    DONE(topic_check_done) struct topic_check check = { .findings = &visit->findings };
    struct error err;
    visit->findings.check = "kafka";
    if (!visit->has_kafka)
        return;
    if (kafka_inspector_open(&visit->services.kafka, fleet, &check.inspector, &err) < 0) {
        findings_fail(&visit->findings, &err, CHECK_OPTIONS);
        return;
    }

    visit->findings.check = "topics";
    bool reads_units = settings_list(visit->settings, SETTING_TRUST)->count > 0;
    bool has_schedules = visit->host.config->generation.schedules.count > 0;
    for (enum topic part = 0; part < TOPIC_COUNT; part++)
        if ((part != TOPIC_UNITS || reads_units) && (part != TOPIC_SCHEDULES || has_schedules))
            examine_topic(&check, topic_name(fleet, part).text, part);
    for (size_t i = 0; i < policies->count; i++)
        examine_topic(&check, policies->items[i].topic, TOPIC_REQUESTS);
    for (size_t i = 0; i < policies->count; i++)
        examine_topic(&check, policies->items[i].results_topic, TOPIC_RESULTS);
    if (!check.inspector)
        return;
    examine_reading(&check, &visit->services.kafka);

    visit->has_epoch_topic = strings_contain(&check.found, topic_name(fleet, TOPIC_EPOCH).text);
    visit->findings.check = "kafka";
    if (check.brokers == 1)
        findings_add(&visit->findings, GRADE_WARNING,
                     "Kafka has one broker, so nothing is replicated; in production run three, and "
                     "give each topic three replicas");
    examine_lifetime(visit);
}
