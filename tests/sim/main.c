/* The deterministic simulator. Several real workers run in one process, in virtual time, against
 * models of the kernel, Kafka, Redis and the sandbox. docs/development.md tells how to use it.
 *
 *   runner, self_test                  run many simulations, each in a child process
 *   simulation, scenarios              one simulation, and what it is about
 *   setup, workload, job, faults       what its seed chooses
 *   fleet                              starts the workers
 *   kernel, kafka_*, redis_*, sandbox, host
 *                                      the models; wrap.h tells how they take the real parts'
 * places checks, check_*, excuses           the guarantees plants faults that the checks must catch
 *   timeline, process, chance, trace   time, coroutines, randomness and the report */
#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

#include "shared/base/text.h"
#include "tests/sim/fleet.h"
#include "tests/sim/plants.h"
#include "tests/sim/self_test.h"

#define USAGE_STATUS 2

__attribute__((noreturn)) static void refuse(const char *complaint, const char *word)
{
    fprintf(stderr,
            "simulator: %s: %s\n"
            "usage: simulator [OPTION...]    Without a limit, it runs the seeds from 1 on for a "
            "minute.\n"
            "  --seed N         only this seed, or with a limit the first of a row\n"
            "  --minutes N, --seeds N, --requests N\n"
            "                   limits\n"
            "  --failures N     stop after so many failures, not after the first\n"
            "  --jobs N         simulations at a time, up to %d; one for each core by default\n"
            "  --trace          print all that happens\n"
            "  --self-test      also run each scenario, and try each planted fault\n",
            complaint, word, JOBS_MOST);
    fprintf(stderr, "  --scenario NAME ");
    for (const struct scenario *each = scenarios; each->name; each++)
        fprintf(stderr, " %s", each->name);
    fprintf(stderr, "\n  --plant NAME    ");
    for (const struct plant *each = plants; each->name; each++)
        fprintf(stderr, " %s", each->name);
    fprintf(stderr, "\n");
    exit(USAGE_STATUS);
}

static int64_t read_count(int64_t most)
{
    int64_t count;
    if (!text_to_integer(optarg, &count) || count < 1 || count > most)
        refuse("not a whole number from 1 up, or too large", optarg);
    return count;
}

static const struct plant *read_plant(void)
{
    for (const struct plant *each = plants; each->name; each++)
        if (text_equal(each->name, optarg))
            return each;
    refuse("no such plant", optarg);
}

/* Gives whether a self-test is wanted. */
static bool read_options(int argc, char **argv, struct series *series)
{
    static const struct option options[] = {
        { "seed", required_argument, NULL, 's' },
        { "minutes", required_argument, NULL, 'm' },
        { "seeds", required_argument, NULL, 'n' },
        { "requests", required_argument, NULL, 'r' },
        { "failures", required_argument, NULL, 'f' },
        { "jobs", required_argument, NULL, 'j' },
        { "scenario", required_argument, NULL, 'c' },
        { "plant", required_argument, NULL, 'p' },
        { "trace", no_argument, NULL, 't' },
        { "self-test", no_argument, NULL, 'T' },
        { 0 },
    };
    bool wants_self_test = false;
    opterr = 0;
    for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (letter) {
        case 's':
            series->first_seed = (uint64_t)read_count(INT64_MAX);
            break;
        case 'm':
            series->seconds = 60 * read_count(INT32_MAX);
            break;
        case 'n':
            series->seeds = read_count(INT64_MAX);
            break;
        case 'r':
            series->requests = read_count(INT64_MAX);
            break;
        case 'f':
            series->failures = read_count(INT64_MAX);
            break;
        case 'j':
            series->jobs = (int)read_count(JOBS_MOST);
            break;
        case 'p':
            plant = read_plant();
            break;
        case 't':
            series->shows_trace = true;
            break;
        case 'T':
            wants_self_test = true;
            break;
        case 'c':
            if (!(series->scenario = scenario_named(optarg)))
                refuse("no such scenario", optarg);
            break;
        default:
            refuse("an unknown option, or one without its value", argv[optind - 1]);
        }
    }
    if (optind < argc)
        refuse("an unexpected argument", argv[optind]);
    return wants_self_test;
}

int main(int argc, char **argv)
{
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    struct series series = { .failures = 1, .jobs = cores < JOBS_MOST ? (int)cores : JOBS_MOST };
    bool wants_self_test = read_options(argc, argv, &series);
    bool has_limit = series.seconds || series.seeds || series.requests;
    if (!has_limit && series.first_seed)
        series.seeds = 1;
    else if (!has_limit)
        series.seconds = 60;
    series.first_seed += series.first_seed == 0;

    environ[0] = NULL; /* Workers would take settings from it. */
    fleet_prepare();
    if (wants_self_test)
        return self_test(&series) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    struct totals totals = series_run(&series);
    totals_print(&totals);
    return totals.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
