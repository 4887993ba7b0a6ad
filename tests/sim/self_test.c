#include "tests/sim/self_test.h"

#include <inttypes.h>

#include "shared/base/text.h"
#include "tests/sim/plants.h"

#define SEEDS_PER_SCENARIO 10
#define REQUESTS_PER_SCENARIO 2000
#define REPEATED_SEEDS 10
/* A count and not a time, so that a busy machine gets the same verdict. These take under a minute.
 */
#define SEEDS_PER_PLANT 200

static int passed, failed;

PRINTF_LIKE(2, 3) static void conclude(bool has_passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = string_vformat(format, arguments);
    va_end(arguments);
    printf("%s: %s\n", has_passed ? "ok" : "FAILED", text);
    ++*(has_passed ? &passed : &failed);
}

static void test_seeds(const struct series *seeds)
{
    struct totals totals = series_run(seeds);
    totals_print(&totals);
    conclude(totals.failures == 0, "the guarantees hold, and all work ends");
}

static void test_scenario(const struct scenario *scenario, int jobs)
{
    struct totals totals = series_run(&(struct series){
        scenario, 1, SEEDS_PER_SCENARIO, REQUESTS_PER_SCENARIO, .failures = 1, .jobs = jobs });
    conclude(totals.failures == 0, "the scenario %s", scenario->name);
}

static void test_repetition(int jobs)
{
    const struct series series = {
        .first_seed = 1, .seeds = REPEATED_SEEDS, .jobs = jobs, .is_quiet = true
    };
    uint64_t digest = series_run(&series).digest;
    conclude(digest == series_run(&series).digest, "a seed repeats exactly");
}

/* A plant may break several guarantees, and one of the failures must be the one that it aims at. */
static void test_plant(const struct plant *planted)
{
    plant = planted;
    struct totals totals = { 0 };
    double seconds = 0;
    bool was_planted = false;
    for (uint64_t seed = 1;
         seed <= SEEDS_PER_PLANT && !text_after(totals.failure, plant->caught_as); seed++) {
        totals = series_run(&(struct series){ scenario_named(plant->scenario), seed, .seeds = 1,
                                              .jobs = 1, .is_quiet = true });
        seconds += totals.seconds;
        was_planted |= totals.was_planted;
    }
    if (!was_planted)
        conclude(false, "the plant %s no longer applies to the worker; see tests/sim/plants.c",
                 plant->name);
    else if (!text_after(totals.failure, plant->caught_as))
        conclude(false, "the plant %s is not caught in %d seeds", plant->name, SEEDS_PER_PLANT);
    else
        conclude(true, "the plant %s is caught by seed %" PRIu64 " after %.1f s: %s", plant->name,
                 totals.failed_seed, seconds, totals.failure);
    plant = NULL;
}

int self_test(const struct series *seeds)
{
    test_seeds(seeds);
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        test_scenario(scenario, seeds->jobs);
    test_repetition(seeds->jobs);
    for (const struct plant *each = plants; each->name; each++)
        test_plant(each);
    printf("%d passed, %d failed\n", passed, failed);
    return failed;
}
