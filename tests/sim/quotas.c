#include "tests/sim/quotas.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"

#define CUSTOMERS 3
#define NO_CUSTOMER CUSTOMERS /* Inputs without one share a counter. */
#define SHOP_POLICY "  shop:\n"
/* Workers and Redis count in whole milliseconds. */
#define ROUNDING_US MILLISECONDS

/* An attempt, as one counter sees it. */
struct use {
    struct link link;
    const struct attempt *attempt;
};

struct sim_quotas quotas;

static struct map counters; /* Each is a list of uses. */
static struct map ends_us;  /* By the number of the attempt. */

static struct sim_quota choose_quota(bool is_throttle)
{
    struct sim_quota quota = { 0 };
    if (chance_percent(50))
        return quota;
    quota.has_keys = chance_percent(50);
    quota.limit = is_throttle ? CHANCE_PICK(3, 10, 50) : CHANCE_PICK(1, 3, 8);
    quota.window_ms = is_throttle ? CHANCE_PICK(50, 300, 1000) : 0;
    quota.startup_ms = is_throttle ? CHANCE_PICK(20, 500, 2000) : 0;
    return quota;
}

void quotas_choose(void)
{
    if (chance_percent(70))
        return;
    quotas.unit_concurrency = choose_quota(false);
    quotas.unit_throttle = choose_quota(true);
    quotas.shop_concurrency = choose_quota(false);
    quotas.shop_throttle = choose_quota(true);
}

static void put_quota(struct json *owner, const struct sim_quota *quota)
{
    if (quota->limit == 0)
        return;
    struct json *stated =
        json_put(owner, quota->window_ms ? "throttle" : "concurrency", json_new_object());
    json_put_integer(stated, "limit", quota->limit);
    if (quota->has_keys)
        json_put_string(stated, "key_from", "/customer");
    if (quota->window_ms) {
        json_put(stated, "seconds", json_new_double(quota->window_ms / 1e3));
        json_put(stated, "startup_seconds", json_new_double(quota->startup_ms / 1e3));
    }
}

void quotas_add_to_manifest(struct json *manifest)
{
    put_quota(json_at(manifest, "/metadata/runfleet"), &quotas.unit_concurrency);
    put_quota(json_at(manifest, "/metadata/runfleet"), &quotas.unit_throttle);
}

char *quotas_add_to_config(const char *config)
{
    AUTO_JSON struct json *policy = json_new_object();
    put_quota(policy, &quotas.shop_concurrency);
    put_quota(policy, &quotas.shop_throttle);
    const char *rest = strstr(config, SHOP_POLICY) + strlen(SHOP_POLICY);
    struct buffer lines = { 0 };
    buffer_add(&lines, config, (size_t)(rest - config));
    JSON_FOR_EACH(stated, policy) {
        buffer_printf(&lines, "    %s: ", json_key(stated));
        json_write(&lines, stated, JSON_SPACED);
        buffer_add_char(&lines, '\n');
    }
    buffer_add_text(&lines, rest);
    return buffer_take_text(&lines);
}

int job_customer(const struct job *job)
{
    if (job->is_tick)
        return NO_CUSTOMER;
    return (job->repeats ? job->repeats : job)->number % CUSTOMERS;
}

bool job_has_quota(const struct job *job)
{
    return (job_unit_id(job->kind) &&
            (quotas.unit_concurrency.limit || quotas.unit_throttle.limit)) ||
           (job->route == ROUTE_SHOP &&
            (quotas.shop_concurrency.limit || quotas.shop_throttle.limit));
}

static struct slice name_of(const struct attempt *attempt)
{
    return (struct slice){ (const char *)&attempt->number, sizeof attempt->number };
}

/* The attempt may make its call at any moment until it ends or its startup time is over. So it
 * shares a window with any attempt that starts within a window of that moment. */
static bool still_counts(const struct attempt *attempt, const struct sim_quota *quota)
{
    const int64_t *ended_us = map_get(&ends_us, name_of(attempt));
    if (!quota->window_ms)
        return !ended_us;
    int64_t call_us = attempt->started_us + quota->startup_ms * MILLISECONDS - ROUNDING_US;
    if (ended_us && *ended_us < call_us)
        call_us = *ended_us;
    return now_us() < call_us + quota->window_ms * MILLISECONDS;
}

/* A place in a throttle is gone only if Redis loses it. One for concurrency also needs renewals.
 * The place was granted up to a lease before the start. */
static bool may_have_lost_place(const struct attempt *attempt, const struct sim_quota *quota)
{
    return !quotas.excuses_nothing &&
           process_has_suffered(attempt->process, quota->window_ms ? MISHAP_REDIS_LOSS : SILENCE,
                                attempt->started_us - setup.lease_seconds * SECONDS);
}

static void check_quota(const struct attempt *attempt, const struct sim_quota *quota,
                        const char *owner)
{
    const struct job *job = attempt->job;
    if (quota->limit == 0)
        return;
    const char *kind = quota->window_ms ? "throttle" : "concurrency";
    AUTO_FREE char *name =
        quota->has_keys ? string_format("the %s of %s for the customer %d of the tenant %s", kind,
                                        owner, job_customer(job), routes[job->route].tenant)
                        : string_format("the %s of %s", kind, owner);
    struct list *uses = map_get(&counters, slice_of(name));
    if (!uses)
        map_put(&counters, slice_of(name), uses = NEW(struct list));

    struct use *newest = NEW(struct use);
    newest->attempt = attempt;
    list_append(uses, &newest->link);
    int counted = 0;
    LIST_FOR_EACH(use, uses, struct use, link) {
        if (still_counts(use->attempt, quota)) {
            counted += !may_have_lost_place(use->attempt, quota);
        } else {
            link_remove(&use->link);
            free(use);
        }
    }
    if (counted > quota->limit)
        fail("a quota is exceeded: %s is run %d under %s, whose limit is %d", job->id, counted,
             name, quota->limit);
}

void check_quotas_at_start(const struct attempt *attempt)
{
    const char *unit_id = job_unit_id(attempt->job->kind);
    if (unit_id) {
        check_quota(attempt, &quotas.unit_concurrency, unit_id);
        check_quota(attempt, &quotas.unit_throttle, unit_id);
    }
    if (attempt->job->route == ROUTE_SHOP) {
        check_quota(attempt, &quotas.shop_concurrency, "the topic");
        check_quota(attempt, &quotas.shop_throttle, "the topic");
    }
}

void check_quotas_at_end(const struct attempt *attempt)
{
    int64_t *ended_us = NEW(int64_t);
    *ended_us = now_us();
    free(map_put(&ends_us, name_of(attempt), ended_us));
}
