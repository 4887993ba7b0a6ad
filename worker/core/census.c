#include "worker/core/census.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/policy/binding.h"
#include "shared/record/deferred.h"
#include "worker/core/fanout.h"
#include "worker/core/run.h"

const char *const wait_names[WAIT_COUNT] = {
    [WAIT_KEY] = "key",       [WAIT_SLOT] = "slot",           [WAIT_REGISTRY] = "registry",
    [WAIT_BUILD] = "build",   [WAIT_WORKSPACE] = "workspace", [WAIT_OWNER] = "owner",
    [WAIT_REDIS] = "redis",   [WAIT_OPERATOR] = "operator",   [WAIT_DISK] = "disk",
    [WAIT_MEMORY] = "memory", [WAIT_THROTTLE] = "throttle",   [WAIT_CONCURRENCY] = "concurrency",
    [WAIT_TIME] = "time",     [WAIT_PAUSE] = "pause",         [WAIT_RETRY] = "retry",
    [WAIT_SCHEMA] = "schema", [WAIT_LOAD] = "sandbox",        [WAIT_BATCH] = "batch",
};

/* A held run that is being tried still counts as waiting, until it has a sandbox. A run that waits
 * for its key has ended, and only its result waits. */
enum wait census_wait_of(const struct run *run)
{
    const struct hold *hold = run->held.hold;
    if (hold && run->wait != WAIT_SANDBOX)
        return hold->topic ? WAIT_OPERATOR : WAIT_DISK;
    return wait_is_long(run->wait) ? run->wait : WAIT_NOTHING;
}

enum wait census_unread_wait(const struct engine *engine, const struct partition *partition)
{
    if (pauses_find(&engine->pauses, partition->topic))
        return WAIT_PAUSE;
    const struct hold *hold = map_get(&engine->topic_holds, slice_of(partition->topic));
    return hold && hold->runs > 0 ? WAIT_OPERATOR : WAIT_NOTHING;
}

enum wait census_ready_wait(const struct engine *engine, const struct partition *partition)
{
    enum wait unread_wait = census_unread_wait(engine, partition);
    if (unread_wait != WAIT_NOTHING)
        return unread_wait;
    const struct topic_queues *queues = &engine->scheduler.queues;
    const struct topic_queue *queue = map_get(&queues->by_topic, slice_of(partition->topic));
    bool lacks_memory =
        queue && queue->asking.count > 0 && topic_queue_has_free_slot(queues, queue, engine->slots);
    return lacks_memory ? WAIT_MEMORY : WAIT_SLOT;
}

static bool is_due_and_unstarted(enum wait wait)
{
    return wait_names[wait] && wait != WAIT_TIME && wait != WAIT_RETRY;
}

void headcount_add(struct headcount *sum, const struct headcount *count)
{
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++)
        sum->waits[wait] += count->waits[wait];
    sum->busy += count->busy;
    sum->unread += count->unread;
    if (count->oldest_ms > sum->oldest_ms)
        sum->oldest_ms = count->oldest_ms;
}

int64_t headcount_waiting(const struct headcount *count)
{
    int64_t waiting = 0;
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++)
        waiting += count->waits[wait];
    return waiting;
}

int64_t headcount_unstarted(const struct headcount *count)
{
    int64_t unstarted = 0;
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++)
        unstarted += is_due_and_unstarted(wait) ? count->waits[wait] : 0;
    return unstarted;
}

static void note_age(struct headcount *count, int64_t since_ms, int64_t unix_ms)
{
    if (since_ms > 0 && unix_ms - since_ms > count->oldest_ms)
        count->oldest_ms = unix_ms - since_ms;
}

/* A parked record's route is not known. Those with a longer delay soon leave as copies. */
static int64_t topic_delay_ms(const struct engine *engine, const char *topic)
{
    const struct policy *policy = policies_find(engine->policies, topic);
    return policy && policy->binding ? policy->binding->least_delay_ms : 0;
}

/* Records come in about the order of their timestamps, so the first that waits is the oldest. */
static int64_t find_oldest_due_ms(const struct engine *engine, const struct partition *partition)
{
    LEDGER_FOR_EACH(entry, &partition->ledger) {
        const struct ticket *ticket = entry->has_ticket ? entry->ticket : NULL;
        int64_t attempts = ticket ? ticket->past.attempts : entry->attempts;
        if (!is_due_and_unstarted(entry->wait) || attempts > 0 || entry->is_element)
            continue;
        if (entry->offset >= COPY_PLACES)
            return due_stub(partition, entry->offset)->due_ms;
        int64_t sent_ms = ticket && ticket->record
                              ? ticket->record->timestamp_ms
                              : ages_find_sent_ms(&partition->ages, entry->offset);
        bool is_past = sent_ms > 0 && sent_ms <= engine_unix_ms(engine);
        return is_past ? sent_ms + topic_delay_ms(engine, partition->topic) : 0;
    }
    return 0;
}

static const struct partition *find_carrier(const struct engine *engine,
                                            const struct partition *partition)
{
    if (!text_equal(partition->topic, engine->deferred_topic.text) ||
        partition->number >= DEFERRED_PARTITIONS)
        return NULL;
    return window_find(&engine->window, engine->policies->items[0].topic,
                       deferred_carriers[partition->number]);
}

static struct partition_census count_partition(const struct engine *engine,
                                               const struct partition *partition)
{
    struct partition_census census = { partition,
                                       .unread_wait = census_unread_wait(engine, partition),
                                       .carrier = find_carrier(engine, partition) };
    census.count.waits[WAIT_TIME] =
        (int64_t)(partition->copies.stubs.live - partition->copies.entered.count);
    if (partition->ledger.unfinished == 0)
        return census;
    enum wait ready_wait = census_ready_wait(engine, partition);
    int64_t corrections[WAIT_COUNT] = { 0 };
    fanouts_count_waits(partition, corrections);
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++)
        if (wait_names[wait])
            census.count.waits[wait == WAIT_SLOT ? ready_wait : wait] +=
                (int64_t)partition->ledger.waiting[wait] + corrections[wait];
    if (headcount_unstarted(&census.count) > 0)
        note_age(&census.count, find_oldest_due_ms(engine, partition), engine_unix_ms(engine));
    return census;
}

/* The ledger knows only of the waits in which a run may be parked. */
static void count_run(const struct run *run, struct headcount *count, int64_t unix_ms)
{
    enum wait wait = census_wait_of(run);
    count->busy += wait == WAIT_NOTHING && scheduler_is_active(run);
    if (wait == WAIT_NOTHING || ticket_entry(run->ticket)->wait != WAIT_NOTHING)
        return;
    count->waits[wait]++;
    int64_t sent_ms = run->ticket->record->timestamp_ms;
    if (is_due_and_unstarted(wait) && run->ticket->past.attempts == 0)
        note_age(count, run->delay.due_ms > sent_ms ? run->delay.due_ms : sent_ms, unix_ms);
}

/* Slots that are kept free for other topics are of no use to the present runs. */
static double find_capacity(const struct engine *engine, const struct census *census)
{
    struct headcount all = { 0 };
    for (size_t i = 0; i < census->partition_count; i++)
        headcount_add(&all, &census->partitions[i].count);
    const struct scheduler *scheduler = &engine->scheduler;
    double capacity = (double)engine->slots - (double)scheduler->queues.unused_reserved_slots;
    double holding = (double)scheduler->runs[PLACE_HOLDING];
    if (holding > 0 && scheduler->memory.used_mb > 0) {
        double fitting = all.waits[WAIT_MEMORY] > 0 ? holding
                                                    : holding * (double)scheduler->memory.total_mb /
                                                          (double)scheduler->memory.used_mb;
        capacity = fitting < capacity ? fitting : capacity;
    }
    return capacity > 1 ? capacity : 1;
}

/* Runs that have not ended are not in the meter's average, and may be far longer. */
static double find_run_seconds(const struct engine *engine, int64_t unix_ms)
{
    double running = 0, sum_ms = 0;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        if (run->wait == WAIT_SANDBOX) {
            running++;
            double sharers = run->member.batch ? (double)run->member.batch_size : 1;
            sum_ms += (double)(unix_ms - run->attempt.started_ms) / sharers;
        }
    }
    double usual = engine->meter.usual_seconds;
    double so_far = running > 0 ? sum_ms / running / 1e3 : 0;
    return usual > 0 && so_far > usual ? so_far : usual;
}

static struct slice address_of(struct partition *const *partition)
{
    return (struct slice){ (const char *)partition, sizeof(struct partition *) };
}

struct census census_take(const struct engine *engine)
{
    int64_t unix_ms = engine_unix_ms(engine);
    struct census census = {
        memory_zeroed(engine->window.all.count + 1, sizeof *census.partitions),
        .run_seconds = find_run_seconds(engine, unix_ms),
    };
    DONE(map_done) struct map counts = { 0 }; /* Of the partitions that have runs. */
    LIST_FOR_EACH(partition, &engine->window.all, struct partition, in_all) {
        struct partition_census *counted = &census.partitions[census.partition_count++];
        *counted = count_partition(engine, partition);
        if (partition->tickets_out > 0)
            map_put(&counts, address_of(&partition), &counted->count);
    }
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        struct headcount *count = map_get(&counts, address_of(&run->ticket->partition));
        if (count)
            count_run(run, count, unix_ms);
    }
    census.capacity = find_capacity(engine, &census);
    return census;
}

void census_done(struct census *census)
{
    free(census->partitions);
    *census = (struct census){ 0 };
}
