#include "tests/sim/residents.h"

#include "shared/base/text.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/quotas.h"
#include "tests/sim/setup.h"
#include "tests/sim/sharing.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"

#define LOAD_SECONDS 30
#define UNIT_VARIABLE "UNIT"

static struct {
    bool is_resident[JOB_KIND_COUNT];
    int max_runs, idle_seconds;
    int64_t load_us;
    int failing, dying; /* In percent. */
    bool spares_new_ones;
} terms;

static bool has_failed;

static void make_all_resident(int64_t load_us)
{
    for (enum job_kind kind = JOB_PURE; kind <= JOB_REVOCABLE; kind++)
        terms.is_resident[kind] = true;
    terms.max_runs = 10000;
    terms.idle_seconds = 600;
    terms.load_us = load_us;
}

static void choose_terms(int percent_of_units)
{
    for (enum job_kind kind = JOB_PURE; kind <= JOB_REVOCABLE; kind++)
        terms.is_resident[kind] = chance_percent(percent_of_units);
    terms.max_runs = CHANCE_PICK(1, 5, 100, 10000);
    terms.idle_seconds = CHANCE_PICK(1, 5, 60);
    terms.load_us = chance_scaled(MILLISECONDS, terms.max_runs > 5 ? 3 * SECONDS : SECONDS / 10);
    terms.failing = CHANCE_PICK(0, 0, 2, 20);
    terms.dying = CHANCE_PICK(0, 0, 2, 20);
}

void residents_choose(void)
{
    choose_terms(CHANCE_PICK(0, 0, 0, 50, 100));
}

void residents_add_to_manifest(struct json *manifest)
{
    const char *unit_id = json_get_string(manifest, "unit_id");
    enum job_kind kind = JOB_PURE;
    while (!text_equal(job_unit_id(kind), unit_id))
        kind++;
    if (!terms.is_resident[kind])
        return;
    struct json *resident =
        json_add(json_at(manifest, "/metadata/runfleet"), "resident", json_new_object());
    json_put_integer(resident, "max_runs", terms.max_runs);
    json_put_integer(resident, "idle_seconds", terms.idle_seconds);
    json_put_integer(resident, "load_seconds", LOAD_SECONDS);
    json_put_string(json_add(json_get(manifest, "run_config"), "environment", json_new_object()),
                    UNIT_VARIABLE, unit_id);
}

enum load_fate resident_begin_load(int64_t *ret_duration_us)
{
    tally(TALLY_LOADS);
    *ret_duration_us = chance_between(terms.load_us / 2, terms.load_us);
    if (!chance_percent(terms.failing))
        return LOAD_SUCCEEDS;
    tally(TALLY_LOAD_FAILS);
    has_failed = true;
    if (chance_percent(95))
        return LOAD_FAILS;
    *ret_duration_us = LOAD_SECONDS * SECONDS;
    return LOAD_HANGS;
}

bool resident_meets_death(const struct resident *resident)
{
    if ((resident->calls == 0 && terms.spares_new_ones) || !chance_percent(terms.dying))
        return false;
    tally(TALLY_RESIDENT_DIES);
    has_failed |= resident->calls == 0;
    return true;
}

/* The unit's version, the memory and the policy are checked as for any start. */
void check_call(struct resident *resident, const struct job *job)
{
    const struct plan *plan = resident->plan;
    const char *unit_id =
        strings_variable(&plan->steps[plan->main_step].spec.environment, UNIT_VARIABLE);
    if (!resident->has_loaded)
        fail("residents: %s is sent to one that has not loaded", job->id);
    if (!text_equal(plan->sandbox.tenant, routes[job->route].tenant) ||
        !text_equal(unit_id, job_unit_id(job->kind)))
        fail("residents: %s runs in a sandbox of the unit %s and the tenant %s", job->id, unit_id,
             plan->sandbox.tenant);
    if (resident->is_called)
        fail("residents: %s is sent to one that has another call in hand", job->id);
    if (++resident->calls > terms.max_runs)
        fail("residents: %s is one run too many for its resident", job->id);
    resident->is_called = true;
    if (resident->calls > 1)
        tally(TALLY_REUSES);
}

bool residents_have_failed(void)
{
    return has_failed;
}

/* Scenarios. */

static void use_one_worker(int slots)
{
    use_fleet(1);
    setup.slots = slots;
    setup.window = 1024;
    setup.memory_mb = slots * JOB_MEMORY_MB;
    setup.kafka_latency_us = setup.redis_latency_us = 200;
}

static void add_succeeding(int count, enum job_kind kind, int64_t duration_us, int64_t by_us)
{
    add_jobs(count, (struct job){ kind, .send_us = 5 * SECONDS, .duration_us = duration_us,
                                  .expected = { SUCCEEDED, .starts = 1, .by_us = by_us } });
}

static enum job_kind either_kind(void)
{
    return (enum job_kind)CHANCE_PICK(JOB_PURE, JOB_CHARGE);
}

void prepare_resident_faults(void)
{
    sharing_choose();
    workload_choose((int)chance_scaled(50, 500));
    faults_choose();
    quotas_choose();
    choose_terms(100);
}

/* The first resident is done with the burst long before a second could have loaded. */
void prepare_resident_burst(void)
{
    use_one_worker(8);
    make_all_resident(10 * SECONDS);
    add_succeeding(30, either_kind(), MILLISECONDS, 0);
}

void verify_resident_burst(void)
{
    if (report->tallies[TALLY_LOADS] != 1)
        fail("residents: a short burst has loaded %d", (int)report->tallies[TALLY_LOADS]);
}

/* Eight residents need 20 s for this, and seven would need 23. */
void prepare_resident_backlog(void)
{
    use_one_worker(8);
    make_all_resident(200 * MILLISECONDS);
    add_succeeding(160, either_kind(), SECONDS, 5 * SECONDS + 22500 * MILLISECONDS);
}

static void check_nothing_is_announced(void *unused)
{
    (void)unused;
    for (int i = 0; i < job_count(); i++) {
        const struct job *job = job_at(i);
        LIST_FOR_EACH(taker, &job->takers, struct taker, link)
            if (taker->announcements > 0 || job->operation->marks > 0)
                fail("residents: %s counts as started, although no resident has loaded", job->id);
    }
}

void prepare_slow_load(void)
{
    use_one_worker(4);
    make_all_resident(20 * SECONDS);
    add_succeeding(10, JOB_CHARGE, MILLISECONDS, 0);
    timeline_at(14 * SECONDS, check_nothing_is_announced, NULL);
}

void prepare_failed_load(void)
{
    use_one_worker(4);
    make_all_resident(SECONDS);
    terms.failing = 100;
    add_jobs(12, (struct job){ JOB_CHARGE, .send_us = 5 * SECONDS,
                               .expected = { "load_failed", .starts = 0 } });
}

void verify_failed_load(void)
{
    check_nothing_is_announced(NULL);
}

/* Residents that would stay for ten minutes take all the memory, and then commands need it. */
void prepare_residents_give_way(void)
{
    use_one_worker(2);
    make_all_resident(100 * MILLISECONDS);
    for (int round = 1; round <= 4; round++) {
        struct job job = { .send_us = round * 10 * SECONDS, .duration_us = SECONDS };
        job.expected = (struct expectation){ SUCCEEDED, 1, .by_us = job.send_us + 5 * SECONDS };
        for (int i = 0; i < 2; i++) {
            job.kind = round == 2 ? JOB_EXEC : (enum job_kind)(JOB_PURE + (round + i) % 4);
            job_add(job);
        }
    }
}

/* They die while idle, during a run's claim, and with its call unread. No run may notice. */
void prepare_residents_die(void)
{
    use_one_worker(4);
    make_all_resident(chance_scaled(10 * MILLISECONDS, 3 * SECONDS));
    terms.dying = 10;
    terms.spares_new_ones = true;
    add_succeeding(150, either_kind(), MILLISECONDS, 0);
}
