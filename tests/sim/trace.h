/* What one simulation reports: its trace, its counts and its failure. The report lies in memory
 * that the parent process shares, so it survives a simulation that crashes. */
#pragma once

#include <stdio.h>

#include "shared/base/buffer.h"
#include "tests/sim/timeline.h"

#define TALLIES(X)                                                                                 \
    X(TALLY_REQUESTS, "requests")                                                                  \
    X(TALLY_STARTS, "sandbox starts")                                                              \
    X(TALLY_LOADS, "loads")                                                                        \
    X(TALLY_REUSES, "reuses")                                                                      \
    X(TALLY_REJOINS, "runs in a workspace's old sandbox")                                          \
    X(TALLY_BATCHES, "batches")                                                                    \
    X(TALLY_HALVED, "starts in halves")                                                            \
    X(TALLY_REPLAYS, "replays")                                                                    \
    X(TALLY_REPEATS, "repeated results")                                                           \
    X(TALLY_OVERLAPS, "overlaps of a key")                                                         \
    X(TALLY_AMBIGUOUS, "ambiguous")                                                                \
    X(TALLY_COMMITS, "workspace commits")                                                          \
    X(TALLY_MENDS, "mends")                                                                        \
    X(TALLY_TICKS, "ticks")                                                                        \
    X(TALLY_CRASH, "crash")                                                                        \
    X(TALLY_FREEZE, "freeze")                                                                      \
    X(TALLY_DRAIN, "drain")                                                                        \
    X(TALLY_REBALANCE, "rebalance")                                                                \
    X(TALLY_KAFKA_AWAY, "Kafka away")                                                              \
    X(TALLY_KAFKA_LATE, "late Kafka reply")                                                        \
    X(TALLY_KAFKA_LOST, "failed delivery")                                                         \
    X(TALLY_COMMIT_REFUSED, "refused commit")                                                      \
    X(TALLY_LOG_CUT, "log cut")                                                                    \
    X(TALLY_REDIS_AWAY, "Redis away")                                                              \
    X(TALLY_REDIS_LATE, "late Redis reply")                                                        \
    X(TALLY_REDIS_LOST, "lost Redis reply")                                                        \
    X(TALLY_REDIS_BACK, "Redis goes back")                                                         \
    X(TALLY_DISK_FULL, "full disk")                                                                \
    X(TALLY_LOAD_FAILS, "failed load")                                                             \
    X(TALLY_RESIDENT_DIES, "resident dies")                                                        \
    X(TALLY_CANCEL, "cancel")                                                                      \
    X(TALLY_PAUSE, "pause")                                                                        \
    X(TALLY_RELOAD, "reload")                                                                      \
    X(TALLY_REVOKE, "revoke")

enum tally {
#define X(name, text) name,
    TALLIES(X)
#undef X
    TALLY_COUNT,
    TALLY_FIRST_FAULT = TALLY_CRASH,
};

#define TRACE_BYTES (64 * MIB)

struct report {
    int64_t tallies[TALLY_COUNT];
    int64_t ended_us;
    uint64_t digest;  /* Of the trace, and of every record that Kafka was given. */
    bool has_passed;  /* The simulation came to its end. */
    bool was_planted; /* The planted fault has taken effect. */
    char failure[1024];
    size_t trace_size;
    char trace[TRACE_BYTES];
};

extern struct report *report;

/* `who` is a worker or a server. A headline shows in the excerpt of every failure, and a detail
 * only if it names a request that the failure names too. */
void trace_headline(const char *who, const char *format, ...) PRINTF_LIKE(2, 3);
void trace_detail(const char *who, const char *format, ...) PRINTF_LIKE(2, 3);
void trace_digest(struct slice bytes);

static inline void tally(enum tally which)
{
    report->tallies[which]++;
}

/* Ends the simulation. */
__attribute__((noreturn)) void fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints all of the trace, or else the last lines that bear on the failure. */
void report_print_trace(const struct report *ended, bool is_whole, FILE *out);
