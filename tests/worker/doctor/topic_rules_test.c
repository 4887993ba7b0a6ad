#include "worker/doctor/topic_rules.h"

#include "tests/support/test.h"

#define SOUND                                                                                      \
    "cleanup.policy=delete retention.ms=-1 retention.bytes=-1 max.message.bytes=1048588 "          \
    "min.insync.replicas=2"

/* Three brokers hold three replicas, unless a row says what is missing. */
static const struct {
    const char *setting, *status, *remedy;
    enum topic part;
    int partitions, leaderless, unreplicated, behind;
} cases[] = {
    { "", "ok", .part = TOPIC_AUDIT },
    { "retention.ms=604800000", "ok", .part = TOPIC_REQUESTS },
    { "max.message.bytes=1000", "ok", .part = TOPIC_CONTROL },
    { "retention.ms=604800000", "failed", "to -1", .part = TOPIC_AUDIT },
    { "retention.bytes=0", "failed", "to -1", TOPIC_EPOCH, .partitions = 1 },
    { "retention.ms=60000", "warning", "a day", .part = TOPIC_RESULTS },
    { "retention.bytes=1000000", "warning", "retention.bytes", .part = TOPIC_REQUESTS },
    { "cleanup.policy=compact,delete", "failed", "cleanup.policy", .part = TOPIC_AUDIT },
    { "cleanup.policy=compact", "failed", "cleanup.policy", .part = TOPIC_REQUESTS },
    { "cleanup.policy=compact", "warning", "cleanup.policy", .part = TOPIC_RESULTS },
    { "max.message.bytes=1000000", "warning", "max.message.bytes", .part = TOPIC_RESULTS },
    { "", "failed", "with one", .part = TOPIC_UNITS },
    { "", "warning", "add partitions", TOPIC_REQUESTS, .partitions = 1 },
    { "", "failed", "start the brokers", .leaderless = 1, .behind = 3 },
    { "", "warning", "brokers back", .behind = 1 },
    { "", "failed", "brokers back", .behind = 2 },
    { "min.insync.replicas=1", "warning", "to 3", .unreplicated = 2, .behind = 2 },
    { "min.insync.replicas=1", "warning", "to 2", .part = TOPIC_AUDIT },
    { "unclean.leader.election.enable=true", "warning", "to false", .part = TOPIC_AUDIT },
    { "min.insync.replicas=3", "warning", "to 2", .part = TOPIC_AUDIT },
    { "min.insync.replicas=1", "warning", "to 3", .unreplicated = 1, .behind = 1 },
    { "retention.ms=604800000", "ok", .part = TOPIC_DEFERRED, .partitions = 12 },
    { "retention.ms=604800000", "failed", "to 12", .part = TOPIC_DEFERRED, .partitions = 11 },
    { "cleanup.policy=compact", "failed", "cleanup.policy", .part = TOPIC_DEFERRED,
      .partitions = 12 },
    { "retention.bytes=1000000", "warning", "retention.bytes", .part = TOPIC_DEFERRED,
      .partitions = 12 },
    { "max.message.bytes=1000000", "warning", "max.message.bytes", .part = TOPIC_DEFERRED,
      .partitions = 12 },
    { "cleanup.policy=compact", "ok", .part = TOPIC_DELAYED, .partitions = 4 },
    { "cleanup.policy=compact", "failed", "to 4", TOPIC_DELAYED, .partitions = 3 },
    { "cleanup.policy=compact,delete", "failed", "to compact", TOPIC_DELAYED, .partitions = 4 },
    { "", "failed", "to compact", TOPIC_DELAYED, .partitions = 4 },
    { "cleanup.policy=compact", "ok", .part = TOPIC_PAUSES },
    { "", "failed", "to compact", .part = TOPIC_PAUSES },
    { "cleanup.policy=compact", "ok", .part = TOPIC_SCHEDULES, .partitions = 1 },
    { "cleanup.policy=compact", "failed", "with one", .part = TOPIC_SCHEDULES },
    { "", "failed", "to compact", TOPIC_SCHEDULES, .partitions = 1 },
    { NULL, "skipped", "DescribeConfigs", .part = TOPIC_AUDIT },
};

TEST_ROWS(each_fault_of_a_topic_is_one_finding, cases)
{
    struct topic_facts facts = {
        .brokers = 3,
        .partitions = row->partitions > 0 ? row->partitions : 4,
        .leaderless = row->leaderless,
        .replicas = 3 - row->unreplicated,
        .in_sync = 3 - row->behind,
    };
    AUTO_STRINGS struct strings changes = { 0 };
    if (row->setting) {
        strings_add_split(&facts.settings, SOUND, ' ');
        strings_add_split(&changes, row->setting, ' ');
        strings_set_variables(&facts.settings, &changes);
    }
    DONE(findings_done) struct findings findings = { .check = "topics" };
    topic_judge("t", row->part, &facts, &findings);
    strings_done(&facts.settings);

    ck_assert_uint_eq(json_count(findings.rows), 1);
    ck_assert_str_eq(json_string(json_at(findings.rows, "/0/status")), row->status);
    if (row->remedy)
        assert_contains(json_string(json_at(findings.rows, "/0/remedy")), row->remedy);
}
