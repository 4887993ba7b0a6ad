#include "worker/core/gather.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/tick.h"
#include "worker/core/budget.h"
#include "worker/core/fanout.h"
#include "worker/core/run.h"
#include "worker/plan/batch.h"

/* While runs join in closer succession than this, more are likely to be on their way. */
#define QUIET_MS 5
/* How long a batch waits for the next records of its keys to be admitted, or fetched again. */
#define FOLLOWERS_PATIENCE_MS 1000
#define FOLLOWERS_PER_TURN 128
/* A request with less time than this left after its batch's wait does not wait at all. */
#define DEADLINE_MARGIN_MS 1000
/* An overdue batch fills up from its topic's backlog, until the topic has been given so many slots
 * for other work, or has begun so many records for each place in the batch. */
#define OVERDUE_SLOTS 2
#define OVERDUE_RECORDS_PER_PLACE 16

/* Of a batch that is open. */
struct gathering {
    struct batch *batch;
    struct link in_open;
    struct buffer terms;
    size_t room; /* For members. */
    size_t bytes;
    struct map operations; /* The keys of its guarded members, as a set. */
    struct list tails;     /* Members after which the next record of their key might follow. */
    bool awaits_follower;

    int64_t wait_ms, opened_ms, joined_ms, due_ms;
    bool is_overdue;
    uint64_t slots_granted, slots_promised; /* To its topic, when it became overdue. */
};

/* Joining. */

bool gather_suits(const struct run *run)
{
    const struct request *request = &run->admission.request;
    const struct unit *unit = run->admission.unit;
    return unit && unit->batching.max > 0 && !request->moves_files && !request->live.is_wanted &&
           !request->is_dry && !run->ticket->goes_alone && run->ticket->past.deaths == 0 &&
           !run->held.hold;
}

/* A member that is not named here sets requests apart, whatever it may mean. */
static bool is_only_of_request(const char *key)
{
    static const char *const keys[] = { "schema",   "unit",       "input",  "run_id",
                                        "deadline", "not_before", "labels", "idempotency_key" };
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (text_equal(key, keys[i]))
            return true;
    return false;
}

/* The policy and the unit go by their addresses, as each member holds its generation. */
static void write_terms(const struct run *run, struct buffer *terms)
{
    const uintptr_t facts[] = { (uintptr_t)run->policy, (uintptr_t)run->admission.unit,
                                run->admission.is_guarded, run->admission.is_idempotent };
    buffer_truncate(terms, 0);
    buffer_add(terms, facts, sizeof facts);
    JSON_FOR_EACH(member, run->admission.request.document) {
        if (is_only_of_request(json_key(member)))
            continue;
        buffer_add_text(terms, json_key(member));
        json_write(terms, member, JSON_CANONICAL);
    }
}

static void write_entry(struct run *run)
{
    const struct kafka_record *record = run->provenance.record;
    const struct plan_spec spec = {
        .request = &run->admission.request,
        .run_id = run->id,
        .operation_key = run->admission.operation_key.text,
        .tick = record_is_tick(record) ? record->offset : 0,
    };
    struct error err;
    if (admit_restore_input(run, &err) < 0 ||
        batch_entry_write(&spec, &run->member.entry, &err) < 0)
        run->refusal = err;
    else
        write_terms(run, &run->member.terms);
    admit_drop_input(run);
}

static struct gathering *open_batch(const struct run *run)
{
    struct engine *engine = run->engine;
    const struct batching *batching = &run->admission.unit->batching;
    struct gathering *self = NEW(struct gathering);
    *self = (struct gathering){
        .batch = batch_new(engine),
        .room = throttling_limit_batch(run, batching->max),
        .wait_ms = batching->wait_ms,
        .opened_ms = engine_now_ms(engine),
        .due_ms = INT64_MAX,
    };
    self->batch->gathering = self;
    buffer_add_slice(&self->terms, buffer_slice(&run->member.terms));
    map_put(&engine->batches.gathering, buffer_slice(&self->terms), self);
    list_append(&engine->batches.open, &self->in_open);
    return self;
}

void gather_close(struct batch *batch)
{
    AUTO_FREE struct gathering *self = TAKE(batch->gathering);
    if (!self)
        return;
    map_remove(&batch->engine->batches.gathering, buffer_slice(&self->terms));
    link_remove(&self->in_open);
    while (self->tails.first)
        list_pop(&self->tails);
    map_done(&self->operations);
    buffer_done(&self->terms);
    engine_post(batch->engine, &batch->task);
}

static struct slice operation_of(const struct run *run)
{
    return slice_of(run->admission.operation_key.text);
}

/* Of two requests for one operation the second would drop out, and take its chain along. */
static bool may_follow(const struct run *run, const struct gathering *self)
{
    const struct run *before = run->chain.before;
    return self && before && before->member.batch == self->batch &&
           !map_get(&self->operations, operation_of(run));
}

static void bring_forward(struct gathering *self, int64_t due_ms)
{
    self->due_ms = due_ms < self->due_ms ? due_ms : self->due_ms;
}

/* The elements of a list have no key, but their record may have one. */
static bool holds_up_list_key(const struct ticket *ticket)
{
    const struct ledger *ledger = &ticket->partition->ledger;
    return ticket->fanout && ledger_follower(ledger, ledger_find(ledger, ticket->fanout->offset));
}

/* The last records of a window have waited long, but Kafka has more for their batch. Under a quota
 * those may be unable to join. */
static int64_t waits_since_ms(const struct run *run)
{
    bool has_unread =
        run->engine->window.parks && !run->ticket->partition->is_at_end && !run->throttling;
    return has_unread ? engine_now_ms(run->engine) : run->ticket->arrived_us / 1000;
}

static void add(struct gathering *self, struct run *run)
{
    struct engine *engine = run->engine;
    struct batch_member *member = &run->member;
    batch_add_member(self->batch, run);
    self->bytes += batch_entry_bytes(&member->entry);
    self->joined_ms = engine_now_ms(engine);
    if (run->admission.is_guarded)
        map_put(&self->operations, operation_of(run), self);
    if (run->chain.before)
        link_remove(&run->chain.before->member.in_tails);
    if (ticket_entry(run->ticket)->holds_key)
        list_append(&self->tails, &member->in_tails);

    bring_forward(self, waits_since_ms(run) + self->wait_ms);
    int64_t left_ms = run->admission.request.deadline_ms - engine_unix_ms(engine);
    if (left_ms < self->wait_ms + DEADLINE_MARGIN_MS || holds_up_list_key(run->ticket))
        bring_forward(self, self->joined_ms);

    member->is_counted = true;
    run->scheduling.queue->batched_runs++;
    ticket_note_batched(run->ticket, true);
}

/* Only its claim will show whether a run's wait for its receipt is over. If it left that line now,
 * all behind it would try too, again and again. They cannot come, so its batch does not wait. */
static void leave_line(struct gathering *self, struct run *run)
{
    if (parking_is_in_line_for(run, WAIT_REDIS) || parking_is_in_line_for(run, WAIT_OWNER))
        bring_forward(self, self->joined_ms);
    else
        parking_leave_line(run);
}

static struct next on_entry(struct run *run)
{
    struct batches *batches = &run->engine->batches;
    struct batch_member *member = &run->member;
    if (run_is_unwanted(run) || run_is_refused(run) || admit_is_outdated(run))
        return go_to(prepare_next);
    struct gathering *self = map_get(&batches->gathering, buffer_slice(&member->terms));
    if (self && self->bytes + batch_entry_bytes(&member->entry) > BATCH_INPUT_BYTES_MAX) {
        gather_close(self->batch);
        self = NULL;
    }
    if (key_chain_is_ahead(run) && !may_follow(run, self))
        return go_to(key_chain_put_back);

    self = self ? self : open_batch(run);
    struct batch *batch = self->batch;
    run->chain.is_cut_off = run->chain.is_closed = false;
    add(self, run);
    leave_line(self, run);
    buffer_done(&member->terms);
    if (batch->members.count >= self->room || batches->open.count > OPEN_BATCHES_MAX)
        gather_close(batch);
    scheduler_give_back(run);
    engine_post(run->engine, &batch->task);
    return go_to(batch_wait);
}

struct next gather_join(struct run *run)
{
    if (run->member.has_joined)
        return go_to(batch_begin_again);
    return run_compute(run, write_entry, run_is_large(run), on_entry);
}

static void stop_counting(struct run *run)
{
    if (!run->member.is_counted)
        return;
    run->member.is_counted = false;
    run->scheduling.queue->batched_runs--;
    if (run->ticket)
        ticket_note_batched(run->ticket, false);
}

void gather_note_leaving(struct run *run)
{
    struct gathering *self = run->member.batch->gathering;
    link_remove(&run->member.in_tails);
    if (self)
        self->bytes -= batch_entry_bytes(&run->member.entry);
    batch_entry_done(&run->member.entry);
    if (run->conclusion.sequel != SEQUEL_PUBLISH)
        stop_counting(run);
}

void gather_done(struct run *run)
{
    stop_counting(run);
    batch_entry_done(&run->member.entry);
    buffer_done(&run->member.terms);
}

/* The next records of the members' keys. */

enum follower {
    FOLLOWER_NONE,    /* The key has no later record yet. */
    FOLLOWER_COMING,  /* It is being admitted, or fetched again. */
    FOLLOWER_AT_HAND, /* It may be taken ahead of its turn. */
    FOLLOWER_BARRED,  /* It has to wait until this batch is over. */
};

/* The unit may fail one input and go on with the next. With `retry`, the first would then have its
 * effect after the second. */
static bool may_have_follower(const struct run *run)
{
    return !run->chain.is_closed && !json_get(run->admission.unit->extras, "retry") &&
           !run->provenance.opened && !ticket_is_copy(run->ticket) && !run_is_unwanted(run);
}

static enum follower find_follower(const struct run *tail, struct ticket **ret_ticket)
{
    struct partition *partition = tail->ticket->partition;
    if (tail->chain.after)
        return tail->chain.after->conclusion.has_begun ? FOLLOWER_BARRED : FOLLOWER_COMING;
    struct ledger_entry *entry = ledger_follower(&partition->ledger, ticket_entry(tail->ticket));
    if (!entry)
        return FOLLOWER_NONE;
    if (!may_have_follower(tail) || entry->wait != WAIT_KEY || entry->offset >= COPY_PLACES ||
        (!entry->has_ticket && budget_count_look_ahead(partition) == 0))
        return FOLLOWER_BARRED;

    if (!entry->has_ticket) /* The source fetches it again. */
        engine_post(tail->engine, tail->engine->on_progress);
    struct ticket *ticket = partition_want(partition, entry);
    if (ticket->past.is_kept || ticket->past.deaths > 0 || ticket->goes_alone)
        return FOLLOWER_BARRED;
    if (!ticket->record)
        return FOLLOWER_COMING;
    *ret_ticket = ticket;
    return FOLLOWER_AT_HAND;
}

/* The keys take turns, as a tail that gets a follower is replaced at the end of the list. */
void gather_followers(struct batch *batch)
{
    size_t taken = 0, passed = 0;
    if (batch->gathering)
        batch->gathering->awaits_follower = false;
    for (struct gathering *self; (self = batch->gathering) && passed < self->tails.count;) {
        struct run *tail = LIST_FIRST(&self->tails, struct run, member.in_tails);
        struct ticket *ticket = NULL;
        enum follower follower = find_follower(tail, &ticket);
        if (follower == FOLLOWER_BARRED) {
            link_remove(&tail->member.in_tails);
            bring_forward(self, engine_now_ms(batch->engine));
            continue;
        }
        list_append(&self->tails, &tail->member.in_tails);
        if (follower != FOLLOWER_AT_HAND) {
            self->awaits_follower |= follower == FOLLOWER_COMING;
            passed++;
        } else if (taken++ == FOLLOWERS_PER_TURN) {
            self->awaits_follower = true;
            engine_post_after(batch->engine, &batch->task, 0);
            return;
        } else {
            passed = 0;
            ticket_take_now(ticket);
            run_begin_behind(tail, ticket);
        }
    }
}

/* The end of the wait. */

/* `once` prints in order, so its results may be piling up behind this very batch. */
static bool is_topic_stalled(const struct run *first)
{
    return first->scheduling.queue->batched_runs >= TOPIC_BATCHED_RUNS_MAX ||
           (!first->engine->window.parks && scheduler_is_congested(first->engine));
}

static bool can_more_come(const struct run *first)
{
    const struct partition *partition = first->ticket->partition;
    return !is_topic_stalled(first) && !first->engine->window.has_ended &&
           !(partition->is_full && partition->account->partitions == 1);
}

static bool fills_from_backlog(struct gathering *self, const struct run *first, int64_t now_ms)
{
    const struct topic_queue *queue = first->scheduling.queue;
    if (now_ms >= self->due_ms && !self->is_overdue) {
        self->is_overdue = true;
        self->slots_granted = queue->slots_granted;
        self->slots_promised = queue->slots_promised;
    }
    if (!scheduler_has_backlog_behind(first) || is_topic_stalled(first))
        return false;
    return !self->is_overdue ||
           (queue->slots_granted - self->slots_granted < OVERDUE_SLOTS &&
            queue->slots_promised - self->slots_promised < OVERDUE_RECORDS_PER_PLACE * self->room);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

bool gather_is_due(struct batch *batch)
{
    struct gathering *self = batch->gathering;
    if (!self)
        return true;
    const struct run *first = batch_first(batch);
    int64_t now_ms = engine_now_ms(batch->engine);
    if (fills_from_backlog(self, first, now_ms))
        return false; /* gather_review() follows each record that begins. */

    int64_t due_ms = can_more_come(first) ? self->due_ms : now_ms;
    due_ms = later(due_ms, earlier(self->joined_ms + QUIET_MS, self->opened_ms + self->wait_ms));
    if (self->awaits_follower)
        due_ms = later(due_ms, self->opened_ms + FOLLOWERS_PATIENCE_MS);
    if (due_ms > now_ms && !task_is_waiting(&batch->task))
        engine_post_after(batch->engine, &batch->task, due_ms - now_ms);
    return due_ms <= now_ms;
}

void gather_review(struct engine *engine)
{
    LIST_FOR_EACH(self, &engine->batches.open, struct gathering, in_open)
        engine_post(engine, &self->batch->task);
}
