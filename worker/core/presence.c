#include "worker/core/presence.h"

#include <string.h>

#include "shared/base/clock.h"
#include "shared/record/presence.h"
#include "worker/core/census.h"
#include "worker/core/run.h"

#define SHOWINGS_PER_LIFETIME 3
/* Runs that wait without a slot may do so for hours, and in thousands. survey.h tells of the rest.
 */
#define SET_ASIDE_LISTED 256

/* The value of `waits_for`. A run that waits for its retry has a state of its own. */
static const char *awaited_by(const struct run *run)
{
    enum wait wait = census_wait_of(run);
    return wait == WAIT_RETRY ? NULL : wait_names[wait];
}

static bool is_retrying(const struct run *run)
{
    return !run->cancellation &&
           (run->wait == WAIT_RETRY || run->retry_at_ms > engine_unix_ms(run->engine));
}

static const char *state_of(const struct run *run)
{
    if (run->wait == WAIT_SANDBOX)
        return "running";
    if (awaited_by(run))
        return "waiting";
    if (run->conclusion.has_begun)
        return "finishing";
    return is_retrying(run) ? "retrying" : "starting";
}

static const char *name_of(const struct hold *hold)
{
    return hold->topic ? hold->topic : PRESENCE_DISK_HOLD;
}

static struct json *describe(const struct run *run)
{
    bool is_running = run->wait == WAIT_SANDBOX;
    struct json *row = json_new_object();
    json_put_string(row, "run_id", run->id);
    json_put_string(row, "tenant", run->policy->tenant);
    json_put_string(row, "state", state_of(run));
    json_put_integer(row, "attempt", is_running ? run->guard.attempt : run->ticket->past.attempts);
    json_put_string(row, "received_at", clock_format(run->received_ms).text);
    if (run->admission.unit)
        json_put_string(row, "unit_id", run->admission.unit->manifest->unit_id);
    if (is_running)
        json_put_string(row, "started_at", clock_format(run->attempt.started_ms).text);
    else if (awaited_by(run))
        json_put_string(row, "waits_for", awaited_by(run));
    else if (is_retrying(run))
        json_put_string(row, "retry_at", clock_format(run->retry_at_ms).text);
    if (run->held.hold && !is_running)
        json_put_string(row, "hold", name_of(run->held.hold));
    return row;
}

static void add_cause(const struct hold *hold, struct json *causes)
{
    if (hold->runs > 0)
        json_put_string(causes, name_of(hold), hold->cause.message);
}

struct json *presence_describe_holds(const struct engine *engine)
{
    struct json *causes = json_new_object();
    add_cause(&engine->disk.hold, causes);
    MAP_FOR_EACH(hold, &engine->topic_holds, const struct hold)
        add_cause(hold, causes);
    return causes;
}

/* A list that is too long leaves out the last of these first. */
enum rank {
    RANK_IN_SLOT,
    RANK_WAITING,
    RANK_SET_ASIDE,
    RANK_COUNT
};

static enum rank rank_of(const struct run *run)
{
    if (run_has_slot(run))
        return RANK_IN_SLOT;
    return run->ticket->waiter ? RANK_SET_ASIDE : RANK_WAITING;
}

/* A run that is younger than the interval will mostly be over before anybody could look. */
static void add_runs(const struct engine *engine, enum rank rank, struct json *rows, size_t *count)
{
    int64_t newest_ms = engine_unix_ms(engine) - PRESENCE_INTERVAL_MS / 2;
    size_t end = rank == RANK_SET_ASIDE ? *count + SET_ASIDE_LISTED : PRESENCE_RUNS_MAX;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        if (*count == end || *count == PRESENCE_RUNS_MAX)
            return;
        if (run->id && rank_of(run) == rank && run->received_ms < newest_ms) {
            json_append(rows, describe(run));
            ++*count;
        }
    }
}

static bool is_stale(const struct engine *engine)
{
    return engine_now_ms(engine) - engine->presence.shown_ms >
           PRESENCE_LIFETIME_MS / SHOWINGS_PER_LIFETIME;
}

static void write_list(struct engine *engine)
{
    AUTO_JSON struct json *list = json_new_object();
    json_put_string(list, "schema", PRESENCE_SCHEMA);
    json_put_string(list, "worker", engine->worker_name);
    struct json *rows = json_add(list, "runs", json_new_array());
    size_t count = 0;
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        add_runs(engine, rank, rows, &count);
    json_add(list, "holds", presence_describe_holds(engine));

    struct digest digest = count > 0 ? digest_of_json(list) : (struct digest){ "" };
    if ((count > 0 && is_stale(engine)) || strcmp(digest.text, engine->presence.shown.text) != 0) {
        engine->ports->journal.show_runs(engine->journal, count > 0 ? list : NULL);
        engine->presence.shown = digest;
        engine->presence.shown_ms = engine_now_ms(engine);
    }
}

static void show(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, presence.task);
    write_list(engine);
    if (engine->runs.count > 0)
        engine_post_after(engine, task, PRESENCE_INTERVAL_MS);
}

void presence_update_soon(struct engine *engine)
{
    survey_soon(engine);
    engine->presence.task.run = show;
    if (engine->journal && !task_is_waiting(&engine->presence.task))
        engine_post_after(engine, &engine->presence.task, PRESENCE_INTERVAL_MS);
}
