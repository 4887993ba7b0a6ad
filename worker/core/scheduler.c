#include "worker/core/scheduler.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/run_id.h"
#include "worker/core/choice.h"
#include "worker/core/gather.h"
#include "worker/core/line.h"
#include "worker/core/run.h"
#include "worker/plan/run_limits.h"

/* Results that Kafka has not taken pile up no further than this: no new run begins. */
#define UNPUBLISHED_RUNS_MAX 4096
#define UNPUBLISHED_BYTES_MAX (32 * MIB)
/* A rejection needs no slot, so slots alone would not limit a turn of the loop. */
#define BEGINNINGS_PER_TURN 128
/* While fewer short runs than this end in a span, slots have time to wait for claims. */
#define SHORT_RUNS_LEAST 4
#define LINE_OF_COPIES "copies of "
#define LINE_FOR_MEMORY "memory for "

/* Places. */

static bool takes_slot(enum place place)
{
    return place == PLACE_PREPARING || place == PLACE_HOLDING;
}

/* A run that needs no memory has that of a kept sandbox already. Those ahead of it may be waiting
 * for that very memory, and only so many of them are passed over. */
static bool goes_first(const struct run *run)
{
    return run == run->engine->scheduler.suspect || run->scheduling.memory.mb == 0;
}

static void move_in_lists(struct run *run, enum place place)
{
    struct scheduler *self = &run->engine->scheduler;
    struct topic_queue *queue = run->scheduling.queue;
    struct link *link = &run->scheduling.link;
    link_remove(link);
    if (place == PLACE_SUSPECT)
        list_append(&self->suspects, link);
    else if (place == PLACE_RESTARTING)
        list_append(&queue->restarting, link);
    else if (place == PLACE_ASKING)
        list_insert_after(&queue->asking, goes_first(run) ? NULL : queue->asking.last, link);

    if (queue->asking.count + queue->restarting.count == 0)
        link_remove(&queue->in_waiting);
    else if (!queue->in_waiting.list)
        list_append(&self->waiting, &queue->in_waiting);
}

static void move_slot(struct run *run, enum place from, enum place to)
{
    struct topic_queues *queues = &run->engine->scheduler.queues;
    if (takes_slot(from) == takes_slot(to))
        return;
    topic_queues_pass_time(queues, engine_now_ms(run->engine));
    (takes_slot(to) ? topic_queue_take_slot : topic_queue_free_slot)(queues, run->scheduling.queue);
}

/* All the scheduler's books change here. */
static void move(struct run *run, enum place to)
{
    struct scheduler *self = &run->engine->scheduler;
    struct scheduling *own = &run->scheduling;
    enum place from = own->place;
    if (from == PLACE_NONE) { /* A reload may have given it another policy. */
        own->queue = map_get(&self->queues.by_topic, slice_of(run->policy->topic));
        own->memory.topic = &own->queue->memory;
    }
    if (from == PLACE_HOLDING)
        resident_release(run);
    own->place = to;
    self->runs[from] -= from != PLACE_NONE;
    self->runs[to] += to != PLACE_NONE;
    move_in_lists(run, to);
    move_slot(run, from, to);
    own->queue->slots_promised += to == PLACE_PREPARING;
    own->queue->slots_granted += to == PLACE_HOLDING && from != PLACE_SHARING;
    if (to == PLACE_PREPARING)
        own->queue->last_was_copy = run->provenance.opened;

    own->queue->early_claims -= own->has_early_claim;
    own->has_early_claim = to == PLACE_CLAIMING || (own->has_early_claim && to == PLACE_ASKING);
    own->queue->early_claims += own->has_early_claim;

    memory_budget_release(&self->memory, &own->memory);
    if (to == PLACE_HOLDING)
        memory_budget_grant(&self->memory, &own->memory);
}

static bool is_in_line(const struct run *run, const char *prefix)
{
    return run->ticket->line && text_after(run->ticket->line->name, prefix);
}

static void wake_at(struct run *run, enum place place)
{
    if (place == PLACE_HOLDING && is_in_line(run, LINE_FOR_MEMORY))
        parking_leave_line(run);
    if (place == PLACE_HOLDING)
        engine_log(run->engine, DEBUG, "run %s of tenant %s gets a slot, and up to %.0f MB",
                   run->id, run->policy->tenant, run->scheduling.limits.amount[LIMIT_MEMORY_MB]);
    move(run, place);
    engine_post(run->engine, &run->task);
}

/* Turns. */

static bool has_free_slot_for(const struct run *run)
{
    return topic_queue_has_free_slot(&run->engine->scheduler.queues, run->scheduling.queue,
                                     run->engine->slots);
}

/* Suspects are few, and go before all shares. */
static void choose_suspect(struct scheduler *self)
{
    struct run *next = LIST_FIRST(&self->suspects, struct run, scheduling.link);
    bool is_idle =
        self->queues.taken_slots + self->runs[PLACE_ASKING] + self->runs[PLACE_CLAIMING] == 0;
    if (!next || self->suspect ||
        (suspect_needs_solitude(next) ? !is_idle : !has_free_slot_for(next)))
        return;
    self->suspect = next;
    wake_at(next, PLACE_PREPARING);
}

static void schedule(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, scheduler.task);
    gather_review(engine);
    choose_suspect(&engine->scheduler);
    for (size_t beginnings = 0; beginnings < BEGINNINGS_PER_TURN;) {
        elements_review(engine);
        struct choice choice = choice_make(engine);
        if (choice.run) {
            bool is_asking = choice.run->scheduling.place == PLACE_ASKING;
            wake_at(choice.run, is_asking ? PLACE_HOLDING : PLACE_PREPARING);
        } else if (choice.account) {
            run_begin(engine, account_take(choice.account));
            beginnings++;
        } else {
            return;
        }
    }
    engine_post_after(engine, task, 0);
}

void scheduler_init(struct scheduler *scheduler)
{
    scheduler->task.run = schedule;
}

void scheduler_follow_policies(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    topic_queues_pass_time(&self->queues, engine_now_ms(engine));
    topic_queues_follow(&self->queues, engine->policies);
    if (!self->has_one_topic)
        topic_queues_reserve(&self->queues, engine->policies, &self->memory);
}

void scheduler_done(struct scheduler *scheduler)
{
    task_cancel(&scheduler->task);
    topic_queues_done(&scheduler->queues);
}

/* `once` prints in order, so its results may be waiting for an element that has yet to begin. */
bool scheduler_is_congested(const struct engine *engine)
{
    if (!engine->window.parks && engine->window.decoded_bytes > 0)
        return false;
    return engine->unpublished_runs >= UNPUBLISHED_RUNS_MAX ||
           engine->unpublished_bytes >= UNPUBLISHED_BYTES_MAX;
}

size_t scheduler_count_free_slots(const struct engine *engine)
{
    size_t taken = engine->scheduler.queues.taken_slots;
    return taken < engine->slots ? engine->slots - taken : 0;
}

/* The way of a run to its slot. */

/* A copy gets its id now, so that a cancellation finds it while it waits; unless reading the copy
 * would hold up the loop, or may be what kills workers. */
void scheduler_add(struct run *run)
{
    struct ticket *ticket = run->ticket;
    if (!run->provenance.opened) {
        move(run, PLACE_PREPARING);
    } else if (run->provenance.policy && !run_is_large(run) && !ticket->past.is_watched) {
        if (!run->id)
            run->id = run_id_of(ticket->record, run->policy->binding != NULL);
        run_note_cancel(run);
    }
}

static bool must_wait_as_suspect(const struct run *run)
{
    return suspect_is(run) && run->engine->scheduler.suspect != run;
}

bool scheduler_ask_to_begin(struct run *run)
{
    if (!scheduler_is_active(run) || must_wait_as_suspect(run)) {
        move(run, must_wait_as_suspect(run) ? PLACE_SUSPECT : PLACE_RESTARTING);
        engine_post(run->engine, &run->engine->scheduler.task);
        return false;
    }
    if (is_in_line(run, LINE_OF_COPIES))
        parking_leave_line(run);
    return true;
}

/* The copies of one topic must not hold back those of the others, so they may be parked. A copy
 * that stands in a line already keeps its place there. */
struct next scheduler_await_turn(struct run *run, run_step *then)
{
    if (!run->provenance.opened || run->ticket->line || suspect_is(run))
        return run_wait(run, WAIT_SLOT, then);
    AUTO_FREE char *name = string_format(LINE_OF_COPIES "%s", run->policy->topic);
    return parking_wait_in_line(run, WAIT_SLOT, name, then);
}

int scheduler_set_limits(struct run *run, struct error *err)
{
    struct scheduling *own = &run->scheduling;
    const struct memory_budget *memory = &run->engine->scheduler.memory;
    own->limits =
        run_limits(&run->admission.request, run->admission.unit, run->policy, memory->total_mb);
    own->memory.mb = (int64_t)own->limits.amount[LIMIT_MEMORY_MB];
    return memory_budget_check(memory, "run", own->memory.mb, err);
}

/* A run keeps its place in any other line. One with a workspace may hold a lease, which the first
 * of the line could be waiting for. */
static bool may_line_up_for_memory(const struct run *run)
{
    return (!run->ticket->line || is_in_line(run, LINE_FOR_MEMORY)) && !suspect_is(run) &&
           !run->admission.request.workspace;
}

struct next scheduler_await_slot_in_order(struct run *run, run_step *then)
{
    const struct memory_claim *claim = &run->scheduling.memory;
    bool fits = memory_budget_fits(&run->engine->scheduler.memory, claim);
    if ((fits && run->engine->window.lines.count == 0) || !may_line_up_for_memory(run))
        return run_await_slot(run, then);

    AUTO_FREE char *name =
        string_format(LINE_FOR_MEMORY "%s %" PRId64, run->policy->topic, claim->mb);
    if (parking_is_behind_others(run, name)) {
        admit_drop_input(run);
        scheduler_remove(run);
        return parking_queue(run, WAIT_MEMORY, name, then);
    }
    if (!fits)
        line_join(run->ticket, name);
    return run_await_slot(run, then);
}

/* A topic that claimed for more runs than its share lets start would only give the claims back. */
static bool has_room_for_early_claim(const struct scheduler *self, const struct topic_queue *queue,
                                     int64_t now_ms)
{
    size_t ends = short_runs_per_span(&self->short_runs, now_ms);
    size_t ahead = self->runs[PLACE_CLAIMING] + self->runs[PLACE_ASKING];
    return ends >= SHORT_RUNS_LEAST && ahead < ends && ahead < EARLY_CLAIMS_MAX &&
           queue->short_runs.last_was_short &&
           (queue->early_claims == 0 ||
            queue->early_claims < short_runs_per_span(&queue->short_runs, now_ms));
}

bool scheduler_has_backlog_behind(const struct run *run)
{
    const struct topic_queue *queue = run->scheduling.queue;
    return run->ticket->partition->account->turns.count > 0 || (queue && queue->restarting.first);
}

/* Without a backlog of its own, a topic would leave its slot to another, whose run may be long. */
bool scheduler_ask_to_claim_early(struct run *run)
{
    struct engine *engine = run->engine;
    if (run->scheduling.place != PLACE_PREPARING || !scheduler_has_backlog_behind(run) ||
        !has_room_for_early_claim(&engine->scheduler, run->scheduling.queue, engine_now_ms(engine)))
        return false;
    move(run, PLACE_CLAIMING);
    engine_post(engine, &engine->scheduler.task);
    return true;
}

/* A run that has a promise need not wait for its turn again. But cancelled records begin without a
 * free slot, so there may be more promises than slots. */
enum wait scheduler_ask_for_slot(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    bool has_promise = run->scheduling.place == PLACE_PREPARING && !must_wait_as_suspect(run);
    move(run, must_wait_as_suspect(run) ? PLACE_SUSPECT : PLACE_ASKING);
    if (has_promise && has_free_slot_for(run) && choice_grants_memory(run->engine, run)) {
        wake_at(run, PLACE_HOLDING);
        return WAIT_NOTHING;
    }
    engine_post(run->engine, &self->task);
    return memory_budget_fits(&self->memory, &run->scheduling.memory) ? WAIT_SLOT : WAIT_MEMORY;
}

void scheduler_stop_waiting(struct run *run)
{
    if (run->scheduling.link.list)
        scheduler_remove(run);
}

void scheduler_add_ahead(struct run *run)
{
    move(run, PLACE_AHEAD);
}

void scheduler_share_slot(struct run *run)
{
    move(run, PLACE_SHARING);
}

void scheduler_pass_slot(struct run *from, struct run *to)
{
    move(from, PLACE_SHARING);
    move(to, PLACE_HOLDING);
}

void scheduler_remove(struct run *run)
{
    key_chain_note_stop(run);
    batch_leave(run);
    scheduler_give_back(run);
}

void scheduler_give_back(struct run *run)
{
    struct scheduler *self = &run->engine->scheduler;
    if (run->scheduling.place == PLACE_NONE)
        return;
    move(run, PLACE_NONE);
    if (self->suspect == run)
        self->suspect = NULL;
    suspect_note_pause(run);
    engine_post(run->engine, &self->task);
}

void scheduler_count_end(struct run *run, int64_t took_ms)
{
    int64_t now_ms = engine_now_ms(run->engine);
    short_runs_note_end(&run->engine->scheduler.short_runs, took_ms, now_ms);
    short_runs_note_end(&run->scheduling.queue->short_runs, took_ms, now_ms);
}

bool scheduler_is_active(const struct run *run)
{
    enum place place = run->scheduling.place;
    return takes_slot(place) || place == PLACE_SHARING || place == PLACE_AHEAD;
}

bool run_has_slot(const struct run *run)
{
    return run->scheduling.place == PLACE_HOLDING || run->scheduling.place == PLACE_SHARING;
}

bool run_claims_early(const struct run *run)
{
    return run->scheduling.place == PLACE_CLAIMING;
}
