#include "tests/sim/runner.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "tests/sim/plants.h"
#include "tests/sim/simulation.h"

/* A simulation that needs more of the CPU is taken for an endless loop. */
#define CPU_SECONDS 120

struct child {
    pid_t pid; /* 0 while this place is free. */
    uint64_t seed;
    const struct scenario *scenario;
    struct report *report;
};

static void start_child(struct child *child, const struct series *series, uint64_t seed)
{
    *child =
        (struct child){ .seed = seed,
                        .scenario = series->scenario ? series->scenario : scenario_of_seed(seed) };
    child->report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    fflush(stdout);
    if (child->report == MAP_FAILED || (child->pid = fork()) < 0) {
        perror("simulator: cannot start a simulation");
        exit(EXIT_FAILURE);
    }
    if (child->pid > 0)
        return;
    setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS, CPU_SECONDS + 1 });
    report = child->report;
    simulate(child->scenario, seed);
    _Exit(EXIT_SUCCESS);
}

static void explain_death(struct report *ended, int status)
{
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXCPU)
        snprintf(ended->failure, sizeof ended->failure, "work does not end: it spins");
    else if (WIFSIGNALED(status))
        snprintf(ended->failure, sizeof ended->failure, "it has died: %s",
                 strsignal(WTERMSIG(status)));
    else
        snprintf(ended->failure, sizeof ended->failure, "it has exited with status %d",
                 WEXITSTATUS(status));
}

static void print_failure(const struct child *child)
{
    printf("Seed %" PRIu64 " FAILS at %.6f s: %s\n", child->seed,
           (double)child->report->ended_us / SECONDS, child->report->failure);
    printf("To repeat it, with its whole trace: make sim SIM='--seed %" PRIu64
           " --scenario %s%s%s --trace'\n\n",
           child->seed, child->scenario->name, plant ? " --plant " : "", plant ? plant->name : "");
}

static void add_report(struct totals *totals, const struct child *child)
{
    const struct report *ended = child->report;
    totals->seeds++;
    for (enum tally which = 0; which < TALLY_COUNT; which++)
        totals->tallies[which] += ended->tallies[which];
    totals->simulated_us += ended->ended_us;
    totals->digest += ended->digest;
    totals->was_planted |= ended->was_planted;
    if (ended->has_passed)
        return;
    totals->failures++;
    totals->failed_seed = child->seed;
    memcpy(totals->failure, ended->failure, sizeof totals->failure);
}

static void await_child(struct child *children, const struct series *series, struct totals *totals)
{
    int status;
    pid_t pid = wait(&status);
    struct child *child = children;
    while (child->pid != pid)
        child++;
    struct report *ended = child->report;
    if (!ended->has_passed && !*ended->failure)
        explain_death(ended, status);
    add_report(totals, child);
    if (series->shows_trace || (!ended->has_passed && !series->is_quiet))
        report_print_trace(ended, series->shows_trace, stdout);
    if (!ended->has_passed && !series->is_quiet)
        print_failure(child);
    munmap(ended, sizeof *ended);
    child->pid = 0;
}

static bool has_reached(int64_t count, int64_t limit)
{
    return limit > 0 && count >= limit;
}

struct totals series_run(const struct series *series)
{
    struct child children[JOBS_MOST] = { 0 };
    struct totals totals = { 0 };
    int64_t began_ms = clock_monotonic_ms(), started = 0;
    while (!has_reached(started, series->seeds) &&
           !has_reached(totals.tallies[TALLY_REQUESTS], series->requests) &&
           !has_reached(totals.failures, series->failures) &&
           !has_reached(clock_monotonic_ms() - began_ms, series->seconds * MS_PER_SECOND)) {
        struct child *child = children;
        while (child->pid != 0)
            child++;
        start_child(child, series, series->first_seed + (uint64_t)started++);
        if (started - totals.seeds == series->jobs)
            await_child(children, series, &totals);
    }
    while (totals.seeds < started)
        await_child(children, series, &totals);
    totals.seconds = (double)(clock_monotonic_ms() - began_ms) / MS_PER_SECOND;
    return totals;
}

static void print_tallies(const char *title, const struct totals *totals, enum tally first,
                          enum tally end)
{
    static const char *const names[] = {
#define X(name, text) text,
        TALLIES(X)
#undef X
    };
    printf("%s", title);
    for (enum tally which = first; which < end; which++)
        printf("%s %s %" PRId64, which == first ? "" : ",", names[which], totals->tallies[which]);
    printf("\n");
}

void totals_print(const struct totals *totals)
{
    print_tallies("Faults:", totals, TALLY_FIRST_FAULT, TALLY_COUNT);
    print_tallies("Seen:", totals, TALLY_STARTS, TALLY_FIRST_FAULT);
    printf("%" PRId64 " requests in %" PRId64 " seeds, of which %" PRId64
           " failed. %.1f simulated hours took %.1f s. Digest %016" PRIx64 "\n",
           totals->tallies[TALLY_REQUESTS], totals->seeds, totals->failures,
           (double)totals->simulated_us / (3600 * SECONDS), totals->seconds, totals->digest);
}
