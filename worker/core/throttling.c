#include "worker/core/throttling.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "worker/core/budget.h"
#include "worker/core/limiter.h"
#include "worker/core/line.h"
#include "worker/core/run.h"

#define LINE_PREFIX "quota "
/* Renewals are frequent, as they also tell a Redis that has lost the places who holds them. */
#define RENEWAL_LONGEST_MS 1000
#define RENEWALS_PER_LEASE 3
/* After such a loss, running runs need this long to find the new Redis and renew their places. */
#define RECOVERY_LEAST_MS 3000
#define RECOVERY_LONGEST_MS 15000
/* Another worker may free a place at any time, so a run asks again after a tenth of its wait. */
#define POLLS_PER_WAIT 10
#define POLL_LEAST_MS 10
#define CONCURRENCY_POLL_LONGEST_MS 200
#define THROTTLE_POLL_LONGEST_MS 5000

struct counter {
    struct quota quota;
    bool is_of_unit;      /* Otherwise the quota is the topic's. */
    const char *key_from; /* NULL if all runs share one counter. */
    struct token scope;
    struct token key; /* "" without `key_from`, and until a blob with the input is loaded. */
    char *line;       /* Where runs wait for this counter; NULL until the key is known. */
};

enum phase {
    PHASE_WITHOUT_PLACES,
    PHASE_BEFORE_START, /* The run has its places, or may have them as a reply was lost. */
    PHASE_RUNNING,
    PHASE_BETWEEN_STARTS, /* Its batch has failed, and it will start again in a half. */
};

struct throttling {
    struct run *run;
    struct counter counters[COUNTERS_PER_RUN];
    size_t count;
    char *common_line; /* For the counters without keys, and for a limiter that is away. */
    bool lacks_keys;
    bool has_had_turn;

    enum phase phase;
    struct token holder;
    int64_t asking_since_ms;
    int64_t sure_until_ms; /* Until then the run may start without asking again. */
    int64_t started_ms, ended_ms;

    int64_t asked_ms;
    struct limiter_reply reply;
    bool is_reply_outdated; /* This worker has freed a place since the run asked. */
    run_step *with_places;

    struct task renewal, renewed;
    int64_t renewal_asked_ms; /* 0 unless a renewal awaits its reply. */
    struct limiter_reply renewal_reply;
};

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* Which counters a run has. */

static struct token shorten(struct digest digest)
{
    struct token token = { "" };
    memcpy(token.text, digest.text, sizeof token.text - 1);
    return token;
}

/* The name leaves out the unit's version and the quota's figures, so a count outlasts a change of
 * either. It is part of Redis keys, and must be the same on workers of different releases. All
 * tenants share a unit's quota without keys, which gets the empty name that no tenant can have. */
static struct token name_scope(const struct run *run, const struct counter *counter)
{
    const char *tenant = counter->is_of_unit && !counter->key_from ? "" : run->policy->tenant;
    AUTO_FREE char *name = string_format(
        "%zu %s %s %s %s", strlen(tenant), tenant, quota_kind_names[counter->quota.kind],
        counter->is_of_unit ? "unit" : "topic",
        counter->is_of_unit ? run->admission.unit->manifest->unit_id : run->policy->topic);
    return shorten(digest_of(slice_of(name)));
}

static void add_counters(struct run *run, const struct json *owner, bool is_of_unit)
{
    for (enum quota_kind kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        struct quota quota;
        if (!quota_read(owner, kind, &quota))
            continue;
        if (!run->throttling)
            run->throttling = NEW(struct throttling);
        struct counter *counter = &run->throttling->counters[run->throttling->count++];
        *counter = (struct counter){ quota, is_of_unit, .key_from = quota_key_from(owner, kind) };
        counter->scope = name_scope(run, counter);
    }
}

static void renew(struct task *task);
static void on_renewed(struct task *task);

void throttling_admit(struct run *run)
{
    const struct unit *unit = run->admission.unit;
    throttling_done(run);
    if (run->admission.request.is_dry)
        return;
    if (run->admission.request.kind == KIND_UNIT) /* No request may bring a quota of its own. */
        add_counters(run, unit->extras, true);
    add_counters(run, run->policy->document, false);
    struct throttling *self = run->throttling;
    if (!self)
        return;

    self->run = run;
    self->renewal.run = renew;
    self->renewed.run = on_renewed;
    self->common_line =
        string_format(LINE_PREFIX "%s %s@%" PRId64, run->policy->topic,
                      unit ? unit->manifest->unit_id : "", unit ? unit->manifest->version : 0);
    for (struct counter *each = self->counters; each < self->counters + self->count; each++) {
        self->lacks_keys |= each->key_from != NULL;
        each->line = each->key_from ? NULL : string_copy(self->common_line);
    }
    if (!*run->admission.request.input_blob.text)
        throttling_read_keys(run);
}

void throttling_read_keys(struct run *run)
{
    struct throttling *self = run->throttling;
    if (!self || !self->lacks_keys)
        return;
    for (struct counter *each = self->counters; each < self->counters + self->count; each++) {
        if (!each->key_from)
            continue;
        each->key = shorten(quota_key(run->admission.request.input, each->key_from));
        each->line = string_format("%s %s %s", self->common_line, each->key_from, each->key.text);
    }
    self->lacks_keys = false;
}

/* Calls to the limiter. */

static int64_t lease_ms(const struct throttling *self)
{
    return self->run->engine->receipts->lease_ms;
}

static int64_t hold_ms(const struct throttling *self, const struct quota *quota,
                       enum limiter_action action)
{
    int64_t full_ms = quota->startup_ms + quota->window_ms;
    if (self->phase == PHASE_BETWEEN_STARTS && action == LIMITER_RELEASE)
        return quota->window_ms;
    if (self->phase != PHASE_RUNNING)
        return action == LIMITER_RELEASE ? 0 : lease_ms(self) + full_ms;
    if (quota->kind == QUOTA_CONCURRENCY)
        return action == LIMITER_RELEASE ? 0 : lease_ms(self);
    int64_t left_ms = self->started_ms + full_ms - engine_now_ms(self->run->engine);
    if (left_ms == 0) /* 0 would erase the start, which a longer window still counts. */
        return 1;
    return clamp(left_ms, INT64_MIN, action == LIMITER_RELEASE ? quota->window_ms : full_ms);
}

/* A throttle's place is never shortened to less than a window, unless its run does not start. */
static int64_t poll_ms(const struct quota *quota, int64_t waited_ms)
{
    return quota->kind == QUOTA_THROTTLE
               ? clamp(quota->window_ms, POLL_LEAST_MS, THROTTLE_POLL_LONGEST_MS)
               : clamp(waited_ms / POLLS_PER_WAIT, POLL_LEAST_MS, CONCURRENCY_POLL_LONGEST_MS);
}

static void call(struct throttling *self, enum limiter_action action, struct limiter_reply *reply,
                 struct task *done)
{
    const struct engine *engine = self->run->engine;
    struct limiter_request request = {
        .action = action,
        .holder = self->holder.text,
        .waited_ms = engine_now_ms(engine) - self->asking_since_ms,
        .count = self->count,
    };
    for (size_t i = 0; i < self->count; i++) {
        const struct quota *quota = &self->counters[i].quota;
        request.counters[i] = (struct counter_call){
            .scope = self->counters[i].scope.text,
            .key = self->counters[i].key.text,
            .limit = quota->limit,
            .window_ms = quota->window_ms,
            .hold_ms = hold_ms(self, quota, action),
            .poll_ms = poll_ms(quota, request.waited_ms),
            .recovery_ms =
                clamp(quota->startup_ms + quota->window_ms, RECOVERY_LEAST_MS, RECOVERY_LONGEST_MS),
        };
    }
    engine->limiter->call(engine->limiter, &request, reply, done);
}

static struct next ask(struct run *run, enum limiter_action action, run_step *then)
{
    struct throttling *self = run->throttling;
    self->asked_ms = engine_now_ms(run->engine);
    self->is_reply_outdated = false;
    if (!*self->holder.text) {
        self->holder = run->engine->ports->random_token();
        self->asking_since_ms = self->asked_ms;
    }
    call(self, action, &self->reply, &run->task);
    return run_wait(run, WAIT_REPLY, then);
}

/* Holding the places. */

/* All runs renew at the same moments, so that their calls share one write to Redis. */
static void renew_later(struct throttling *self)
{
    const struct engine *engine = self->run->engine;
    int64_t interval_ms = clamp(lease_ms(self) / RENEWALS_PER_LEASE, 1, RENEWAL_LONGEST_MS);
    engine_post_after(engine, &self->renewal, interval_ms - engine_now_ms(engine) % interval_ms);
}

/* The rest of the lease is for the call that tells the limiter of the start. */
static void note_grant(struct throttling *self, int64_t asked_ms)
{
    self->sure_until_ms = asked_ms + lease_ms(self) - lease_ms(self) / RENEWALS_PER_LEASE;
}

/* A running run counts whether or not there is room. Any other has to be granted its places again,
 * as they may have run out and gone to others. */
static void renew(struct task *task)
{
    struct throttling *self = CONTAINER_OF(task, struct throttling, renewal);
    if (self->phase == PHASE_RUNNING) {
        call(self, LIMITER_HOLD, NULL, NULL);
    } else if (!self->renewal_asked_ms) {
        self->renewal_asked_ms = engine_now_ms(self->run->engine);
        call(self, LIMITER_TAKE, &self->renewal_reply, &self->renewed);
    }
    renew_later(self);
}

static void on_renewed(struct task *task)
{
    struct throttling *self = CONTAINER_OF(task, struct throttling, renewed);
    if (self->renewal_reply.answer == LIMITER_GRANTED)
        note_grant(self, self->renewal_asked_ms);
    else
        self->sure_until_ms = 0;
    self->renewal_asked_ms = 0;
}

bool throttling_lacks_places(const struct run *run)
{
    const struct throttling *self = run->throttling;
    return self && !self->lacks_keys && engine_now_ms(run->engine) >= self->sure_until_ms;
}

void throttling_note_start(struct run *run)
{
    struct throttling *self = run->throttling;
    if (!self)
        return;
    self->phase = PHASE_RUNNING;
    self->started_ms = engine_now_ms(run->engine);
    call(self, LIMITER_HOLD, NULL, NULL);
}

void throttling_await_repeat(struct run *run)
{
    struct throttling *self = run->throttling;
    if (!self)
        return;
    self->phase = PHASE_BETWEEN_STARTS;
    self->ended_ms = engine_now_ms(run->engine) + 1; /* The clock rounds down. */
    self->sure_until_ms = 0; /* A long run outlasts its place in a throttle. */
    renew(&self->renewal);
}

int64_t throttling_rest_ms(const struct run *run)
{
    const struct throttling *self = run->throttling;
    if (!self || self->phase != PHASE_BETWEEN_STARTS)
        return 0;
    if (self->renewal_asked_ms && self->sure_until_ms == 0)
        return POLL_LEAST_MS;
    int64_t window_ms = 0;
    for (size_t i = 0; i < self->count; i++)
        window_ms = clamp(self->counters[i].quota.window_ms, window_ms, INT64_MAX);
    return self->ended_ms + window_ms - engine_now_ms(run->engine);
}

size_t throttling_limit_batch(const struct run *run, size_t size)
{
    const struct throttling *self = run->throttling;
    for (size_t i = 0; self && i < self->count; i++)
        if (!self->counters[i].key_from && (size_t)self->counters[i].quota.limit < size)
            size = (size_t)self->counters[i].quota.limit;
    return size;
}

/* The first of the line may have asked just before a place was freed. */
static void wake_first(struct engine *engine, const char *name)
{
    const struct line *line = line_find(&engine->window, name);
    const struct ticket *first = line ? line_first(line) : NULL;
    parking_wake_first(engine, name);
    if (!first || first->waiter)
        return;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->ticket == first && run->throttling)
            run->throttling->is_reply_outdated = true;
}

void throttling_release(struct run *run)
{
    struct throttling *self = run->throttling;
    if (!self || self->phase == PHASE_WITHOUT_PLACES)
        return;
    if (execute_progress(run) == PROGRESS_NEVER_STARTED)
        self->phase = PHASE_BEFORE_START;
    if (self->renewal_asked_ms)
        run->engine->limiter->forget(run->engine->limiter, &self->renewed);
    task_cancel(&self->renewal);
    task_cancel(&self->renewed);
    call(self, LIMITER_RELEASE, NULL, NULL);

    /* The release may reach the limiter late, so a later take needs another name. */
    self->holder = (struct token){ "" };
    self->sure_until_ms = self->renewal_asked_ms = 0;
    for (size_t i = 0; i < self->count; i++)
        if (hold_ms(self, &self->counters[i].quota, LIMITER_RELEASE) <= 0)
            wake_first(run->engine, self->counters[i].line);
    self->phase = PHASE_WITHOUT_PLACES;
}

void throttling_done(struct run *run)
{
    throttling_release(run);
    AUTO_FREE struct throttling *self = TAKE(run->throttling);
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        free(self->counters[i].line);
    free(self->common_line);
}

/* Waiting in a line. */

static enum wait wait_of(const struct counter *counter)
{
    return counter->quota.kind == QUOTA_THROTTLE ? WAIT_THROTTLE : WAIT_CONCURRENCY;
}

/* NULL unless the run stands in a line of this file. */
static const char *present_line(const struct run *run)
{
    const struct line *line = run->ticket->line;
    return line && text_after(line->name, LINE_PREFIX) ? line->name : NULL;
}

const char *throttling_line_to_keep(const struct run *run)
{
    const char *present = present_line(run);
    bool has_turn = present && !parking_is_behind_others(run, present);
    return has_turn && budget_has_room_to_wait(run->ticket, WAITER_FIRST_IN_LINE) ? present : NULL;
}

/* Gives the line in which the run has to wait behind others, or NULL. A run passes through the
 * common line first, and then through that of a key. It does not give up its turn on a workspace to
 * queue here, as it might never be first in both lines. */
static const char *line_ahead(const struct run *run)
{
    const struct throttling *self = run->throttling;
    const char *present = present_line(run);
    if (present && parking_is_behind_others(run, present))
        return present;
    if (present ? !text_equal(present, self->common_line)
                : run->ticket->line && run->admission.request.workspace)
        return NULL;
    for (const struct counter *each = self->counters; each < self->counters + self->count; each++)
        if (each->key_from && each->line && parking_is_behind_others(run, each->line))
            return each->line;
    return parking_is_behind_others(run, self->common_line) ? self->common_line : NULL;
}

/* A run waits for what the first of its line waits for. Between two waits of the first, the line's
 * own counters have to tell. */
static enum wait wait_behind(const struct throttling *self, const char *name)
{
    const struct ticket *first = line_first(line_find(&self->run->engine->window, name));
    enum wait wait =
        first && first->waiter ? CONTAINER_OF(first->waiter, struct run, task)->wait : WAIT_NOTHING;
    if (wait == WAIT_THROTTLE || wait == WAIT_CONCURRENCY || wait == WAIT_REDIS)
        return wait;
    for (size_t i = self->count; i-- > 1;)
        if (text_equal(self->counters[i].line, name))
            return wait_of(&self->counters[i]);
    return wait_of(&self->counters[0]);
}

static bool has_refused(const struct throttling *self, const struct counter *counter)
{
    return self->reply.refusers & (1U << (counter - self->counters));
}

/* The counter that the run waits for, or NULL if no counter has refused. A run stays in its line
 * if it can, or all behind it would follow it to the next line one by one. */
static const struct counter *awaited_counter(const struct throttling *self, const char *present)
{
    const struct counter *awaited = NULL;
    for (const struct counter *each = self->counters; each < self->counters + self->count; each++) {
        if (!has_refused(self, each))
            continue;
        if (text_equal(each->line, present))
            return each;
        if (!awaited || !each->key_from)
            awaited = each;
    }
    return awaited;
}

static struct next refuse_key(struct run *run)
{
    const struct counter *counter = awaited_counter(run->throttling, NULL);
    struct error err;
    error_record(&err, ERR_TOO_MANY_KEYS, 0,
                 "the %s's %s already counts %d other values of %.200s, which is the most; send "
                 "the request again later, or choose a `key_from` with fewer values",
                 counter->is_of_unit ? "unit" : "topic", quota_kind_names[counter->quota.kind],
                 QUOTA_KEYS_MAX, counter->key_from);
    return guard_refuse_with(run, &err);
}

/* After any answer but a grant. */
static struct next wait_for_room(struct run *run)
{
    struct throttling *self = run->throttling;
    struct engine *engine = run->engine;
    int64_t wait_ms = self->is_reply_outdated ? 0 : self->reply.wait_ms;
    throttling_release(run);
    prepare_drop_files(run);
    admit_drop_input(run);
    if (run_is_refused(run))
        return go_to(guard_refuse);
    if (self->reply.answer == LIMITER_TOO_MANY_KEYS)
        return go_to(refuse_key);

    const char *present = present_line(run);
    const struct counter *awaited = awaited_counter(self, present);
    const char *line = awaited && awaited->key_from ? awaited->line
                       : present                    ? present
                                                    : self->common_line;
    enum wait wait = awaited ? wait_of(awaited) : WAIT_REDIS;
    if (parking_is_behind_others(run, line))
        return parking_queue(run, wait, line, throttling_queue);
    if (self->reply.answer == LIMITER_UNAVAILABLE)
        engine->limiter->await(engine->limiter, &run->task);
    else
        engine_post_after(engine, &run->task, wait_ms);
    return parking_wait_in_line(run, wait, line, throttling_queue);
}

static struct next on_looked(struct run *run)
{
    return go_to(run->throttling->reply.answer == LIMITER_GRANTED ? prepare_next : wait_for_room);
}

/* The receipt is asked first, so that a repeated request need not wait for its stored result. A
 * line with parked records may be a flood, which must be passed without a call for each record. */
bool throttling_must_queue(struct run *run)
{
    struct throttling *self = run->throttling;
    if (!self || self->has_had_turn)
        return false;
    const char *line = line_ahead(run);
    if (line && run->admission.is_guarded && !run->guard.has_peeked &&
        line_find(&run->engine->window, line)->parked.count == 0)
        return false;
    self->has_had_turn = true;
    return line != NULL;
}

/* The first of a line only looks, which needs no slot. It stays first until it has its places. */
struct next throttling_queue(struct run *run)
{
    const struct throttling *self = run->throttling;
    if (admit_is_outdated(run))
        return go_to(admit_again);
    if (run_is_refused(run))
        return go_to(guard_refuse);
    const char *line = line_ahead(run);
    if (line) {
        admit_drop_input(run);
        return parking_queue(run, wait_behind(self, line), line, throttling_queue);
    }
    return self->lacks_keys ? go_to(prepare_next) : ask(run, LIMITER_LOOK, on_looked);
}

/* Taking the places. */

static struct next on_taken(struct run *run)
{
    struct throttling *self = run->throttling;
    enum limiter_answer answer = self->reply.answer;
    if (answer == LIMITER_GRANTED || answer == LIMITER_UNAVAILABLE)
        self->phase = PHASE_BEFORE_START;
    if (answer != LIMITER_GRANTED)
        return go_to(wait_for_room);
    note_grant(self, self->asked_ms);
    renew_later(self);
    if (present_line(run))
        parking_leave_line(run);
    return go_to(self->with_places);
}

struct next throttling_take_places(struct run *run, run_step *then)
{
    run->throttling->with_places = then;
    return ask(run, LIMITER_TAKE, on_taken);
}
