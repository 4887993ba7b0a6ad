#include "tests/sim/sharing.h"

#include <math.h>
#include <string.h>

#include "shared/base/text.h"
#include "tests/sim/chance.h"
#include "tests/sim/reloads.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"

/* Both tenants of prepare_shares() have a backlog for all of this time. */
#define MEASURED_FROM_US (SEND_US + 3 * SECONDS)
#define MEASURED_UNTIL_US (SEND_US + 23 * SECONDS)
#define SHARE_TOLERANCE 0.05

static struct {
    int weight; /* 0 leaves it out. */
    int reserved_slots;
} shares[ROUTE_COUNT];

void sharing_choose(void)
{
    setup.memory_mb = JOB_MEMORY_MB * CHANCE_PICK(1, 2, 5, 100, 100, 100);
    for (int route = 0; route < ROUTE_COUNT; route++)
        shares[route].weight = CHANCE_PICK(0, 0, 3, 100);
    if (setup.slots > 1)
        shares[chance_index(ROUTE_COUNT)].reserved_slots = CHANCE_PICK(0, 0, 1, setup.slots / 2);
}

char *sharing_add_to_config(const char *config)
{
    struct buffer text = { 0 };
    for (const char *line = config, *next; *line; line = next) {
        next = strchr(line, '\n') + 1;
        buffer_add(&text, line, (size_t)(next - line));
        for (int route = 0; route < ROUTE_COUNT; route++) {
            AUTO_FREE char *heading = string_format("  %s:\n", routes[route].topic);
            if (!text_after(line, heading))
                continue;
            buffer_printf(&text, "    reserved_slots: %d\n", shares[route].reserved_slots);
            if (shares[route].weight)
                buffer_printf(&text, "    weight: %d\n", shares[route].weight);
        }
    }
    return buffer_take_text(&text);
}

void check_usage(const struct process *process, const struct usage *usage)
{
    if (usage->memory_bytes > setup.memory_mb * (int64_t)MIB)
        fail("guarantee 7: the sandboxes of %s have %d MB, and its budget is %d", process->name,
             (int)(usage->memory_bytes / (int64_t)MIB), setup.memory_mb);
    int slots = 0;
    for (int route = 0; route < ROUTE_COUNT; route++) {
        bool is_void = setup.is_once || (route == ROUTE_SHOP && config_has_lacked_shop(process));
        int reserved = is_void ? 0 : shares[route].reserved_slots;
        slots += usage->slots[route] > reserved ? usage->slots[route] : reserved;
    }
    if (slots > setup.slots)
        fail("sharing: %s has given a reserved slot to another topic", process->name);
}

/* Enough to fill all slots by itself until `end_us`. Some of its runs fail once, and come back. */
static void add_flood(enum route_id route, int64_t duration_us, int64_t end_us, int memory_mb)
{
    enum job_kind kind = (enum job_kind)CHANCE_PICK(JOB_PURE, JOB_CHARGE, JOB_PURE_RETRIED);
    int slots =
        setup.memory_mb / memory_mb < setup.slots ? setup.memory_mb / memory_mb : setup.slots;
    for (int64_t work_us = 0; work_us < slots * (end_us - SEND_US); work_us += duration_us)
        job_add((struct job){ kind, route, .memory_mb = memory_mb, .send_us = SEND_US,
                              .duration_us = duration_us,
                              .failures = kind == JOB_PURE_RETRIED && chance_percent(30) });
}

/* A guarded run has its slot while it waits for Kafka and Redis, which no sandbox shows. */
static void use_quick_servers(void)
{
    use_fleet(1);
    setup.records_per_fetch = 500;
    setup.kafka_latency_us = setup.redis_latency_us = 200;
}

static int64_t measured_us[ROUTE_COUNT];

void sharing_note_end(const struct attempt *attempt)
{
    int64_t from_us =
        attempt->started_us > MEASURED_FROM_US ? attempt->started_us : MEASURED_FROM_US;
    int64_t until_us = now_us() < MEASURED_UNTIL_US ? now_us() : MEASURED_UNTIL_US;
    if (until_us > from_us)
        measured_us[attempt->job->route] += until_us - from_us;
}

/* Two tenants flood a worker with runs of different lengths. Either slots or memory are short. */
void prepare_shares(void)
{
    use_quick_servers();
    setup.slots = 4;
    setup.memory_mb = JOB_MEMORY_MB * CHANCE_PICK(3, 100);
    shares[ROUTE_DEFAULT].weight = 1;
    shares[ROUTE_SHOP].weight = CHANCE_PICK(1, 3);
    add_flood(ROUTE_DEFAULT, chance_between(80, 800) * MILLISECONDS, MEASURED_UNTIL_US,
              JOB_MEMORY_MB);
    add_flood(ROUTE_SHOP, chance_between(80, 800) * MILLISECONDS, MEASURED_UNTIL_US, JOB_MEMORY_MB);
}

void verify_shares(void)
{
    double due = 1.0 / (1 + shares[ROUTE_SHOP].weight);
    double had = (double)measured_us[ROUTE_DEFAULT] /
                 (double)(measured_us[ROUTE_DEFAULT] + measured_us[ROUTE_SHOP]);
    if (!(fabs(had - due) <= SHARE_TOLERANCE))
        fail("sharing: a tenant has had %.0f%% of the slots' time, and not %.0f%%", 100 * had,
             100 * due);
}

static void add_probes(int64_t answered_within_us)
{
    for (int64_t at_us = SEND_US + SECONDS; at_us < 12 * SECONDS;
         at_us += chance_between(1200 * MILLISECONDS, 2 * SECONDS))
        job_add((struct job){ chance_percent(50) ? JOB_PURE : JOB_CHARGE, ROUTE_SHOP,
                              .send_us = at_us, .duration_us = 5 * MILLISECONDS,
                              .expected = { SUCCEEDED, 1, .by_us = at_us + answered_within_us } });
}

/* A quiet tenant gets the next slot that another's flood of one-second runs frees. */
void prepare_quiet_tenant(void)
{
    use_quick_servers();
    setup.partitions = 6;
    add_flood(ROUTE_DEFAULT, SECONDS, 20 * SECONDS, JOB_MEMORY_MB);
    add_probes(1100 * MILLISECONDS);
}

/* Long runs take all that they may of the slots or of the memory, and delay no reserved run. */
void prepare_reserved_slot(void)
{
    use_quick_servers();
    setup.memory_mb = JOB_MEMORY_MB * CHANCE_PICK(4, 100);
    shares[ROUTE_SHOP].reserved_slots = 1;
    add_flood(ROUTE_DEFAULT, 20 * SECONDS, 40 * SECONDS, JOB_MEMORY_MB);
    add_probes(100 * MILLISECONDS);
}

/* A run that needs the whole budget waits for at most two generations of small runs. */
void prepare_large_run(void)
{
    use_quick_servers();
    setup.memory_mb = JOB_MEMORY_MB;
    for (int i = 0; i < setup.slots; i++) /* So that the small runs never end together. */
        job_add((struct job){ JOB_PURE, .memory_mb = 4, .send_us = SEND_US,
                              .duration_us = (i + 1) * SECONDS / setup.slots });
    job_add((struct job){ chance_percent(50) ? JOB_PURE : JOB_CHARGE,
                          chance_percent(50) ? ROUTE_DEFAULT : ROUTE_SHOP,
                          .send_us = SEND_US + 50 * MILLISECONDS,
                          .expected = { SUCCEEDED, 1, .by_us = SEND_US + 2500 * MILLISECONDS } });
    add_jobs(100, (struct job){ JOB_PURE, .memory_mb = 4, .send_us = SEND_US + 60 * MILLISECONDS,
                                .duration_us = SECONDS });
}
