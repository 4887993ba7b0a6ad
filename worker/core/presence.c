/* Showing operators the runs that a worker has in hand. */
#include <string.h>

#include "shared/base/clock.h"
#include "shared/record/presence.h"
#include "worker/core/run.h"

#define SHOWINGS_PER_LIFETIME 3
#define MANY_HELD 256

static const char *awaited_by(const struct run *run)
{
    if (run->hold)
        return run->hold->topic ? "operator" : "disk";
    if (run->in_slot_queue.list)
        return "slot";
    switch (run->resume_at) {
    case STAGE_LEASE:
        return "workspace";
    case STAGE_ADMIT:
    case STAGE_ANNOUNCED:
        return "registry";
    case STAGE_PREPARED:
        return "build";
    case STAGE_START:
        return run->has_slot ? "registry" : "redis";
    default:
        return run->reply.answer == ANSWER_BUSY ? "owner" : "redis";
    }
}

static const char *state_of(const struct run *run)
{
    if (run->hold && !run->execution.slot)
        return "waiting";
    if (run->is_concluded)
        return "finishing";
    if (run->execution.slot)
        return "running";
    if (run->retry_at_ms > clock_unix_ms() && !run->cancellation)
        return "retrying";
    return run->is_parked ? "waiting" : "starting";
}

/* No topic has a space in its name. */
static const char *name_of(const struct hold *hold)
{
    return hold->topic ? hold->topic : "the disk";
}

static struct json *describe(const struct run *run)
{
    const char *state = state_of(run);
    bool is_running = run->execution.slot != NULL;
    bool is_retrying = *state == 'r' && !is_running;
    struct json *row = json_new_object();
    json_put_string(row, "run_id", run->id);
    json_put_string(row, "tenant", run->policy->tenant);
    json_put_string(row, "state", state);
    json_put_integer(row, "attempt", is_running ? run->attempt : run->ticket->past.attempts);
    json_put_string(row, "received_at", clock_format(run->received_ms).text);
    if (run->unit)
        json_put_string(row, "unit_id", run->unit->manifest->unit_id);
    if (is_running)
        json_put_string(row, "started_at", clock_format(run->started_ms).text);
    else if (is_retrying)
        json_put_string(row, "retry_at", clock_format(run->retry_at_ms).text);
    else if (run->is_parked || run->hold)
        json_put_string(row, "waits_for", awaited_by(run));
    if (run->hold && !is_running)
        json_put_string(row, "hold", name_of(run->hold));
    return row;
}

static void add_cause(const struct hold *hold, struct json *causes)
{
    if (hold->runs > 0)
        json_put_string(causes, name_of(hold), hold->cause.message);
}

/* A list that is too long leaves out the last of these first. */
enum rank {
    RANK_IN_SLOT,
    RANK_WAITING,
    RANK_HELD,
    RANK_COUNT
};

static enum rank rank_of(const struct run *run)
{
    if (run->has_slot)
        return RANK_IN_SLOT;
    return run->hold ? RANK_HELD : RANK_WAITING;
}

/* A run that is younger than the interval will mostly be over before anybody could look. */
static void add_runs(const struct engine *engine, enum rank rank, struct json *rows, size_t *count)
{
    int64_t newest_ms = clock_unix_ms() - PRESENCE_INTERVAL_MS / 2;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        if (run->is_identified && rank_of(run) == rank && run->received_ms < newest_ms &&
            *count < PRESENCE_RUNS_MAX) {
            json_append(rows, describe(run));
            ++*count;
        }
    }
}

static bool is_stale(const struct engine *engine)
{
    return clock_monotonic_ms() - engine->shown_ms > PRESENCE_LIFETIME_MS / SHOWINGS_PER_LIFETIME;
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

    struct json *causes = json_add(list, "holds", json_new_object());
    add_cause(&engine->disk.hold, causes);
    for (size_t i = 0; i < engine->policies->count; i++)
        add_cause(&engine->topic_holds[i], causes);

    struct digest digest = count > 0 ? digest_of_json(list) : (struct digest){ "" };
    if ((count > 0 && is_stale(engine)) || strcmp(digest.text, engine->shown.text) != 0) {
        journal_show(engine->journal, count > 0 ? list : NULL);
        engine->shown = digest;
        engine->shown_ms = clock_monotonic_ms();
    }
}

static size_t count_held(const struct engine *engine)
{
    size_t count = engine->disk.hold.runs;
    for (size_t i = 0; i < engine->policies->count; i++)
        count += engine->topic_holds[i].runs;
    return count;
}

/* Thousands of runs may be held for hours. While there are no others, the list is only renewed. */
static void show(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, show);
    size_t held = count_held(engine);
    if (held < MANY_HELD || held < engine->runs.count || is_stale(engine))
        write_list(engine);
    if (engine->runs.count > 0)
        loop_post_after(engine->loop, task, PRESENCE_INTERVAL_MS);
}

void engine_show_soon(struct engine *engine)
{
    engine->show.run = show;
    if (engine->journal && !task_is_waiting(&engine->show))
        loop_post_after(engine->loop, &engine->show, PRESENCE_INTERVAL_MS);
}
