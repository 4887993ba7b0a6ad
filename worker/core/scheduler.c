#include "worker/core/scheduler.h"

#include "worker/core/run.h"

/* Results that Kafka has not taken pile up no further than this: no new run begins. */
#define UNPUBLISHED_RUNS_MAX 4096
#define UNPUBLISHED_BYTES_MAX (32 * MIB)
/* A rejection needs no slot, so slots alone would not limit a turn of the loop. */
#define BEGINNINGS_PER_TURN 128
/* While fewer short runs than this end in a span, slots have time to wait for claims. */
#define SHORT_RUNS_LEAST 4

static struct run *first_of(const struct list *list)
{
    return LIST_FIRST(list, struct run, scheduling.link);
}

void scheduler_count_end(struct engine *engine, int64_t took_ms)
{
    if (took_ms >= EARLY_SPAN_MS)
        return;
    struct scheduler *self = &engine->scheduler;
    int64_t span = engine_now_ms(engine) / EARLY_SPAN_MS;
    if (span != self->span) {
        self->previous_ends = span == self->span + 1 ? self->ends : 0;
        self->ends = 0;
        self->span = span;
    }
    self->ends++;
}

/* The present span is not over, so the one before it counts if that had more ends. */
static size_t early_claims_allowed(const struct engine *engine)
{
    const struct scheduler *self = &engine->scheduler;
    int64_t age = engine_now_ms(engine) / EARLY_SPAN_MS - self->span;
    size_t ends = age == 0 && self->previous_ends > self->ends ? self->previous_ends : self->ends;
    if (age > 1 || ends < SHORT_RUNS_LEAST)
        return 0;
    return ends < EARLY_CLAIMS_MAX ? ends : EARLY_CLAIMS_MAX;
}

static void wake_in(struct list *list, struct run *run)
{
    list_append(list, &run->scheduling.link);
    engine_post(run->engine, &run->task);
}

static size_t count_slots_spoken_for(const struct scheduler *self)
{
    return self->preparing.count + self->queue.count + self->holding.count;
}

size_t scheduler_count_free_slots(const struct engine *engine)
{
    size_t taken = count_slots_spoken_for(&engine->scheduler);
    return taken < engine->slots ? engine->slots - taken : 0;
}

static bool is_solitary(const struct run *suspect)
{
    return suspect && suspect_needs_solitude(suspect);
}

static void choose_suspect(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    struct run *next = first_of(&self->suspects);
    bool is_idle = count_slots_spoken_for(self) + self->claiming.count == 0;
    if (!next || self->suspect || scheduler_count_free_slots(engine) == 0 ||
        (is_solitary(next) && !is_idle))
        return;
    self->suspect = next;
    wake_in(&self->preparing, next);
}

static bool may_have_slot(const struct scheduler *self, const struct run *run)
{
    return self->holding.count < run->engine->slots &&
           (run == self->suspect || !is_solitary(self->suspect));
}

static void grant_slots(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    for (struct run *run; (run = first_of(&self->queue)) && may_have_slot(self, run);) {
        const struct slot_demand *demand = &run->scheduling.demand;
        engine_log(engine, DEBUG, "run %s of tenant %s gets a slot, and up to %.0f MB", run->id,
                   demand->tenant, demand->limits.amount[LIMIT_MEMORY_MB]);
        wake_in(&self->holding, run);
    }
}

/* Nothing begins while a suspect has the worker to itself, or waits for that. */
static bool may_begin(const struct engine *engine)
{
    const struct scheduler *self = &engine->scheduler;
    return scheduler_count_free_slots(engine) > 0 &&
           !is_solitary(self->suspect ? self->suspect : first_of(&self->suspects));
}

static bool begin_one(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    if (self->restarting.first) {
        wake_in(&self->preparing, first_of(&self->restarting));
        return true;
    }
    struct ticket *ticket = scheduler_is_congested(engine) ? NULL : window_take(&engine->window);
    if (ticket)
        run_begin(engine, ticket);
    return ticket != NULL;
}

static void begin_runs(struct engine *engine)
{
    for (size_t count = 1; may_begin(engine) && begin_one(engine); count++) {
        if (count == BEGINNINGS_PER_TURN) {
            engine_post_after(engine, &engine->scheduler.task, 0);
            return;
        }
    }
}

static void schedule(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, scheduler.task);
    choose_suspect(engine);
    grant_slots(engine);
    begin_runs(engine);
}

void scheduler_init(struct scheduler *scheduler)
{
    scheduler->task.run = schedule;
}

bool scheduler_is_congested(const struct engine *engine)
{
    return engine->unpublished_runs >= UNPUBLISHED_RUNS_MAX ||
           engine->unpublished_bytes >= UNPUBLISHED_BYTES_MAX;
}

void scheduler_add(struct run *run)
{
    list_append(&run->engine->scheduler.preparing, &run->scheduling.link);
}

static bool must_wait_as_suspect(const struct run *run)
{
    return suspect_is(run) && run->engine->scheduler.suspect != run;
}

bool scheduler_ask_to_begin(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (scheduler_is_active(run) && !must_wait_as_suspect(run))
        return true;
    list_append(must_wait_as_suspect(run) ? &self->suspects : &self->restarting,
                &run->scheduling.link);
    engine_post(run->engine, &self->task);
    return false;
}

void scheduler_set_demand(struct run *run, struct slot_demand demand)
{
    run->scheduling.demand = demand;
}

bool scheduler_ask_to_claim_early(struct run *run)
{
    struct engine *engine = run->engine;
    struct scheduler *self = &engine->scheduler;
    bool has_backlog = engine->window.turns.count > 0;
    if (run->scheduling.link.list != &self->preparing || !has_backlog ||
        self->claiming.count + self->queue.count >= early_claims_allowed(engine))
        return false;
    list_append(&self->claiming, &run->scheduling.link);
    engine_post(engine, &self->task);
    return true;
}

bool scheduler_ask_for_slot(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (run == self->suspect)
        list_insert_after(&self->queue, NULL, &run->scheduling.link);
    else
        list_append(suspect_is(run) ? &self->suspects : &self->queue, &run->scheduling.link);
    engine_post(run->engine, &self->task);
    return self->holding.count + self->queue.count <= run->engine->slots &&
           may_have_slot(self, run);
}

void scheduler_stop_waiting(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (run->scheduling.link.list == &self->queue)
        list_append(&self->preparing, &run->scheduling.link);
    else if (!scheduler_is_active(run) && !run_claims_early(run))
        scheduler_remove(run);
}

void scheduler_remove(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (!run->scheduling.link.list)
        return;
    link_remove(&run->scheduling.link);
    if (self->suspect == run)
        self->suspect = NULL;
    suspect_note_pause(run);
    engine_post(run->engine, &self->task);
}

bool scheduler_is_active(const struct run *run)
{
    return run->scheduling.link.list == &run->engine->scheduler.preparing || run_has_slot(run);
}

bool run_has_slot(const struct run *run)
{
    return run->scheduling.link.list == &run->engine->scheduler.holding;
}

bool run_claims_early(const struct run *run)
{
    return run->scheduling.link.list == &run->engine->scheduler.claiming;
}
