/* Finding the runs, and the records in the window, that operators have cancelled. */
#include "shared/record/run_id.h"
#include "worker/core/fanout.h"
#include "worker/core/run.h"

/* A cancellation may overtake its request, so the window is searched for a while after each. A
 * record that comes later still is found when its turn comes. */
#define SWEEP_INTERVAL_MS 500
#define SWEEP_SPAN_MS 30000
/* Of records whose ids one turn of the loop finds out. */
#define SWEEP_BYTES (256 * KIB)
/* Parked records whose ids may be cancelled are fetched again, this many of a partition at once. */
#define SWEEP_WANTED 1024
#define REFILL_INTERVAL_MS 50

static struct json *find_for(const struct engine *engine, const struct provenance *provenance,
                             const char *run_id, const struct kafka_record *record)
{
    AUTO_JSON struct json *cancellation = cancels_find(
        &engine->cancels, provenance->answered_under->tenant, provenance->record->topic, run_id);
    return control_is_overruled(cancellation, record) ? NULL : TAKE(cancellation);
}

void run_note_cancel(struct run *run)
{
    if (run->cancellation || run->conclusion.has_begun)
        return;
    const struct kafka_record *record = run->ticket->record;
    run->cancellation = find_for(run->engine, &run->provenance, run->id, record);
    if (!run->cancellation && run->parent)
        run->cancellation = find_for(run->engine, &run->provenance, run->parent->run_id, record);
}

static void heed(struct run *run)
{
    if (!run->id || run->cancellation)
        return;
    run_note_cancel(run);
    if (!run->cancellation)
        return;
    run_interrupt(run);
    if (!batch_serves_others(run))
        execute_stop(run);
}

/* Finds out the ticket's `run_id`, and gives its provenance for the caller to release. */
static struct provenance identify(const struct engine *engine, struct ticket *ticket, size_t *spent)
{
    struct provenance provenance =
        provenance_find(engine->policies, engine->deferred_topic.text, ticket->record);
    if (!ticket->run_id || provenance.opened)
        *spent += kafka_record_bytes(ticket->record);
    if (!ticket->run_id)
        ticket->run_id = run_id_of(ticket->record, provenance.answered_under->binding != NULL);
    return provenance;
}

static bool is_cancelled(const struct engine *engine, struct ticket *ticket, size_t *spent)
{
    DONE(provenance_done) struct provenance provenance = identify(engine, ticket, spent);
    AUTO_JSON struct json *cancellation =
        find_for(engine, &provenance, ticket->run_id, ticket->record);
    if (!cancellation && ticket->fanout)
        cancellation = find_for(engine, &provenance, ticket->fanout->run_id, ticket->record);
    return cancellation != NULL;
}

/* A record that a sweep has looked at in vain gets no hash, or each sweep would fetch it again. */
uint32_t ticket_hash_run_id(struct ticket *ticket)
{
    struct engine *engine = CONTAINER_OF(ticket->partition->window, struct engine, window);
    if (ticket->past.deaths > 0)
        return 0;
    if (!ticket->run_id) {
        struct provenance provenance = identify(engine, ticket, &(size_t){ 0 });
        provenance_done(&provenance);
    }
    uint32_t hash = cancels_hash(ticket->run_id);
    bool is_swept = ticket->swept == engine->cancels.edition;
    return is_swept && cancels_may_have(&engine->cancels, hash) ? 0 : hash;
}

/* Gives false if it had to stop early. A cancelled record needs no slot, and no turn of its key. */
static bool sweep_tickets(struct engine *engine, struct partition *partition, size_t *spent)
{
    LIST_FOR_EACH(ticket, &partition->tickets, struct ticket, in_partition) {
        if (ticket->is_out || ticket->past.is_kept || ticket->past.deaths > 0 ||
            ticket->swept == engine->cancels.edition || ticket_entry(ticket)->awaits_elements)
            continue;
        if (*spent > SWEEP_BYTES || scheduler_is_congested(engine))
            return false;
        ticket->swept = engine->cancels.edition;
        if (is_cancelled(engine, ticket, spent)) {
            *spent += kafka_record_bytes(ticket->record);
            ticket_take_now(ticket);
            run_begin(engine, ticket);
        } else if (ticket->may_be_cancelled) {
            ticket_put_back(ticket);
        }
    }
    return true;
}

/* A parent is cancelled through its elements, which have tickets even while they are parked. */
static bool may_be_cancelled(struct cancels *cancels, const struct ledger_entry *entry)
{
    if (!entry->is_element)
        return !entry->awaits_elements && cancels_may_have(cancels, entry->run_hash);
    const struct ticket *element = entry->ticket;
    return element->swept != cancels->edition && element->past.deaths == 0 &&
           (cancels_may_have(cancels, cancels_hash(element->run_id)) ||
            cancels_may_have(cancels, cancels_hash(element->fanout->run_id)));
}

/* Has the parked records fetched again whose ids may be cancelled. Gives whether any is on its way.
 */
static bool sweep_ledger(struct engine *engine, struct partition *partition)
{
    size_t wanted = 0;
    due_inspect(partition, &engine->cancels);
    LEDGER_FOR_EACH(entry, &partition->ledger) {
        if ((entry->has_ticket && entry->ticket->record) ||
            !may_be_cancelled(&engine->cancels, entry))
            continue;
        struct ticket *ticket = partition_want(partition, entry);
        ticket->may_be_cancelled = true;
        if (ticket->fanout)
            fanout_stir(ticket->fanout);
        if (++wanted == SWEEP_WANTED)
            break;
    }
    return wanted > 0;
}

static void sweep_ledgers(struct engine *engine, int64_t now_ms)
{
    if (now_ms - engine->ledgers_swept_ms < REFILL_INTERVAL_MS)
        return;
    engine->ledgers_swept_ms = now_ms;
    engine->awaits_cancelled = false;
    LIST_FOR_EACH(partition, &engine->window.all, struct partition, in_all)
        if (partition->state == PARTITION_ACTIVE)
            engine->awaits_cancelled |= sweep_ledger(engine, partition);
    if (engine->awaits_cancelled)
        engine_wake(engine);
}

static void sweep(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, cancel_sweep);
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        heed(run);

    elements_review(engine);
    size_t spent = 0;
    bool is_whole = true;
    LIST_FOR_EACH(partition, &engine->window.all, struct partition, in_all)
        if (is_whole && partition->state == PARTITION_ACTIVE)
            is_whole = sweep_tickets(engine, partition, &spent);
    int64_t now_ms = engine_now_ms(engine);
    if (is_whole)
        sweep_ledgers(engine, now_ms);
    if (!is_whole && spent > SWEEP_BYTES)
        engine_post_after(engine, task, 1);
    else if (engine->awaits_cancelled)
        engine_post_after(engine, task, REFILL_INTERVAL_MS);
    else if (now_ms < engine->sweeps_until_ms)
        engine_post_after(engine, task, SWEEP_INTERVAL_MS);
}

void engine_heed_cancels(struct engine *engine)
{
    engine->cancel_sweep.run = sweep;
    engine->sweeps_until_ms = engine_now_ms(engine) + SWEEP_SPAN_MS;
    engine_post(engine, &engine->cancel_sweep);
}
