/* Kafka, and every topic that the worker would use. */
#include "shared/base/clock.h"
#include "shared/kafka/admin.h"
#include "shared/store/receipt/lifetime.h"
#include "worker/doctor/topic_rules.h"
#include "worker/doctor/visit.h"

#define CHECK_OPTIONS "check --brokers, the Kafka properties and the ACLs"

struct tour {
    struct findings *findings;
    struct kafka_inspector *survey;
    struct strings seen, found, to_read;
    int brokers;
};

static void tour_done(struct tour *tour)
{
    kafka_inspector_free(tour->survey);
    strings_done(&tour->seen);
    strings_done(&tour->found);
    strings_done(&tour->to_read);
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

static void examine_topic(struct tour *tour, const char *name, enum topic part)
{
    if (!tour->survey || strings_contain(&tour->seen, name))
        return;
    strings_add(&tour->seen, name);
    struct topic_facts facts;
    struct error err;
    if (kafka_inspector_topic(tour->survey, name, &facts, &err) < 0) {
        findings_fail(tour->findings, &err, CHECK_OPTIONS);
        if (err.code == ERR_UNREACHABLE)
            kafka_inspector_free(TAKE(tour->survey));
        return;
    }
    strings_add(&tour->found, name);
    if (part != TOPIC_DEAD && facts.leaderless == 0)
        strings_add(&tour->to_read, name);
    tour->brokers = facts.brokers;
    topic_judge(name, part, &facts, tour->findings);
    strings_done(&facts.settings);
}

/* A worker reads the audit and results topics only to mend Redis, which is late to find out. */
static void examine_reading(struct tour *tour, const struct kafka_options *kafka)
{
    AUTO_STRINGS struct strings denied = { 0 };
    struct error err;
    if (tour->to_read.count == 0)
        return;
    if (kafka_find_unreadable(kafka, &tour->to_read, &denied, &err) < 0)
        findings_fail(tour->findings, &err, CHECK_OPTIONS);
    else if (denied.count == 0)
        findings_add(tour->findings, GRADE_OK,
                     "the ACLs allow Read on the %zu topics that a worker reads",
                     tour->to_read.count);
    for (size_t i = 0; i < denied.count; i++)
        findings_add(tour->findings, GRADE_FAILED,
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
        receipt_lifetime(visit->settings, &visit->services.kafka, &visit->host.policies,
                         &lifetime_ms, &(struct error){ 0 }) == 0 &&
        findings_faults(&visit->findings) == faults)
        findings_add(&visit->findings, GRADE_OK, "receipts last %lld days",
                     (long long)(lifetime_ms / MS_PER_DAY));
}

void examine_topics(struct visit *visit)
{
    const char *fleet = settings_text(visit->settings, SETTING_FLEET);
    const struct policies *policies = &visit->host.policies;
    DONE(tour_done) struct tour tour = { .findings = &visit->findings };
    struct error err;
    visit->findings.check = "kafka";
    if (!visit->has_kafka)
        return;
    if (kafka_inspector_open(&visit->services.kafka, fleet, &tour.survey, &err) < 0) {
        findings_fail(&visit->findings, &err, CHECK_OPTIONS);
        return;
    }

    visit->findings.check = "topics";
    bool reads_units = settings_list(visit->settings, SETTING_TRUST)->count > 0;
    for (enum topic part = 0; part < TOPIC_COUNT; part++)
        if (part != TOPIC_UNITS || reads_units)
            examine_topic(&tour, topic_name(fleet, part).text, part);
    for (size_t i = 0; i < policies->count; i++)
        examine_topic(&tour, policies->items[i].topic, TOPIC_REQUESTS);
    for (size_t i = 0; i < policies->count; i++)
        examine_topic(&tour, policies->items[i].results_topic, TOPIC_RESULTS);
    if (!tour.survey)
        return;
    examine_reading(&tour, &visit->services.kafka);

    visit->has_epoch_topic = strings_contain(&tour.found, topic_name(fleet, TOPIC_EPOCH).text);
    visit->findings.check = "kafka";
    if (tour.brokers == 1)
        findings_add(&visit->findings, GRADE_WARNING,
                     "Kafka has one broker, so nothing is replicated; in production run three, and "
                     "give each topic three replicas");
    examine_lifetime(visit);
}
