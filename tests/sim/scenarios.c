#include "tests/sim/scenarios.h"

#include "shared/base/text.h"
#include "shared/store/blob_store.h"
#include "tests/sim/batches.h"
#include "tests/sim/chance.h"
#include "tests/sim/delays.h"
#include "tests/sim/lists.h"
#include "tests/sim/moves.h"
#include "tests/sim/pauses.h"
#include "tests/sim/quotas.h"
#include "tests/sim/redis.h"
#include "tests/sim/reloads.h"
#include "tests/sim/reruns.h"
#include "tests/sim/residents.h"
#include "tests/sim/schemas.h"
#include "tests/sim/setup.h"
#include "tests/sim/sharing.h"
#include "tests/sim/staging.h"
#include "tests/sim/tick_scenarios.h"
#include "tests/sim/ticks.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"

#define STALL_END_US (14 * SECONDS)
#define LARGE_BYTES 700000
/* As docs/limits.md states them. */
#define WAITING_RESULTS_LIMIT 4096
#define TOPIC_BYTES_LIMIT (32 * (int64_t)MIB)

static void prepare_fleet(void)
{
    sharing_choose();
    workload_choose((int)chance_scaled(50, 1500));
    faults_choose();
    ticks_choose();
    quotas_choose();
    residents_choose();
    batches_choose();
}

static void prepare_once(void)
{
    setup.is_once = true;
    sharing_choose();
    workload_choose((int)chance_scaled(20, 500));
    quotas_choose();
    residents_choose();
    batches_choose();
}

/* `once --slots 8` with 32 `true`, 8 `sleep 1.2` and 2 `true`. The last two were claimed ahead of
 * their slots and then waited for over a second, after which they never got their claims again. */
static void prepare_slow_after_quick(void)
{
    setup.is_once = true;
    setup.slots = 8;
    setup.window = 1024;
    add_jobs(32, (struct job){ JOB_EXEC, .duration_us = 2 * MILLISECONDS });
    add_jobs(8, (struct job){ JOB_EXEC, .duration_us = 1200 * MILLISECONDS });
    add_jobs(2, (struct job){ JOB_EXEC, .duration_us = 2 * MILLISECONDS });
}

/* What has finished behind a slow run is not run again, not even by the owner after the next. */
static void prepare_behind_slow_run(void)
{
    use_fleet(1);
    setup.window = 16;
    setup.drain_seconds = 0;
    const struct job *slow =
        add_run(JOB_PURE, 1, 60, (struct expectation){ SUCCEEDED, .starts = 3 });
    add_run(JOB_PURE, 1, 0, (struct expectation){ SUCCEEDED, .starts = 1 });
    add_quick_runs(60, 3, 9);
    strike(chance_percent(50) ? FAULT_CRASH : FAULT_DRAIN, slow, 10, 0);
    strike(FAULT_DRAIN, slow, 30, 0);
}

/* Far more records wait than the window holds: for their key, or for Redis. Others pass
 * them, and the next owner runs none of those again. */
static void prepare_many_wait(void)
{
    use_fleet(1);
    setup.window = 16;
    setup.drain_seconds = 0;
    const struct job *slow =
        add_run(JOB_PURE, 1, 50, (struct expectation){ SUCCEEDED, .starts = ANY_NUMBER });
    for (int i = 0; i < 150; i++) {
        add_run(JOB_PURE, 1, 0, (struct expectation){ SUCCEEDED, .starts = 1 });
        add_run(JOB_CHARGE, i % 2 * (i + 2), 0, (struct expectation){ SUCCEEDED, .starts = 1 });
        add_quick_runs(1, 3, 18);
    }
    fault_plan(
        (struct fault){ FAULT_REDIS_AWAY, SEND_US - SECONDS / 2, 20 * SECONDS, .hits_all = true });
    strike(FAULT_DRAIN, slow, 40, 0);
}

static void verify_notes_are_gone(void)
{
    if (*redis_peek(FLEET ":legacy:" FLEET ".requests:0", "notes"))
        fail("the notes of a partition outlast the records that they tell of");
}

/* Notes that began beyond the committed offset would be ignored, so the older ones must stay. */
static void prepare_notes_await_commit(void)
{
    use_fleet(1);
    add_run(JOB_PURE, 0, 4, (struct expectation){ SUCCEEDED, 2, .repeats = 1 });
    add_quick_runs(20, 3, 5);
    const struct job *slow =
        add_run(JOB_PURE, 0, 30, (struct expectation){ SUCCEEDED, .starts = 2 });
    add_quick_runs(1, 3, 5);
    strike(FAULT_COMMITS_REFUSED, NULL, 6, 5);
    strike(FAULT_CRASH, slow, 10, 0);
}

/* A worker notes records as finished and dies. They are cut from the log, and new ones take their
 * offsets, for which the notes must not count. */
static void prepare_cut_behind_notes(void)
{
    use_fleet(1);
    const struct job *slow =
        add_run(JOB_PURE, 0, 20, (struct expectation){ SUCCEEDED, .starts = 2 });
    add_quick_runs(5, 6, 7);
    fault_plan((struct fault){ FAULT_CRASH, 6600 * MILLISECONDS, .target = slow });
    strike(FAULT_LOG_CUT, job_at(1), 9, 0);
    add_quick_runs(8, 10, 0);
}

/* The same, but the worker lives to notice the cut, and to write down a position in the new log. */
static void prepare_notes_of_old_log(void)
{
    use_fleet(1);
    const struct job *slow =
        add_run(JOB_PURE, 0, 20, (struct expectation){ SUCCEEDED, .starts = ANY_NUMBER });
    add_quick_runs(5, 4, 5);
    strike(FAULT_LOG_CUT, job_at(1), 7, 0);
    strike(FAULT_CRASH, slow, 11, 0);
    add_quick_runs(8, 12, 0);
}

/* The same, but the cut comes while the next owner is partway through the noted records. */
static void prepare_cut_under_notes(void)
{
    use_fleet(1);
    setup.records_per_fetch = 1;
    setup.kafka_latency_us = 40 * MILLISECONDS;
    const struct job *slow = add_run(
        JOB_PURE, 0, 60, (struct expectation){ SUCCEEDED, ANY_NUMBER, .repeats = ANY_NUMBER });
    add_jobs(200, (struct job){ JOB_PURE, .send_us = SEND_US });
    strike(FAULT_CRASH, slow, 20, 0);
    strike(FAULT_LOG_CUT, job_at(190), 30, 0);
    add_quick_runs(20, 31, 0);
}

/* Workers that are replaced under load repeat nothing. */
static void prepare_rolling_restart(void)
{
    use_fleet(3);
    setup.partitions = 4;
    for (int i = 0; i < 300; i++)
        job_add((struct job){
            i % 2 ? JOB_PURE : JOB_CHARGE, .key = i % 7, .send_us = SEND_US + i / 30 * SECONDS,
            .duration_us = 50 * MILLISECONDS, .expected = { SUCCEEDED, .starts = 1 } });
    for (int second = 4; second < 14; second += 3)
        fault_plan(
            (struct fault){ FAULT_DRAIN, .at_us = second * SECONDS + chance_between(0, SECONDS) });
}

/* A stopping worker hands its partitions over at once, keeps its runs, and holds their keys. */
static void prepare_stop_hands_over(void)
{
    use_fleet(2);
    const struct job *kept =
        add_run(JOB_CHARGE, 1, 20, (struct expectation){ SUCCEEDED, .starts = 1 });
    add_run(JOB_CHARGE, 1, 0, (struct expectation){ SUCCEEDED, .starts = 1 });
    add_run(JOB_PURE, 2, 20, (struct expectation){ SUCCEEDED, .starts = 1 });
    strike(FAULT_DRAIN, kept, 5, 0);
    add_quick_runs(1, 6, 10);
}

/* The last worker kills an unguarded run after 25 s, and waits for a guarded one however long. */
static void prepare_last_worker_stops(void)
{
    use_fleet(1);
    const struct job *guarded =
        add_run(JOB_CHARGE, 0, 60, (struct expectation){ SUCCEEDED, 1, .by_us = 65 * SECONDS });
    add_run(JOB_PURE, 0, 30, (struct expectation){ SUCCEEDED, .starts = 2 });
    add_run(JOB_PURE, 0, 25, (struct expectation){ SUCCEEDED, 1, .by_us = 30 * SECONDS });
    strike(FAULT_DRAIN, guarded, 5, 0);
}

/* A run that a stopping worker has kept gets one result, however it ends. */
static struct job *add_kept_run(const char *verdict)
{
    use_fleet(2);
    add_run(JOB_CHARGE, 0, 100, (struct expectation){ verdict, 1, .by_us = 20 * SECONDS });
    strike(FAULT_DRAIN, job_at(0), 5, 0);
    add_quick_runs(1, 20, 22);
    return job_at(0);
}

static void prepare_kept_run_cancelled(void)
{
    add_kept_run("cancel_requested")->cancel_us = 10 * SECONDS;
}

static void prepare_kept_run_stopped(void)
{
    strike(FAULT_DRAIN, add_kept_run("worker_lost"), 10, 0);
}

static void prepare_kept_run_killed(void)
{
    strike(FAULT_CRASH, add_kept_run("worker_lost"), 10, 0);
}

/* With --drain-seconds a guarded run is killed too, and is ambiguous without waiting for its lease.
 */
static void prepare_drain_seconds(void)
{
    use_fleet(1);
    setup.drain_seconds = 1;
    setup.lease_seconds = 3600;
    strike(FAULT_DRAIN,
           add_run(JOB_CHARGE, 0, 100,
                   (struct expectation){ "worker_lost", 1, .by_us = 20 * SECONDS }),
           5, 0);
}

/* Requests that kill their workers become dead letters, and a slow neighbour does not. */
static void prepare_deadly_requests(void)
{
    use_fleet(1);
    setup.slots = 2;
    setup.lease_seconds = 1;
    add_run(JOB_PURE, 0, 2, (struct expectation){ SUCCEEDED, ANY_NUMBER, .repeats = ANY_NUMBER });
    add_jobs(2,
             (struct job){ JOB_UPSERT, .send_us = SEND_US, .duration_us = 100 * MILLISECONDS,
                           .fate = FATE_KILLS_WORKER,
                           .expected = { "too_many_crashes", ANY_NUMBER, .repeats = ANY_NUMBER } });
}

/* A worker that was frozen past its lease corrects the ambiguous result. */
static void prepare_late_owner(void)
{
    use_fleet(2);
    const struct job *late =
        add_run(JOB_CHARGE, 0, 5, (struct expectation){ SUCCEEDED, 1, .repeats = 1 });
    strike(FAULT_FREEZE, late, 4, 20);
    job_add((struct job){ JOB_CHARGE, .repeats = late, .send_us = 30 * SECONDS,
                          .expected = { SUCCEEDED, .starts = 0 } });
}

/* Without Redis, guarded runs wait without a slot, and the others go on. */
static void prepare_redis_away(void)
{
    use_fleet(1);
    setup.slots = 2;
    add_run(JOB_CHARGE, 0, 2, (struct expectation){ SUCCEEDED, .starts = 1 });
    strike(FAULT_REDIS_RESTART, NULL, 4, 30);
    add_jobs(3, (struct job){ JOB_CHARGE, .send_us = 6 * SECONDS,
                              .expected = { SUCCEEDED, .starts = 1 } });
    add_quick_runs(5, 7, 9);
}

/* A version is revoked while its runs wait for Kafka to take their `started` records. */
static void prepare_revoked_after_claim(void)
{
    use_fleet(1);
    fault_plan(
        (struct fault){ FAULT_TOPIC_STALLS, 2 * SECONDS, 6 * SECONDS, .topic = FLEET ".audit" });
    job_add((struct job){ JOB_REVOCABLE, .version = 2, .send_us = SEND_US,
                          .expected = { "unit_revoked", .starts = 0 } });
    add_run(JOB_REVOCABLE, 0, 0, (struct expectation){ SUCCEEDED, .starts = 1 });
    strike(FAULT_REVOKE, NULL, 5, 0);
}

/* A worker that has lost a workspace's lease to another run saves nothing, even if it was about to.
 */
static void prepare_workspace_taken_over(void)
{
    use_fleet(2);
    job_add(
        (struct job){ JOB_WORKSPACE, .workspace = 1, .send_us = SEND_US, .duration_us = SECONDS });
    fault_plan(
        (struct fault){ FAULT_FREEZE, SEND_US, 20 * SECONDS, .awaits = MOMENT_FILES_STORED });
    job_add((struct job){ JOB_WORKSPACE, .workspace = 1, .send_us = 15 * SECONDS,
                          .expected = { SUCCEEDED, 1, ANY_NUMBER, 20 * SECONDS } });
}

/* After ten minutes a worker reclaims blobs, which leaves a workspace fit for its next run. */
static void prepare_blobs_reclaimed(void)
{
    use_fleet(1);
    for (int minutes = 0; minutes <= 11; minutes += 11)
        job_add((struct job){ JOB_WORKSPACE, .workspace = 1,
                              .send_us = SEND_US + 60 * SECONDS * minutes,
                              .expected = { SUCCEEDED, .starts = 1 } });
}

static void verify_blobs_reclaimed(void)
{
    AUTO_FREE char *key = blob_store_key(FLEET, "reclaimed");
    if (!*redis_peek(key, ""))
        fail("no worker has reclaimed blobs");
}

/* No run begins while too many results wait for Kafka. */
static void prepare_results_pile_up(void)
{
    use_fleet(1);
    setup.partitions = 6;
    setup.slots = 16;
    fault_plan((struct fault){ FAULT_TOPIC_STALLS, 2 * SECONDS, STALL_END_US - 2 * SECONDS,
                               .topic = FLEET ".results" });
    add_quick_runs(WAITING_RESULTS_LIMIT + 500, 3, 0);
}

/* The runs that had begun by then go on, one in each slot. */
static void verify_runs_have_waited(void)
{
    int started = 0;
    for (int i = 0; i < job_count(); i++)
        started += job_at(i)->first_started_us < STALL_END_US;
    if (started > WAITING_RESULTS_LIMIT + setup.slots)
        fail("guarantee 7: %d runs have begun while Kafka took no result", started);
}

/* A topic's records may fill half of the budget of bytes. */
static void prepare_large_backlog(void)
{
    use_fleet(1);
    setup.partitions = 6;
    setup.records_per_fetch = 1;
    for (int i = 0; i < 6 * 12; i++)
        job_add((struct job){ JOB_PURE, .padding_bytes = LARGE_BYTES, .send_us = SEND_US,
                              .duration_us = STALL_END_US,
                              .expected = { SUCCEEDED, .starts = 1 } });
}

/* Each partition also reads a record for which it then finds no room. */
static void verify_budget(void)
{
    int read = 0;
    for (int i = 0; i < job_count(); i++)
        read += job_at(i)->first_polled_us < STALL_END_US;
    if ((read - setup.partitions) * (int64_t)LARGE_BYTES > TOPIC_BYTES_LIMIT)
        fail("guarantee 7: a worker has read %d large records of one topic, and finished none",
             read);
}

const struct scenario scenarios[] = {
    { "fleet", prepare_fleet, NULL },
    { "once", prepare_once, NULL },
    { "slow-after-quick", prepare_slow_after_quick, NULL },
    { "behind-slow-run", prepare_behind_slow_run, verify_notes_are_gone },
    { "many-wait", prepare_many_wait, verify_notes_are_gone },
    { "notes-await-commit", prepare_notes_await_commit, NULL },
    { "cut-behind-notes", prepare_cut_behind_notes, NULL },
    { "notes-of-old-log", prepare_notes_of_old_log, NULL },
    { "cut-under-notes", prepare_cut_under_notes, NULL },
    { "partition-moves", prepare_partition_moves, NULL },
    { "partition-comes-back", prepare_partition_comes_back, NULL },
    { "partition-moves-on", prepare_partition_moves_on, NULL },
    { "keeper-dies", prepare_keeper_dies, NULL },
    { "keeper-stops", prepare_keeper_stops, NULL },
    { "moved-run-cancelled", prepare_moved_run_cancelled, NULL },
    { "moved-run-retried", prepare_moved_run_retried, NULL },
    { "keeper-loses-redis", prepare_keeper_loses_redis, verify_no_overlap_was_excused },
    { "keeper-loses-kafka", prepare_keeper_loses_kafka, NULL },
    { "move-without-redis", prepare_move_without_redis, verify_no_overlap_was_excused },
    { "moved-run-ends-in-outage", prepare_moved_run_ends_in_outage, NULL },
    { "new-owner-without-redis", prepare_new_owner_without_redis, verify_no_overlap_was_excused },
    { "repeat-behind-kept-run", prepare_repeat_behind_kept_run, verify_no_overlap_was_excused },
    { "repeat-behind-lost-run", prepare_repeat_behind_lost_run, verify_no_overlap_was_excused },
    { "conflict-with-claim", prepare_conflict_with_claim, NULL },
    { "paused-topic", prepare_paused_topic, NULL },
    { "pause-outlasts-workers", prepare_pause_outlasts_workers, NULL },
    { "paused-backlog", prepare_paused_backlog, verify_paused_backlog },
    { "schema-registry-away", prepare_schema_registry_away, verify_schema_registry_away },
    { "many-delays", prepare_many_delays, NULL },
    { "delay-frees-key", prepare_delay_frees_key, verify_delay_was_committed },
    { "delayed-batch", prepare_delayed_batch, NULL },
    { "delayed-run-moves", prepare_delayed_run_moves, NULL },
    { "delay-cancelled", prepare_delay_cancelled, NULL },
    { "copy-is-late", prepare_copy_is_late, NULL },
    { "copy-is-unconfirmed", prepare_copy_is_unconfirmed, NULL },
    { "delayed-killer", prepare_delayed_killer, NULL },
    { "many-lists", prepare_many_lists, NULL },
    { "lists-with-schemas", prepare_lists_with_schemas, NULL },
    { "list-moves", prepare_list_moves, verify_list_is_forgotten },
    { "list-crash", prepare_list_crash, NULL },
    { "lists-throttled", prepare_lists_throttled, NULL },
    { "list-cancelled", prepare_list_cancelled, NULL },
    { "deadly-element", prepare_deadly_element, NULL },
    { "reload-under-load", prepare_reload_under_load, NULL },
    { "topic-dropped", prepare_topic_dropped, verify_topic_dropped },
    { "topic-comes-back", prepare_topic_comes_back, NULL },
    { "rolling-restart", prepare_rolling_restart, NULL },
    { "stop-hands-over", prepare_stop_hands_over, NULL },
    { "last-worker-stops", prepare_last_worker_stops, NULL },
    { "kept-run-cancelled", prepare_kept_run_cancelled, NULL },
    { "kept-run-stopped", prepare_kept_run_stopped, NULL },
    { "kept-run-killed", prepare_kept_run_killed, NULL },
    { "drain-seconds", prepare_drain_seconds, NULL },
    { "deadly-requests", prepare_deadly_requests, NULL },
    { "late-owner", prepare_late_owner, NULL },
    { "redis-away", prepare_redis_away, NULL },
    { "revoked-after-claim", prepare_revoked_after_claim, NULL },
    { "workspace-taken-over", prepare_workspace_taken_over, NULL },
    { "blobs-reclaimed", prepare_blobs_reclaimed, verify_blobs_reclaimed },
    { "throttle-slow-kafka", prepare_throttle_slow_kafka, NULL },
    { "quota-holder-dies", prepare_quota_holder_dies, NULL },
    { "quota-redis-loss", prepare_quota_redis_loss, NULL },
    { "quota-turns", prepare_quota_turns, verify_quota_turns },
    { "quota-tenants", prepare_quota_tenants, NULL },
    { "results-pile-up", prepare_results_pile_up, verify_runs_have_waited },
    { "large-backlog", prepare_large_backlog, verify_budget },
    { "shares", prepare_shares, verify_shares },
    { "quiet-tenant", prepare_quiet_tenant, NULL },
    { "reserved-slot", prepare_reserved_slot, NULL },
    { "large-run", prepare_large_run, NULL },
    { "batch-faults", prepare_batch_faults, NULL },
    { "full-batches", prepare_full_batches, verify_full_batches },
    { "batch-waits", prepare_batch_waits, NULL },
    { "halving", prepare_halving, verify_halving },
    { "guarded-batch-fails", prepare_guarded_batch_fails, NULL },
    { "key-waits-for-owner", prepare_key_waits_for_owner, NULL },
    { "batches-without-redis", prepare_batches_without_redis, NULL },
    { "cancel-in-batch", prepare_cancel_in_batch, NULL },
    { "batch-kills-workers", prepare_batch_kills_workers, NULL },
    { "batches-share", prepare_batches_share, NULL },
    { "resident-faults", prepare_resident_faults, NULL },
    { "resident-burst", prepare_resident_burst, verify_resident_burst },
    { "resident-backlog", prepare_resident_backlog, NULL },
    { "slow-load", prepare_slow_load, NULL },
    { "failed-load", prepare_failed_load, verify_failed_load },
    { "residents-give-way", prepare_residents_give_way, NULL },
    { "residents-die", prepare_residents_die, NULL },
    { "reruns", prepare_reruns, verify_reruns },
    { "calm-ticks", prepare_calm_ticks, verify_calm_ticks },
    { "ticker-struck", prepare_ticker_struck, verify_no_tick_skipped },
    { "ticks-in-outage", prepare_ticks_in_outage, verify_latest_made_up },
    { NULL, NULL, NULL },
};

const struct scenario *scenario_of_seed(uint64_t seed)
{
    return &scenarios[seed % 10 == 0];
}

const struct scenario *scenario_named(const char *name)
{
    const struct scenario *scenario = scenarios;
    while (scenario->name && !text_equal(scenario->name, name))
        scenario++;
    return scenario->name ? scenario : NULL;
}
