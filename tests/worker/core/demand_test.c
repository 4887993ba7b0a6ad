#include "worker/core/demand.h"

#include "tests/support/test.h"
#include "worker/core/window.h"

/* A worker of 8 slots has two partitions like this one. */
static const struct {
    struct partition_census partition;
    double run_seconds;
    int64_t startable;
    double workers;
} loads[] = {
    { { .count = { .busy = 0 } }, 1, 0, 0 },
    /* A worker that keeps up is wanted for the runs that it has. */
    { { .count = { .busy = 2 } }, 1, 0, 0.5 },
    { { .count = { .busy = 4, .waits[WAIT_SLOT] = 2 } }, 60, 2, 1.5 },
    { { .count = { .busy = 4, .waits[WAIT_MEMORY] = 2 } }, 60, 2, 1.5 },
    /* Short runs are soon caught up with. Until a run has ended, all are taken to be long. */
    { { .count = { .busy = 4, .waits[WAIT_SLOT] = 100 } }, 0.003, 100, 1.0025 },
    { { .count = { .busy = 4, .waits[WAIT_SLOT] = 2 } }, 0, 2, 1.5 },
    /* No backlog is worth more workers than it has partitions. */
    { { .count = { .busy = 4, .waits[WAIT_SLOT] = 128, .unread = 1000000 } }, 1, 1000128, 2 },
    { { .count = { .unread = 60 } }, 1, 60, 0.5 },
    { { .count = { .waits = { [WAIT_SLOT] = 10, [WAIT_KEY] = 30 }, .unread = 80 } }, 1, 30, 0.25 },
    { { .count = { .waits[WAIT_SLOT] = 9, .unread = 60 }, .unread_wait = WAIT_PAUSE }, 1, 0, 0 },
    { { .count = { .unread = 60 }, .unread_wait = WAIT_OPERATOR }, 1, 0, 0 },
};

TEST_ROWS(workers_are_wanted_for_what_runs_and_what_could_start, loads)
{
    struct partition_census partitions[] = { row->partition, row->partition };
    const struct census census = { partitions, 2, .capacity = 8, .run_seconds = row->run_seconds };
    ck_assert_int_eq(demand_count_startable(&row->partition), row->startable);
    ck_assert_double_eq_tol(demand_count_workers(&census), row->workers, 1e-9);
}

TEST(a_partition_and_the_deferred_one_that_it_carries_ask_for_one_worker_at_most)
{
    static const struct partition requests;
    struct partition_census partitions[] = {
        { &requests, .count.busy = 2 },
        { .count.busy = 2, .carrier = &requests },
    };
    const struct census census = { partitions, 2, .capacity = 8, .run_seconds = 60 };
    ck_assert_double_eq(demand_count_workers(&census), 0.5);
    partitions[1].count.unread = 1000;
    ck_assert_double_eq(demand_count_workers(&census), 1);
    partitions[0].count.unread = 1000;
    ck_assert_double_eq(demand_count_workers(&census), 1);
}

static const enum wait useless[] = {
    WAIT_KEY,      WAIT_THROTTLE, WAIT_CONCURRENCY, WAIT_TIME,  WAIT_RETRY, WAIT_PAUSE,
    WAIT_OPERATOR, WAIT_REDIS,    WAIT_OWNER,       WAIT_BUILD, WAIT_DISK,  WAIT_WORKSPACE,
};

TEST_ROWS(records_that_no_worker_could_start_ask_for_none_and_nor_do_those_behind, useless)
{
    struct partition_census partition = { .count.unread = 5000000 };
    partition.count.waits[*row] = 1000000;
    const struct census census = { &partition, 1, .capacity = 8, .run_seconds = 60 };
    ck_assert_int_eq(demand_count_startable(&partition), 0);
    ck_assert_double_eq(demand_count_workers(&census), 0);
}
