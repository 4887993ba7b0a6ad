#include "worker/doctor/topic_rules.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "shared/record/delayed.h"
#include "shared/record/topics.h"

/* For a record's key and headers, and the batch around it. Kafka's default has this room. */
#define FRAME_BYTES (32 * KIB)

static int64_t number_of(const struct topic_facts *facts, const char *name, int64_t fallback)
{
    const char *text = strings_variable(&facts->settings, name);
    int64_t number;
    return text && text_to_integer(text, &number) ? number : fallback;
}

static bool mentions(const struct topic_facts *facts, const char *name, const char *word)
{
    const char *text = strings_variable(&facts->settings, name);
    return text && strstr(text, word);
}

static void judge_partitions(const char *name, enum topic part, const struct topic_facts *facts,
                             struct findings *findings)
{
    if (facts->leaderless > 0)
        findings_add(findings, GRADE_FAILED,
                     "%d partitions of %s have no leader; start the brokers that hold them",
                     facts->leaderless, name);
    if ((part == TOPIC_UNITS || part == TOPIC_EPOCH || part == TOPIC_SCHEDULES) &&
        facts->partitions > 1)
        findings_add(findings, GRADE_FAILED,
                     "%s has %d partitions, so its records have no order; make it anew with one",
                     name, facts->partitions);
    int32_t needed = part == TOPIC_DELAYED    ? DELAYED_PARTITIONS
                     : part == TOPIC_DEFERRED ? DEFERRED_PARTITIONS
                                              : 0;
    if (facts->partitions < needed)
        findings_add(findings, GRADE_FAILED,
                     "%s has too few partitions for workers to use it; raise their number to %d",
                     name, needed);
    if (part == TOPIC_REQUESTS && facts->partitions == 1)
        findings_add(findings, GRADE_WARNING,
                     "%s has one partition, so only one worker can serve it; add partitions while "
                     "no request waits, as that moves keys",
                     name);
}

static void judge_replicas(const char *name, const struct topic_facts *facts,
                           struct findings *findings)
{
    int64_t needed = number_of(facts, "min.insync.replicas", 0);
    if (facts->leaderless == 0 && facts->in_sync < needed)
        findings_add(findings, GRADE_FAILED,
                     "%s has %d replicas in sync and min.insync.replicas %" PRId64
                     ", so writes may be refused; bring its brokers back, or lower that",
                     name, facts->in_sync, needed);
    else if (facts->leaderless == 0 && facts->in_sync < facts->replicas)
        findings_add(findings, GRADE_WARNING,
                     "only %d of the %d replicas of %s are in sync; bring its brokers back",
                     facts->in_sync, facts->replicas, name);
    if (facts->replicas == 1 && facts->brokers > 1)
        findings_add(findings, GRADE_WARNING,
                     "%s has one replica, and is lost with one broker; reassign it to %d", name,
                     facts->brokers < REPLICAS_WANTED ? facts->brokers : REPLICAS_WANTED);
    if (facts->replicas == 2 && facts->brokers >= REPLICAS_WANTED)
        findings_add(findings, GRADE_WARNING,
                     "%s has two replicas, so with one broker down a record has no copy; "
                     "reassign it to %d",
                     name, REPLICAS_WANTED);
    if (facts->replicas >= REPLICAS_WANTED && needed == 1)
        findings_add(findings, GRADE_WARNING,
                     "%s may acknowledge a record that one broker alone has; set its "
                     "min.insync.replicas to 2",
                     name);
    if (facts->replicas >= REPLICAS_WANTED && needed == facts->replicas)
        findings_add(findings, GRADE_WARNING,
                     "%s takes no record while any of its %d replicas is down; set its "
                     "min.insync.replicas to %d",
                     name, facts->replicas, facts->replicas - 1);
    if (facts->replicas > 1 && mentions(facts, "unclean.leader.election.enable", "true"))
        findings_add(findings, GRADE_WARNING,
                     "%s may lose acknowledged records to a new leader; set its "
                     "unclean.leader.election.enable to false",
                     name);
}

static void judge_size(const char *name, enum topic part, const struct topic_facts *facts,
                       struct findings *findings)
{
    static const char *const consequences[TOPIC_COUNT] = {
        [TOPIC_REQUESTS] = "large requests cannot be sent",
        [TOPIC_RESULTS] = "large results lose their streams or their output",
        [TOPIC_AUDIT] = "a large audit record may be refused",
        [TOPIC_DEAD] = "large dead letters lose their content",
        [TOPIC_UNITS] = "large units cannot be published",
        [TOPIC_DEFERRED] = "large requests cannot be redriven or resent",
        [TOPIC_DELAYED] = "large delayed requests hold back their keys and offsets",
    };
    int64_t most = number_of(facts, "max.message.bytes", INT64_MAX);
    int64_t wanted = (int64_t)(RECORD_BYTES_MAX + FRAME_BYTES);
    if (consequences[part] && most < wanted)
        findings_add(findings, GRADE_WARNING,
                     "%s takes records of %" PRId64 " bytes at most, so %s; set its "
                     "max.message.bytes to %" PRId64 " or more",
                     name, most, consequences[part], wanted);
}

static void judge_retention(const char *name, enum topic part, const struct topic_facts *facts,
                            struct findings *findings)
{
    bool is_evidence = part == TOPIC_AUDIT || part == TOPIC_UNITS || part == TOPIC_EPOCH;
    bool holds_requests = part == TOPIC_REQUESTS || part == TOPIC_DEFERRED;
    int64_t kept_ms = number_of(facts, "retention.ms", -1);
    bool is_capped = number_of(facts, "retention.bytes", -1) >= 0;
    if (mentions(facts, "cleanup.policy", "compact"))
        findings_add(findings, is_evidence || holds_requests ? GRADE_FAILED : GRADE_WARNING,
                     "%s is compacted, so of the records that share a key only the last is kept; "
                     "set its cleanup.policy to delete",
                     name);
    if (!mentions(facts, "cleanup.policy", "delete"))
        return;
    if (is_evidence && (kept_ms >= 0 || is_capped))
        findings_add(findings, GRADE_FAILED,
                     "%s deletes old records, which are needed for ever; set its retention.ms and "
                     "retention.bytes to -1",
                     name);
    else if (kept_ms >= 0 && kept_ms < MS_PER_DAY)
        findings_add(findings, GRADE_WARNING,
                     "%s keeps records for %" PRId64 " minutes, and a longer outage loses them; "
                     "raise its retention.ms to a day or more",
                     name, kept_ms / (60 * MS_PER_SECOND));
    else if (holds_requests && is_capped)
        findings_add(findings, GRADE_WARNING,
                     "%s deletes requests that wait once a backlog is large; set its "
                     "retention.bytes to -1",
                     name);
}

static void judge_compaction(const char *name, enum topic part, const struct topic_facts *facts,
                             struct findings *findings)
{
    if (mentions(facts, "cleanup.policy", "delete"))
        findings_add(findings, GRADE_FAILED,
                     "%s must keep each %s, and no longer; set its cleanup.policy to compact", name,
                     part == TOPIC_PAUSES      ? "pause until it is lifted"
                     : part == TOPIC_SCHEDULES ? "state until a newer one replaces it"
                                               : "request until it has run");
}

static void describe(const char *name, const struct topic_facts *facts, struct findings *findings)
{
    int64_t kept_ms = number_of(facts, "retention.ms", -1);
    AUTO_FREE char *kept = mentions(facts, "cleanup.policy", "compact")
                               ? string_copy("as long as they apply")
                           : kept_ms < 0 ? string_copy("ever")
                                         : string_format("%.4g days", (double)kept_ms / MS_PER_DAY);
    findings_add(findings, GRADE_OK,
                 "%s has %d partition%s of %d replica%s, and keeps records of up to %" PRId64
                 " bytes for %s",
                 name, facts->partitions, facts->partitions == 1 ? "" : "s", facts->replicas,
                 facts->replicas == 1 ? "" : "s", number_of(facts, "max.message.bytes", 0), kept);
}

void topic_judge(const char *name, enum topic part, const struct topic_facts *facts,
                 struct findings *findings)
{
    size_t faults = findings_faults(findings);
    judge_partitions(name, part, facts, findings);
    judge_replicas(name, facts, findings);
    judge_size(name, part, facts, findings);
    if (part == TOPIC_DELAYED || part == TOPIC_PAUSES || part == TOPIC_SCHEDULES)
        judge_compaction(name, part, facts, findings);
    else
        judge_retention(name, part, facts, findings);
    if (facts->settings.count == 0)
        findings_add(findings, GRADE_SKIPPED,
                     "%s is there, but Kafka does not tell its size limit and its retention; grant "
                     "DescribeConfigs on it",
                     name);
    else if (findings_faults(findings) == faults)
        describe(name, facts, findings);
}
