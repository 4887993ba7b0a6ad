#include "tests/sim/schemas.h"

#include "shared/schema_registry/fetch.h"
#include "tests/sim/chance.h"
#include "tests/sim/lists.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"

#define AWAY_US (5 * SECONDS)
#define BACK_US (60 * SECONDS)
#define LATER_SEND_US (10 * SECONDS)
#define SCHEMAS 4

static int requests, refusals;

/* The first records name the schema 1. The others bring new ones, in no order. */
struct kafka_header schema_header_of(const struct job *job)
{
    static const char ids[SCHEMAS][5] = { "\0\0\0\0\1", "\0\0\0\0\2", "\0\0\0\0\3", "\0\0\0\0\4" };
    if (!setup.has_schema_registry || job->route != ROUTE_BOUND)
        return (struct kafka_header){ 0 };
    const char *id = ids[job->send_us < AWAY_US ? 0 : chance_index(SCHEMAS)];
    return (struct kafka_header){ HEADER_VALUE_SCHEMA, { id, sizeof *ids } };
}

WRAP(schema_session_get);
int WRAPPED(schema_session_get)(struct schema_session *session, const char *path,
                                struct schema_answer *answer, struct error *err)
{
    (void)session;
    requests++;
    thread_sleep(chance_scaled(MILLISECONDS, 200 * MILLISECONDS));
    bool is_away = now_us() >= AWAY_US && now_us() < BACK_US;
    refusals += is_away;
    answer->status = is_away ? CHANCE_PICK(0, 302, 401, 403, 404, 429, 500, 503) : 200;
    trace_detail("schemas", "GET %s: %ld", path, answer->status);
    buffer_add_text(&answer->body, is_away ? "{\"error_code\": 404}"
                                           : "{\"schemaType\": \"JSON\", \"schema\": \"{}\"}");
    if (answer->status != 0)
        return 0;
    thread_sleep(SCHEMA_REGISTRY_PATIENCE_MS * MILLISECONDS);
    return error_set(err, ERR_UNREACHABLE, "the schema registry does not answer");
}

/* More records wait than may stay runs, so most are parked. A worker that starts meanwhile has no
 * schema at all. */
void prepare_schema_registry_away(void)
{
    use_fleet(2);
    setup.has_schema_registry = true;
    setup.window = CHANCE_PICK(32, 1024);
    add_jobs(5, (struct job){ JOB_ORDER, ROUTE_BOUND, .send_us = SEND_US,
                              .expected = { SUCCEEDED, 1, .by_us = AWAY_US } });
    for (int i = 0; i < 400; i++)
        job_add((struct job){ JOB_ORDER, ROUTE_BOUND, .key = i % 2 ? 0 : 1 + i % 7,
                              .send_us = LATER_SEND_US,
                              .expected = { SUCCEEDED, 1, .by_us = BACK_US + 40 * SECONDS } });
    add_jobs(5, (struct job){ JOB_CHARGE, ROUTE_SHOP, .send_us = 20 * SECONDS,
                              .expected = { SUCCEEDED, 1, .by_us = 21 * SECONDS } });
    if (chance_percent(50))
        strike(chance_percent(50) ? FAULT_CRASH : FAULT_DRAIN, NULL, 40, 0);
}

/* Lists are decoded again after each move, reload and long wait, perhaps without their schema. */
void prepare_lists_with_schemas(void)
{
    setup.has_schema_registry = true;
    prepare_many_lists();
}

void verify_schema_registry_away(void)
{
    if (refusals == 0)
        fail("schemas: no worker has asked the registry while it was away");
    if (requests > 300)
        fail("schemas: the workers have sent %d requests for %d schemas", requests, SCHEMAS);
}
