#include "worker/core/scheduler.h"

#include "worker/core/run.h"

/* Results that Kafka has not taken pile up no further than this: no new run begins. */
#define UNPUBLISHED_RUNS_MAX 4096
#define UNPUBLISHED_BYTES_MAX (32 * MIB)
/* A rejection needs no slot, so slots alone would not limit a turn of the loop. */
#define BEGINNINGS_PER_TURN 128
/* With fewer ends in a span, there is time enough to claim in the slot. */
#define EARLY_ENDS_LEAST 4

static struct run *first_of(const struct list *list)
{
    return LIST_FIRST(list, struct run, place.link);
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
    if (age > 1 || ends < EARLY_ENDS_LEAST)
        return 0;
    return ends < EARLY_CLAIMS_MAX ? ends : EARLY_CLAIMS_MAX;
}

static void end_early_claim(struct run *run)
{
    run->engine->scheduler.early_claims -= run->place.claims_early;
    run->place.claims_early = false;
}

static void wake_in(struct list *list, struct run *run)
{
    list_append(list, &run->place.link);
    engine_post(run->engine, &run->task);
}

/* Whether a suspect has the worker to itself, or waits for that. */
static bool is_reserved(const struct scheduler *self)
{
    const struct run *suspect = self->suspect ? self->suspect : first_of(&self->suspects);
    return suspect && suspect_needs_solitude(suspect);
}

static void choose_suspect(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    struct run *next = first_of(&self->suspects);
    if (!next || self->suspect || (is_reserved(self) && self->starting.count + self->holding.count))
        return;
    self->suspect = next;
    wake_in(&self->starting, next);
}

static void grant_slots(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    for (struct run *run; self->holding.count < engine->slots && (run = first_of(&self->queue));) {
        if (is_reserved(self) && run != self->suspect)
            return;
        engine_log(engine, DEBUG, "run %s of tenant %s gets a slot, and up to %.0f MB", run->id,
                   run->place.demand.tenant, run->place.demand.limits.amount[LIMIT_MEMORY_MB]);
        end_early_claim(run);
        wake_in(&self->holding, run);
    }
}

/* A run that is begun to claim early may turn out to be unable to, and then waits for a slot with
 * its request decoded. So there are never more of those than slots. */
static bool has_room_to_begin(const struct engine *engine, size_t early_claims_wanted)
{
    const struct scheduler *self = &engine->scheduler;
    size_t without_slot = self->starting.count + self->queue.count;
    if (is_reserved(self))
        return false;
    return without_slot + self->holding.count < engine->slots ||
           (self->early_claims < early_claims_wanted &&
            without_slot - self->early_claims < engine->slots);
}

static bool begin_one(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    if (self->returning.first) {
        wake_in(&self->starting, first_of(&self->returning));
        return true;
    }
    struct ticket *ticket = scheduler_is_congested(engine) ? NULL : window_take(&engine->window);
    if (ticket)
        run_begin(engine, ticket);
    return ticket != NULL;
}

/* Early claims are made in batches, as a batch shares one call to Redis and one seal. */
static void begin_runs(struct engine *engine)
{
    size_t allowed = early_claims_allowed(engine);
    size_t wanted = engine->scheduler.early_claims <= allowed / 2 ? allowed : 0;
    for (size_t count = 1; has_room_to_begin(engine, wanted) && begin_one(engine); count++) {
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
    list_append(&run->engine->scheduler.starting, &run->place.link);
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
    list_append(must_wait_as_suspect(run) ? &self->suspects : &self->returning, &run->place.link);
    engine_post(run->engine, &self->task);
    return false;
}

void scheduler_set_demand(struct run *run, struct slot_demand demand)
{
    run->place.demand = demand;
}

bool scheduler_ask_to_claim_early(struct run *run)
{
    struct engine *engine = run->engine;
    struct scheduler *self = &engine->scheduler;
    bool has_backlog = engine->window.turns.count > 0;
    if (run->place.claims_early || run->place.link.list != &self->starting || !has_backlog ||
        self->early_claims >= early_claims_allowed(engine))
        return false;
    self->early_claims++;
    run->place.claims_early = true;
    engine_post(engine, &self->task);
    return true;
}

void scheduler_ask_for_slot(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (run == self->suspect)
        list_insert_after(&self->queue, NULL, &run->place.link);
    else
        list_append(suspect_is(run) ? &self->suspects : &self->queue, &run->place.link);
    engine_post(run->engine, &self->task);
}

void scheduler_stop_waiting(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (run->place.link.list == &self->queue)
        list_append(&self->starting, &run->place.link);
    else if (!scheduler_is_active(run))
        scheduler_remove(run);
}

void scheduler_remove(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (!run->place.link.list)
        return;
    link_remove(&run->place.link);
    end_early_claim(run);
    if (self->suspect == run)
        self->suspect = NULL;
    suspect_note_pause(run);
    engine_post(run->engine, &self->task);
}

bool scheduler_is_active(const struct run *run)
{
    return run->place.link.list == &run->engine->scheduler.starting || run_has_slot(run);
}

bool run_has_slot(const struct run *run)
{
    return run->place.link.list == &run->engine->scheduler.holding;
}
