#include "tests/sim/faults.h"

#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/fleet.h"
#include "tests/sim/kernel.h"
#include "tests/sim/pauses.h"
#include "tests/sim/redis.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"

/* A worker connects again within this time after an outage. */
#define RECONNECT_US SECONDS

#define AMBUSH_US (8 * SECONDS)

static int64_t end_us;
static struct list ambushes; /* Faults that wait for their moment. */

static int milliseconds(int64_t duration_us)
{
    return (int)(duration_us / MILLISECONDS);
}

static void extend(int64_t *until_us, int64_t duration_us)
{
    if (*until_us < now_us() + duration_us)
        *until_us = now_us() + duration_us;
}

static void cut_off_kafka(struct process *process, int64_t duration_us)
{
    extend(&process->kafka_away_until_us, duration_us);
    process_suffer(process, MISHAP_KAFKA_AWAY, now_us() + duration_us + RECONNECT_US);
}

static void cut_off_redis(struct process *process, int64_t duration_us)
{
    extend(&process->redis_away_until_us, duration_us);
    process_suffer(process, MISHAP_REDIS_AWAY, now_us() + duration_us + RECONNECT_US);
}

static void note_stall(struct process *process, int64_t duration_us)
{
    process_suffer(process, MISHAP_STALLED_TOPIC, now_us() + duration_us + RECONNECT_US);
}

static void note_redis_loss(struct process *process, int64_t duration_us)
{
    process_suffer(process, MISHAP_REDIS_LOSS, now_us() + duration_us);
}

/* With a `victim` of NULL it strikes all workers. */
static void strike(struct process *victim,
                   void (*harm)(struct process *process, int64_t duration_us), int64_t duration_us)
{
    harm(victim ? victim : fleet_template(), duration_us);
    for (int i = 0; !victim && i < fleet_size(); i++)
        harm(fleet_worker(i), duration_us);
}

static void restart_redis(int64_t downtime_us)
{
    redis_reset_connections(NULL);
    redis_change_identity();
    scripts_forget();
    strike(NULL, cut_off_redis, downtime_us);
}

static void take_redis_back(void *subject)
{
    struct fault *fault = subject;
    tally(TALLY_REDIS_BACK);
    if (fault->snapshot)
        trace_headline("redis", "FAULT: goes back by %d ms, in a %s",
                       milliseconds(fault->duration_us),
                       fault->kind == FAULT_REDIS_FAILOVER ? "failover" : "restart");
    else
        trace_headline("redis", "FAULT: is emptied");
    redis_restore(TAKE(fault->snapshot));
    strike(NULL, note_redis_loss, 0);
    if (fault->kind != FAULT_REDIS_EMPTIED)
        restart_redis(fault->kind == FAULT_REDIS_FAILOVER
                          ? 0
                          : chance_scaled(10 * MILLISECONDS, 3 * SECONDS));
}

static void send_sigterm(void *subject)
{
    struct process *victim = subject;
    if (victim->has_ended)
        return;
    trace_headline(victim->name, "FAULT: gets %s SIGTERM", victim->stopped_us ? "another" : "a");
    if (victim->stopped_us)
        process_suffer(victim, MISHAP_SECOND_SIGNAL, NEVER);
    if (setup.drain_seconds >= 0)
        process_suffer(victim, MISHAP_TIMED_DRAIN, NEVER);
    kernel_send_sigterm(victim);
}

static void cut_a_log(const struct job *first_lost)
{
    const struct job *job = first_lost ? first_lost : job_at(chance_index(job_count()));
    struct log *log = job->log ? job->log : job_at(0)->log;
    if (!log || log->end == 0)
        return;
    int64_t end = first_lost ? first_lost->offset : log->end - chance_scaled(1, log->end);
    for (int64_t offset = end; offset < log->end; offset++) {
        struct job *lost = job_of_record(log->records[offset]);
        JOB_FOR_EACH_PART(part, lost)
        part->was_cut = true;
    }
    tally(TALLY_LOG_CUT);
    cluster_cut(log, end);
}

static void revoke_a_version(void)
{
    static int version = 2;
    if (version == 0)
        return;
    tally(TALLY_REVOKE);
    trace_headline("client", "FAULT: revokes version %d", version);
    check_revoked(version);
    fleet_revoke(version--);
}

/* NULL if no worker is left. */
static struct process *choose_victim(const struct fault *fault)
{
    if (fault->victim && !fault->victim->has_ended)
        return fault->victim;
    if (!fault->target)
        return fleet_size() > 0 ? fleet_worker(fault->worker % fleet_size()) : NULL;
    bool is_waiting = fault->target->delay_us && !fault->target->runner;
    for (int i = 0; is_waiting && i < fleet_size(); i++)
        if (fleet_worker(i) == coordinator_owner(fault->target->log))
            return fleet_worker(i);
    if (!fault->target->runner || fault->target->runner->has_ended)
        fail("a fault finds no worker that runs %s", fault->target->id);
    return fault->target->runner;
}

static void inject(void *subject)
{
    struct fault *fault = subject;
    struct process *victim = fault->kind == FAULT_LOG_CUT || fault->kind == FAULT_PAUSE
                                 ? fleet_template()
                                 : choose_victim(fault);
    if (!victim)
        return;
    struct process *cut_off = fault->hits_all ? NULL : victim;
    int64_t duration_us = fault->duration_us, until_us = now_us() + duration_us;

    switch (fault->kind) {
    case FAULT_CRASH:
        tally(TALLY_CRASH);
        trace_headline(victim->name, "FAULT: is killed");
        process_kill(victim);
        break;
    case FAULT_FREEZE:
        tally(TALLY_FREEZE);
        trace_headline(victim->name, "FAULT: is frozen for %d ms", milliseconds(duration_us));
        extend(&victim->frozen_until_us, duration_us);
        process_suffer(victim, MISHAP_FREEZE, until_us + RECONNECT_US);
        break;
    case FAULT_HURRIED_DRAIN:
    case FAULT_DRAIN:
        tally(TALLY_DRAIN);
        send_sigterm(victim);
        if (fault->kind == FAULT_HURRIED_DRAIN)
            timeline_at(until_us, send_sigterm, victim);
        break;
    case FAULT_REBALANCE:
        tally(TALLY_REBALANCE);
        trace_headline("kafka", "FAULT: moves partitions");
        if (fault->target)
            coordinator_move(fault->target->log);
        else
            coordinator_shuffle();
        break;
    case FAULT_KAFKA_AWAY:
        tally(TALLY_KAFKA_AWAY);
        trace_headline(cut_off ? victim->name : "all", "FAULT: cannot reach Kafka for %d ms",
                       milliseconds(duration_us));
        strike(cut_off, cut_off_kafka, duration_us);
        break;
    case FAULT_KAFKA_LATE:
        writers_delay(CHANCE_PICK(2, 10, 50), until_us);
        break;
    case FAULT_KAFKA_LOSES:
        writers_fail(CHANCE_PICK(2, 10, 50), until_us);
        break;
    case FAULT_TOPIC_STALLS:
        tally(TALLY_KAFKA_AWAY);
        trace_headline("kafka", "FAULT: %s takes no records for %d ms", fault->topic,
                       milliseconds(duration_us));
        extend(&cluster_topic(fault->topic)->stalled_until_us, duration_us);
        strike(NULL, note_stall, duration_us);
        break;
    case FAULT_COMMITS_REFUSED:
        trace_headline("kafka", "FAULT: refuses commits for %d ms", milliseconds(duration_us));
        coordinator_refuse_commits(until_us);
        break;
    case FAULT_LOG_CUT:
        cut_a_log(fault->target);
        break;
    case FAULT_REDIS_AWAY:
        tally(TALLY_REDIS_AWAY);
        trace_headline(cut_off ? victim->name : "all", "FAULT: cannot reach Redis for %d ms",
                       milliseconds(duration_us));
        strike(cut_off, cut_off_redis, duration_us);
        if (chance_percent(50))
            redis_reset_connections(cut_off);
        break;
    case FAULT_REDIS_LATE:
        redis_delay_replies(CHANCE_PICK(1, 3, 20), until_us);
        break;
    case FAULT_REDIS_LOSES:
        redis_lose_replies(CHANCE_PICK(1, 3, 20), until_us);
        break;
    case FAULT_REDIS_RESTART:
        tally(TALLY_REDIS_AWAY);
        trace_headline("redis", "FAULT: restarts with all its data, in %d ms",
                       milliseconds(duration_us));
        restart_redis(duration_us);
        break;
    case FAULT_REDIS_ROLLBACK:
    case FAULT_REDIS_FAILOVER:
        fault->snapshot = redis_take_snapshot();
        timeline_at(until_us, take_redis_back, fault);
        break;
    case FAULT_REDIS_EMPTIED:
        take_redis_back(fault);
        break;
    case FAULT_DISK_FULL:
        tally(TALLY_DISK_FULL);
        trace_headline(victim->name, "FAULT: has a full disk for %d ms", milliseconds(duration_us));
        extend(&victim->disk_full_until_us, duration_us);

        break;
    case FAULT_REVOKE:
        revoke_a_version();
        break;
    case FAULT_PAUSE:
        pause_topic(fault->topic, duration_us);
        break;
    case FAULT_RELOAD:
        for (int i = 0; i < fleet_size(); i++)
            if (fault->hits_all || fleet_worker(i) == victim)
                reload_worker(fleet_worker(i), fault->edit, duration_us);
        break;
    case FAULT_KIND_COUNT:
        break;
    }
}

static void end_ambush(void *subject)
{
    struct fault *fault = subject;
    if (!fault->link.list)
        return;
    link_remove(&fault->link);
    timeline_after(chance_percent(50) ? 0 : chance_scaled(10, 10 * MILLISECONDS), inject, fault);
}

static void begin_ambush(void *subject)
{
    struct fault *fault = subject;
    list_append(&ambushes, &fault->link);
    timeline_after(AMBUSH_US, end_ambush, fault);
}

void faults_notice(enum moment moment, struct process *process)
{
    LIST_FOR_EACH(fault, &ambushes, struct fault, link) {
        if (fault->awaits != moment)
            continue;
        fault->victim = process;
        end_ambush(fault);
    }
}

void fault_plan(struct fault fault)
{
    struct fault *planned = NEW(struct fault);
    *planned = fault;
    timeline_at(fault.at_us, fault.awaits ? begin_ambush : inject, planned);
    int64_t over_us = fault.at_us + fault.duration_us + (fault.awaits ? AMBUSH_US + SECONDS : 0);
    if (end_us < over_us)
        end_us = over_us;
}

void faults_choose(void)
{
    enum fault_kind kinds[FAULT_KIND_COUNT];
    int kind_count = CHANCE_PICK(1, 2, 3, 4, 6, FAULT_KIND_COUNT);
    for (int i = 0; i < kind_count; i++)
        kinds[i] = (enum fault_kind)chance_index(FAULT_KIND_COUNT);

    int64_t at_us = 0;
    for (int64_t left = chance_scaled(2, 20); left > 0; left--) {
        struct fault fault = { .kind = kinds[chance_index(kind_count)] };
        /* Some follow the last one closely, and strike while the fleet recovers. */
        if (at_us == 0 || chance_percent(60))
            at_us = job_at(chance_index(job_count()))->send_us;
        fault.at_us = at_us += chance_scaled(MILLISECONDS, 8 * SECONDS);
        fault.duration_us =
            chance_scaled(100 * MILLISECONDS, chance_percent(10) ? 60 * SECONDS : 15 * SECONDS);
        fault.hits_all = chance_percent(50);
        fault.worker = chance_index(12);
        fault.awaits = chance_percent(60) ? (enum moment)chance_index(MOMENT_COUNT) : MOMENT_NONE;
        fault.topic =
            fault.hits_all ? FLEET ".audit" : routes[chance_index(ROUTE_COUNT)].results_topic;
        if (fault.kind == FAULT_PAUSE)
            fault.topic = routes[chance_index(ROUTE_COUNT)].topic;
        fault_plan(fault);
    }
}

int64_t faults_end_us(void)
{
    return end_us;
}
