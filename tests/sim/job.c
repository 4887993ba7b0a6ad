#include "tests/sim/job.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "tests/sim/batches.h"
#include "tests/sim/delays.h"
#include "tests/sim/lists.h"
#include "tests/sim/quotas.h"
#include "tests/sim/residents.h"
#include "tests/sim/ticks.h"
#include "tests/sim/trace.h"

#define OUTPUT_START "{\"attempt\": "

const struct route routes[ROUTE_COUNT] = {
    [ROUTE_DEFAULT] = { FLEET ".requests", "default", FLEET ".results", false },
    [ROUTE_SHOP] = { "shop", "shop", "shop.results", true },
    [ROUTE_BOUND] = { "orders", "sales", "orders.results", true },
};

const char job_policies[] =
    "topics:\n"
    "  " FLEET ".requests:\n"
    "    allow: [unit, exec]\n"
    "  shop:\n"
    "    tenant: shop\n"
    "    allow: [unit, exec]\n"
    "    results_topic: shop.results\n"
    "    result_key: source\n"
    "  orders:\n"
    "    tenant: sales\n"
    "    unit: charge\n"
    "    start: earliest\n"
    "    when: {/is_order: true}\n"
    "    idempotency_key_from: /order\n"
    "    routes:\n"
    "      - {when: {/each: pure}, unit: pure, for_each: /items}\n"
    "      - {when: {/each: pure-retried}, unit: pure-retried, for_each: /items}\n"
    "      - {when: {/each: charge}, for_each: /items}\n"
    "      - {when: {/each: upsert}, unit: upsert, for_each: /items}\n"
    "      - {unit: charge}\n"
    "    results_topic: orders.results\n"
    "    result_key: source\n";

static const struct {
    const char *unit_id;
    bool is_guarded;
} kinds[JOB_KIND_COUNT] = {
    [JOB_PURE] = { "pure", false },
    [JOB_PURE_RETRIED] = { "pure-retried", false },
    [JOB_CHARGE] = { "charge", true },
    [JOB_UPSERT] = { "upsert", true },
    [JOB_REVOCABLE] = { "revocable", true },
    [JOB_EXEC] = { NULL, true },
    [JOB_WORKSPACE] = { NULL, true },
    [JOB_ORDER] = { "charge", true },
    [JOB_UNKNOWN_UNIT] = { "unknown", false },
};

static struct job **jobs;
static struct attempt **attempts;
static int jobs_added, attempts_made;
static struct map operations, operations_by_digest, lanes;

static void add_manifest(struct json *manifests, enum job_kind kind, int version)
{
    AUTO_FREE char *retry = string_format(
        "\"retry\": {\"max_attempts\": %d, \"backoff_seconds\": 0.2}", ATTEMPTS_OF_RETRIED_UNITS);
    AUTO_FREE char *text = string_format(
        "{\"unit_id\": \"%s\", \"version\": %d, \"onboarding_mode\": \"wrapped_command\","
        " \"artifact_source\": {\"ref\": \"work\"}, \"run_config\": {\"command\": [\"work\", "
        "\"%d\"]},"
        " \"input_mode\": \"json_stdin\", \"output_mode\": \"json_stdout\","
        " \"input_contract_ref\": \"contract://freeform\","
        " \"output_contract_ref\": \"contract://freeform\","
        " \"resource_limits\": {\"memory_mb\": %d},"
        " \"side_effect\": %s, \"metadata\": {\"runfleet\": {%s%s}}}",
        kinds[kind].unit_id, version, version, JOB_MEMORY_MB,
        kinds[kind].is_guarded ? "true" : "false",
        kind == JOB_UPSERT ? "\"idempotent\": true, " : "",
        job_is_retried(&(struct job){ .kind = kind }) ? retry : "");
    struct json *manifest = NULL;
    struct error err;
    if (json_parse(slice_of(text), &manifest, &err) < 0)
        fail("a manifest: %s", err.message);
    quotas_add_to_manifest(manifest);
    residents_add_to_manifest(manifest);
    batches_add_to_manifest(manifest);
    json_append(manifests, manifest);
}

struct json *unit_manifests(void)
{
    struct json *manifests = json_new_array();
    for (enum job_kind kind = JOB_PURE; kind <= JOB_REVOCABLE; kind++)
        add_manifest(manifests, kind, 1);
    add_manifest(manifests, JOB_REVOCABLE, 2);
    return manifests;
}

const char *job_unit_id(enum job_kind kind)
{
    return kinds[kind].unit_id;
}

int job_memory_mb(const struct job *job)
{
    if (job->workspace == KEPT_WORKSPACE) /* Its runs share their limits. */
        return JOB_MEMORY_MB;
    return job->memory_mb ? job->memory_mb : JOB_MEMORY_MB;
}

bool job_is_retried(const struct job *job)
{
    return job->kind == JOB_PURE_RETRIED || job->kind == JOB_UPSERT;
}

/* The caller frees it. */
static char *idempotency_key_of(const struct job *job)
{
    return job->repeats ? string_copy(job->repeats->id) : string_copy(job->id);
}

static void join_operation(struct job *job)
{
    const char *tenant = routes[job->route].tenant, *unit_id = kinds[job->kind].unit_id;
    AUTO_FREE char *key = idempotency_key_of(job);
    AUTO_FREE char *name = string_format("%s %s %s", tenant, unit_id ? unit_id : "", key);
    if (!(job->operation = map_get(&operations, slice_of(name)))) {
        job->operation = NEW(struct operation);
        job->operation->key = request_operation_key(tenant, unit_id, key);
        map_put(&operations, slice_of(name), job->operation);
        map_put(&operations_by_digest, slice_of(job->operation->key.text), job->operation);
    }
    list_append(&job->operation->jobs, &job->in_operation);
}

static void join_lane(struct job *job)
{
    AUTO_FREE char *name = string_format("%d %d", job->route, job->key);
    if (!(job->lane = map_get(&lanes, slice_of(name))))
        map_put(&lanes, slice_of(name), job->lane = NEW(struct lane));
}

struct job *job_add(struct job asked)
{
    struct job *job = NEW(struct job);
    *job = asked;
    job->number = jobs_added++;
    if (job->parent)
        snprintf(job->id, sizeof job->id, "r%d:%d", job->parent->number,
                 job->number - job->parent->number - 1);
    else if (!job->is_tick)
        snprintf(job->id, sizeof job->id, "r%d", job->number);
    if (kinds[job->kind].is_guarded || job->is_tick)
        join_operation(job);
    if (job->key)
        join_lane(job);
    jobs = memory_resize(jobs, (size_t)jobs_added, sizeof(struct job *));
    return jobs[job->number] = job;
}

int job_count(void)
{
    return jobs_added;
}

struct job *job_at(int number)
{
    return jobs[number];
}

struct job *job_named(const char *id)
{
    struct job *tick = tick_named(id);
    if (tick)
        return tick;
    char *rest = NULL;
    long number = id && *id == 'r' ? strtol(id + 1, &rest, 10) : -1;
    if (rest && *rest == ':')
        number += 1 + strtol(rest + 1, NULL, 10);
    if (number < 0 || number >= jobs_added || !text_equal(jobs[number]->id, id))
        fail("guarantee 4: no request has the run id %s", id ? id : "null");
    return jobs[number];
}

struct job *job_of_record(const struct kafka_record *record)
{
    struct slice header = kafka_record_header(record, HEADER_RUN_ID);
    AUTO_FREE char *id = header.data ? memory_copy(header.data, header.size) : NULL;
    return job_named(id);
}

struct operation *operation_of_receipt(const char *key)
{
    const char *digest = text_after(key, FLEET ":receipt:");
    return digest ? map_get(&operations_by_digest, slice_of(digest)) : NULL;
}

static void add_what_to_run(const struct job *job, struct buffer *text)
{
    const char *unit_id = kinds[job->kind].unit_id;
    if (job->kind == JOB_FORBIDDEN)
        buffer_add_text(text, "\"inline\": {\"source\": \"print(1)\"}");
    else if (!unit_id)
        buffer_add_text(text, "\"exec\": {\"argv\": [\"work\"]}");
    else if (job->version)
        buffer_printf(text, "\"unit\": \"%s@%d\"", unit_id, job->version);
    else
        buffer_printf(text, "\"unit\": \"%s\"", unit_id);
}

char *job_print(const struct job *job)
{
    AUTO_FREE char *key = idempotency_key_of(job);
    if (job->kind == JOB_UNDECODABLE)
        return string_copy("{\"unit\": ");
    if (job->kind == JOB_LIST)
        return list_print(job, key);
    if (job->route == ROUTE_BOUND)
        return string_format("{\"is_order\": %s, \"order\": \"%s\", \"n\": %d, \"customer\": %d}",
                             job->kind == JOB_ORDER ? "true" : "false", key, job->input,
                             job_customer(job));

    struct buffer text = { 0 };
    buffer_printf(&text, "{\"run_id\": \"%s\", ", job->id);
    add_what_to_run(job, &text);
    buffer_printf(&text, ", \"input\": {\"n\": %d, \"customer\": %d}", job->input,
                  job_customer(job));
    buffer_printf(&text, ", \"limits\": {\"memory_mb\": %d}", job_memory_mb(job));
    if (job->repeats)
        buffer_printf(&text, ", \"idempotency_key\": \"%s\"", key);
    if (job->workspace)
        buffer_printf(&text, ", \"workspace\": \"space%d\"", job->workspace);
    /* Some requests end the sandbox, and some say nothing of it. */
    if (job->workspace == KEPT_WORKSPACE && job->number % 4 != 0)
        buffer_printf(&text, ", \"keep_alive_seconds\": %d", job->number % 7 * 5);
    if (job->delay_us)
        buffer_printf(&text, ", \"not_before\": \"%s\"", clock_format(job_due_ms(job)).text);
    if (job->deadline_us)
        buffer_printf(&text, ", \"deadline\": \"%s\"",
                      clock_format(unix_us_at(job->deadline_us) / MILLISECONDS).text);
    buffer_printf(&text, "%*s}", job->padding_bytes, "");
    return buffer_take_text(&text);
}

struct attempt *attempt_new(struct job *job, const struct process *process)
{
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){
        .number = attempts_made++, .job = job, .process = process, .started_us = now_us()
    };
    attempts = memory_resize(attempts, (size_t)attempts_made, sizeof(struct attempt *));
    return attempts[attempt->number] = attempt;
}

char *attempt_print(const struct attempt *attempt)
{
    return string_format(OUTPUT_START "%d}", attempt->number);
}

struct attempt *attempt_of_output(const char *output)
{
    const char *digits = text_after(output, OUTPUT_START);
    long number = digits ? strtol(digits, NULL, 10) : -1;
    return number >= 0 && number < attempts_made ? attempts[number] : NULL;
}
