#include <inttypes.h>
#include <stdlib.h>

#include "shared/audit/verify.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/record/dead.h"
#include "tests/sim/checks.h"
#include "tests/sim/delays.h"
#include "tests/sim/fleet.h"
#include "tests/sim/lists.h"
#include "tests/sim/ticks.h"
#include "tests/sim/trace.h"

#define AUDIT_TOPIC FLEET ".audit"

enum record_kind {
    RECORD_OTHER,
    RECORD_AUDIT,
    RECORD_RESULT,
    RECORD_COPY,
    RECORD_DEAD_LETTER
};

struct sighting {
    struct link link;
    enum record_kind kind;
    const struct process *process;
    struct job *job; /* NULL if it is about none. */
    struct json *content;
};

/* For each chain, the acknowledged events that no acknowledged seal covers yet. */
static struct map unsealed;

static struct json *parse(const struct kafka_record *record)
{
    struct json *content = NULL;
    struct error err;
    if (json_parse_record(record->value, &content, &err) < 0)
        fail("a record on %s is not JSON: %s", record->topic, err.message);
    return content;
}

static void check_result_sent(const struct sighting *sighting, const struct kafka_record *record)
{
    struct job *job = sighting->job;
    if (!strings_contain(&job->audited, digest_of(record->value).text))
        fail("guarantee 2: %s sends a result of %s before its `finished` record and a seal are "
             "acknowledged",
             sighting->process->name, job->id);
    if (!text_equal(record->topic, routes[job->route].results_topic))
        fail("guarantee 4: the result of %s goes to %s", job->id, record->topic);
    check_result(job, sighting->content);
}

struct sighting *check_sent(const struct process *process, const struct kafka_record *record)
{
    struct sighting *sighting = NEW(struct sighting);
    sighting->process = process;
    if (check_tick_sent(process, record))
        return sighting;
    if (text_equal(record->topic, AUDIT_TOPIC)) {
        sighting->kind = RECORD_AUDIT;
        sighting->content = parse(record);
        check_tick_event(sighting->content);
        const char *run_id = json_get_string(sighting->content, "run_id");
        sighting->job = run_id ? job_named(run_id) : NULL;
        if (sighting->job)
            check_parent(sighting->job, sighting->content);
    } else if (text_equal(record->topic, DELAYED_TOPIC)) {
        sighting->kind = record->value.data ? RECORD_COPY : RECORD_OTHER;
        sighting->job = record->value.data ? job_of_record(record) : NULL;
        trace_detail(process->name, "sends %s for %.*s",
                     sighting->job ? sighting->job->id : "a tombstone", (int)record->key.size,
                     record->key.data);
    } else if (text_equal(record->topic, FLEET ".dead")) {
        sighting->kind = RECORD_DEAD_LETTER;
        sighting->job = job_of_record(record);
        AUTO_JSON struct json *letter = dead_letter_describe(record);
        check_parent(sighting->job, letter);
    } else if (!text_equal(record->topic, FLEET ".epoch")) {
        sighting->kind = RECORD_RESULT;
        sighting->content = parse(record);
        sighting->job = job_named(json_get_string(sighting->content, "run_id"));
        trace_detail(process->name, "sends the result of %s", sighting->job->id);
        check_result_sent(sighting, record);
    }
    return sighting;
}

static bool sighting_is_result(const struct sighting *sighting)
{
    return sighting->kind == RECORD_RESULT;
}

bool sighting_is_unwelcome(const struct sighting *sighting)
{
    return sighting_is_result(sighting) && sighting->job->is_unwelcome;
}

void check_written(struct sighting *sighting)
{
    if (sighting->kind == RECORD_COPY)
        sighting->job->has_copy = true;
    if (!sighting_is_result(sighting))
        return;
    const char *status = json_get_string(sighting->content, "status");
    const char *reason = json_get_string(sighting->content, "reason");
    trace_detail("kafka", "has the result of %s from %s: %s %s", sighting->job->id,
                 sighting->process->name, status, reason ? reason : "");
    check_result_arrival(sighting->job, reason ? reason : status);
}

void check_written_unknowingly(const struct sighting *sighting)
{
    if (sighting_is_result(sighting))
        sighting->job->was_written_unknowingly = true;
}

static void note_answer(struct job *job)
{
    if (!job->is_answered)
        job->answered_us = now_us();
    job->is_answered = true;
}

static void take_sealed_event(const struct sighting *sighting)
{
    const char *event = json_get_string(sighting->content, "event");
    struct job *job = sighting->job;
    if (text_equal(event, "receipts_mended"))
        tally(TALLY_MENDS);
    if (!job)
        return;
    trace_detail(sighting->process->name, "has the `%s` record of %s sealed and acknowledged",
                 event, job->id);
    if (text_equal(event, "tick_fired"))
        job->is_fired = true;
    else if (text_equal(event, "started"))
        job_taker(job, sighting->process)->announcements = 1;
    else if (text_equal(event, "released"))
        job_taker(job, sighting->process)->announcements = 0;
    else if (text_equal(event, "delayed"))
        job->is_delay_audited = true;
    else if (text_equal(event, "finished"))
        strings_add(&job->audited, json_get_string(sighting->content, "result_digest"));
    else if (text_equal(event, "delivery_refused") && !job->is_unwelcome)
        fail("guarantee 4: the result of %s is given up, although Kafka would take it", job->id);
    else if (text_equal(event, "delivery_refused"))
        note_answer(job);
}

static void sighting_free(struct sighting *sighting)
{
    json_free(sighting->content);
    free(sighting);
}

/* Owns `sighting`. */
static void take_audit_record(struct sighting *sighting)
{
    struct slice chain = slice_of(json_get_string(sighting->content, "chain"));
    struct list *events = map_get(&unsealed, chain);
    if (!events)
        map_put(&unsealed, chain, events = NEW(struct list));
    list_append(events, &sighting->link);
    if (!text_equal(json_get_string(sighting->content, "event"), "seal"))
        return;
    for (struct sighting *each; (each = LIST_POP(events, struct sighting, link));
         sighting_free(each))
        take_sealed_event(each);
}

void check_reported(struct sighting *sighting, bool is_acknowledged)
{
    if (is_acknowledged && sighting->kind == RECORD_AUDIT) {
        take_audit_record(sighting);
        return;
    }
    if (is_acknowledged && sighting->kind == RECORD_RESULT)
        note_answer(sighting->job);
    if (is_acknowledged && sighting->kind == RECORD_DEAD_LETTER)
        sighting->job->has_dead_letter = true;
    sighting_free(sighting);
}

static void note_poll(const struct process *process, struct job *job)
{
    if (job->polls++ == 0)
        job->first_polled_us = now_us();
    if (job_taker(job, process))
        return;
    struct taker *taker = NEW(struct taker);
    taker->process = process;
    list_append(&job->takers, &taker->link);
    if (!job->parent)
        trace_detail(process->name, "reads %s", job->id);
}

void check_polled(const struct process *process, const struct kafka_record *record)
{
    struct job *job = job_of_record(record);
    if (job->is_tick)
        check_tick_polled(job, record);
    JOB_FOR_EACH_PART(part, job)
    note_poll(process, part);
}

bool job_is_done(const struct job *job)
{
    if (job->kind == JOB_LIST)
        return list_is_done(job);
    if (job->parent && job->parent->is_answered && job->parent->has_dead_letter)
        return true;
    bool needs_dead_letter = job->is_unwelcome || job->kind == JOB_UNDECODABLE;
    return job->was_cut || job->kind == JOB_PASSED_OVER ||
           (job->is_answered && (job->has_dead_letter || !needs_dead_letter));
}

/* A worker cannot know at once that a log was cut, and may commit an offset of the old log. The new
 * records there must still get their results, which the end of the simulation shows. */
void check_commit(const struct process *process, const struct log *log, int64_t offset)
{
    if (offset > log->end && offset > log->reused_end)
        fail("guarantee 1: %s commits %s/%d at %" PRId64 ", past its end", process->name,
             log->topic->name, log->number, offset);
    for (int64_t at = log->committed < 0 ? 0 : log->committed; at < offset && at < log->end; at++) {
        const struct job *job = job_of_record(log->records[at]);
        bool is_in_doubt = job->reuses_offset && offset <= log->reused_end;
        if (!job_is_done(job) && !job_is_put_off(job) && !is_in_doubt)
            fail("guarantee 1: %s commits %s/%d at %" PRId64 ", but %s at %" PRId64
                 " is not finished",
                 process->name, log->topic->name, log->number, offset, job->id, at);
    }
}

void check_trail(void)
{
    DONE(keyring_done) struct keyring keys = { 0 };
    keyring_add(&keys, fleet_key());
    AUTO(verifier_free) struct verifier *verifier = verifier_new(&keys);
    const struct cluster_topic *trail = cluster_topic(AUDIT_TOPIC);
    for (const struct log *log = trail->logs; log < trail->logs + trail->count; log++)
        for (int64_t at = 0; at < log->end; at++)
            verifier_add(verifier, log->records[at]->value, (struct place){ log->number, at });

    AUTO_JSON struct json *verdict = verifier_report(verifier);
    if (!json_is_true(json_get(verdict, "verified")))
        fail("guarantee 2: the audit trail does not verify: %s",
             json_print(json_get(verdict, "findings"), JSON_COMPACT));
}
