#include "worker/core/choice.h"

#include "worker/core/gather.h"
#include "worker/core/run.h"

/* The claim on memory that those behind it must not overtake. */
struct due {
    const struct memory_claim *claim; /* NULL if there is none. */
    const struct topic_queue *queue;  /* NULL for a build. */
};

static bool has_free_slot(const struct engine *engine, const struct topic_queue *queue)
{
    return topic_queue_has_free_slot(&engine->scheduler.queues, queue, engine->slots);
}

static struct run *first_of(const struct list *list)
{
    return LIST_FIRST(list, struct run, scheduling.link);
}

static bool is_solitary(const struct run *suspect)
{
    return suspect && suspect_needs_solitude(suspect);
}

/* Only the first run of each topic can be due, and only if it lacks nothing but memory. */
static struct due find_due(struct engine *engine)
{
    struct scheduler *self = &engine->scheduler;
    struct due due = { .claim = memory_budget_due_build(&self->memory) };
    if (due.claim || is_solitary(self->suspect))
        return due;
    LIST_FOR_EACH(queue, &self->waiting, struct topic_queue, in_waiting) {
        struct run *first = first_of(&queue->asking);
        if (!first || !has_free_slot(engine, queue))
            continue;
        struct memory_claim *claim = &first->scheduling.memory;
        if (!memory_budget_fits(&self->memory, claim))
            memory_budget_note_wait(&self->memory, claim);
        if (topic_queue_goes_before(queue, due.queue) && memory_budget_is_due(&self->memory, claim))
            due = (struct due){ claim, queue };
    }
    return due;
}

/* A topic whose turn comes before that of the due run may still go ahead. It cannot do so for long,
 * as it gains on its share meanwhile. */
static bool may_have_memory(const struct scheduler *self, const struct run *run, struct due due)
{
    const struct memory_claim *claim = &run->scheduling.memory;
    if (claim->mb == 0) /* It runs in a sandbox that has its memory. */
        return true;
    return memory_budget_fits(&self->memory, claim) &&
           (!due.claim || due.claim == claim ||
            (due.queue && topic_queue_goes_before(run->scheduling.queue, due.queue)) ||
            memory_budget_spares(&self->memory, claim, due.claim));
}

bool choice_grants_memory(struct engine *engine, const struct run *run)
{
    return may_have_memory(&engine->scheduler, run, find_due(engine));
}

static struct run *first_that_may_start(const struct scheduler *self,
                                        const struct topic_queue *queue, struct due due)
{
    size_t passed_over = 0;
    LIST_FOR_EACH(run, &queue->asking, struct run, scheduling.link) {
        if (passed_over++ == TOPIC_MEMORY_WAITS_MAX ||
            (is_solitary(self->suspect) && run != self->suspect))
            break;
        if (may_have_memory(self, run, due))
            return run;
        run_note_lack_of_memory(run);
    }
    return NULL;
}

/* Looking past a run that waits is of use only while some memory is free. */
static bool has_room_to_wait(const struct scheduler *self, const struct topic_queue *queue)
{
    return queue->asking.count == 0 || (self->memory.used_mb < self->memory.total_mb &&
                                        queue->asking.count < TOPIC_MEMORY_WAITS_MAX &&
                                        self->runs[PLACE_ASKING] < MEMORY_WAITS_MAX);
}

/* Nothing begins while a suspect has the worker to itself, or waits for that. */
static bool may_begin(const struct scheduler *self)
{
    return !is_solitary(self->suspect ? self->suspect : first_of(&self->suspects));
}

static void consider_runs(struct engine *engine, struct choice *choice)
{
    struct scheduler *self = &engine->scheduler;
    struct due due = find_due(engine);
    LIST_FOR_EACH(queue, &self->waiting, struct topic_queue, in_waiting) {
        topic_queue_note_waiting(&self->queues, queue);
        if (!has_free_slot(engine, queue) || !topic_queue_goes_before(queue, choice->queue))
            continue;
        struct run *run = first_that_may_start(self, queue, due);
        if (!run && may_begin(self) && has_room_to_wait(self, queue))
            run = first_of(&queue->restarting);
        if (run)
            *choice = (struct choice){ queue, .run = run };
    }
}

/* A topic's copies and its new records take turns, so a mass of reruns does not stop the topic. */
static bool record_goes_before(const struct topic_queue *queue, const struct choice *choice)
{
    if (choice->queue != queue)
        return topic_queue_goes_before(queue, choice->queue);
    return queue->last_was_copy && choice->run && choice->run->provenance.opened &&
           choice->run->scheduling.place == PLACE_RESTARTING;
}

/* A copy needs no free slot to leave the window, and goes when nobody can have one. */
static void consider_records(struct engine *engine, struct choice *choice)
{
    struct scheduler *self = &engine->scheduler;
    struct account *copies = NULL;
    if (!may_begin(self) || scheduler_is_congested(engine))
        return;
    LIST_FOR_EACH(account, &engine->window.turns, struct account, in_turn) {
        if (!account->queue)
            account->queue = map_get(&self->queues.by_topic, slice_of(account->topic));
        struct topic_queue *queue = account->queue;
        if (!queue) {
            copies = copies ? copies : account;
            continue;
        }
        topic_queue_note_waiting(&self->queues, queue);
        if (has_free_slot(engine, queue) && record_goes_before(queue, choice) &&
            has_room_to_wait(self, queue) && queue->batched_runs < TOPIC_BATCHED_RUNS_MAX)
            *choice = (struct choice){ queue, .account = account };
    }
    if (!choice->queue)
        choice->account = copies;
}

struct choice choice_make(struct engine *engine)
{
    struct choice choice = { 0 };
    topic_queues_pass_time(&engine->scheduler.queues, engine_now_ms(engine));
    engine->scheduler.queues.round++;
    consider_runs(engine, &choice);
    consider_records(engine, &choice);
    return choice;
}
