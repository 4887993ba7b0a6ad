#include "worker/core/due.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/budget.h"
#include "worker/core/line.h"
#include "worker/core/refill.h"

/* Makes a key's hash another key's. short_hash() sets the lowest bit, so the result is never 0. */
#define ORDERED_KEY_SALT UINT64_C(0xAAAAAAAAAAAAAAAA)

struct entered {
    int64_t place, origin, due_ms;
    uint64_t fingerprint;
    bool has_past; /* The handover has been asked about it. */
    struct link in_key;
};

static struct slice bytes_of(const void *number)
{
    return (struct slice){ number, sizeof(int64_t) };
}

void copies_done(struct copies *copies)
{
    stubs_done(&copies->stubs);
    map_done(&copies->unconfirmed);
    map_clear(&copies->entered, free);
    map_clear(&copies->by_key, free);
}

struct stub *due_stub(const struct partition *partition, int64_t place)
{
    const struct entered *entered = map_get(&partition->copies.entered, bytes_of(&place));
    return stubs_find(&partition->copies.stubs, entered->origin, entered->fingerprint);
}

/* The last of the key's entered copies that is due by `due_ms`, or NULL. */
static struct entered *find_earlier(const struct copies *copies, uint64_t key_hash, int64_t due_ms)
{
    const struct list *of_key = map_get(&copies->by_key, bytes_of(&key_hash));
    struct link *link = of_key ? of_key->last : NULL;
    while (link && LINK_OWNER(link, struct entered, in_key)->due_ms > due_ms)
        link = link->previous;
    return LINK_OWNER(link, struct entered, in_key);
}

static void join_key(struct copies *copies, struct entered *entered, uint64_t key_hash)
{
    struct entered *earlier = find_earlier(copies, key_hash, entered->due_ms);
    struct list *of_key = map_get(&copies->by_key, bytes_of(&key_hash));
    if (!of_key)
        map_put(&copies->by_key, bytes_of(&key_hash), of_key = NEW(struct list));
    list_insert_after(of_key, earlier ? &earlier->in_key : NULL, &entered->in_key);
}

/* The place of the last copy that is due by then and still waits for that key; or -1. */
static int64_t find_blocked(const struct partition *partition, uint64_t key_hash, int64_t due_ms)
{
    const struct entered *earlier = find_earlier(&partition->copies, key_hash, due_ms);
    for (; earlier; earlier = LINK_OWNER(earlier->in_key.previous, struct entered, in_key)) {
        const struct ledger_entry *entry = ledger_find(&partition->ledger, earlier->place);
        if (entry->holds_key)
            return entry->is_blocked ? earlier->place : -1;
    }
    return -1;
}

static uint64_t chain_of(const struct stub *stub)
{
    if (stub->state == STUB_INSPECTED || stub->key_hash == 0)
        return 0;
    return stub->keeps_order ? stub->key_hash ^ ORDERED_KEY_SALT : stub->key_hash;
}

/* The copy takes its turn after the entry at `ahead`, or with -1 after all of its key. It enters as
 * a sleeper whose time has come, so that many copies are fetched a few at a time. */
static void enter(struct partition *partition, struct stub *stub, enum stub_state state,
                  int64_t ahead)
{
    struct copies *copies = &partition->copies;
    int64_t place = COPY_PLACES + copies->places_used++;
    struct entered *entered = NEW(struct entered);
    *entered =
        (struct entered){ place, stub->origin, stub->due_ms, .fingerprint = stub->fingerprint };
    map_put(&copies->entered, bytes_of(&place), entered);
    stub->state = (uint8_t)state;
    uint64_t chain = chain_of(stub);
    if (chain != 0 && !stub->keeps_order)
        join_key(copies, entered, chain);

    struct ledger_entry *entry = ahead < 0
                                     ? ledger_add_hashed(&partition->ledger, place, chain)
                                     : ledger_add_behind(&partition->ledger, place, chain, ahead);
    entry->fingerprint = stub->fingerprint;
    entry->run_hash = stub->run_hash;
    entry->is_parked = !entry->is_blocked;
    ledger_set_wait(&partition->ledger, entry, entry->is_blocked ? WAIT_KEY : WAIT_SLOT);
    budget_count_entries(partition, 1);
    if (entry->is_parked)
        line_add_sleeper(partition, place, state == STUB_ENTERED ? stub->due_ms : 0);
    partition_note_change(partition);
}

static void enter_until(struct partition *partition, int64_t unix_ms)
{
    struct copies *copies = &partition->copies;
    if (unix_ms > copies->passed_ms)
        copies->passed_ms = unix_ms;
    for (struct stub *stub; (stub = stubs_first(&copies->stubs)) && stub->due_ms <= unix_ms;)
        enter(partition, stub, STUB_ENTERED, -1);
}

/* The time up to which the log is known to be read, once it is read up to `offset`; or 0. */
static int64_t pass_log_end(struct copies *copies, int64_t offset)
{
    int64_t passed_ms = offset >= copies->log_end.offset ? copies->log_end.unix_ms : 0;
    copies->log_end.unix_ms -= passed_ms;
    return passed_ms;
}

void due_make_way(struct partition *partition, const struct kafka_record *record, int64_t unix_ms)
{
    if (partition->state != PARTITION_ACTIVE)
        return;
    int64_t sent_ms = record->timestamp_ms < unix_ms ? record->timestamp_ms : unix_ms;
    int64_t passed_ms = pass_log_end(&partition->copies, record->offset);
    enter_until(partition, sent_ms > passed_ms ? sent_ms : passed_ms);
}

int64_t due_advance(struct partition *partition, int64_t log_end, int64_t unix_ms)
{
    struct copies *copies = &partition->copies;
    const struct stub *first = stubs_first(&copies->stubs);
    if (!first || partition->state != PARTITION_ACTIVE)
        return INT64_MAX;
    if (first->due_ms <= unix_ms && copies->log_end.unix_ms == 0 && log_end >= 0) {
        copies->log_end.unix_ms = unix_ms;
        copies->log_end.offset = log_end;
    }
    int64_t passed_ms = pass_log_end(copies, partition->next_offset);
    enter_until(partition, first->keeps_order ? unix_ms : passed_ms);
    first = stubs_first(&copies->stubs);
    return first ? first->due_ms : INT64_MAX;
}

bool due_has_earlier(struct partition *partition, uint64_t key_hash, int64_t due_ms)
{
    const struct stub *first = stubs_first(&partition->copies.stubs);
    return (first && first->due_ms <= due_ms) || find_blocked(partition, key_hash, due_ms) >= 0;
}

/* If its time has passed meanwhile, later records of its key may be in the ledger already. */
void due_take_written(struct partition *partition, struct stub *stub)
{
    if (stub->due_ms > partition->copies.passed_ms || stub->keeps_order || stub->key_hash == 0 ||
        partition->state != PARTITION_ACTIVE) {
        stubs_schedule(&partition->copies.stubs, stub);
        return;
    }
    int64_t blocked = find_blocked(partition, stub->key_hash, stub->due_ms);
    enter(partition, stub, STUB_ENTERED, blocked >= 0 ? blocked : stub->origin);
}

void due_inspect(struct partition *partition, struct cancels *cancels)
{
    struct copies *copies = &partition->copies;
    if (copies->swept == cancels->edition)
        return;
    copies->swept = cancels->edition;
    for (size_t i = 0; i < copies->stubs.count; i++) {
        struct stub *stub = &copies->stubs.items[i];
        if (stub->state == STUB_WAITING && cancels_may_have(cancels, stub->run_hash))
            enter(partition, stub, STUB_INSPECTED, -1);
    }
}

static bool is_origin_of(const struct partition *partition, const struct stub *stub,
                         const struct kafka_record *record)
{
    struct fingerprint fingerprint = fingerprint_of(record);
    return text_equal(record->topic, partition->topic) && record->partition == partition->number &&
           record->offset == stub->origin && fingerprint_pack(&fingerprint) == stub->fingerprint;
}

/* Compaction removes a copy once another owner has written it again, or has finished it. */
void due_take_copy(struct partition *partition, int64_t place, const struct kafka_record *copy,
                   int64_t now_us)
{
    struct ticket *ticket = refill_find_wanted(partition, place);
    if (!ticket)
        return;
    struct stub *stub = due_stub(partition, place);
    AUTO_FREE struct kafka_record *origin = copy ? delayed_open(copy) : NULL;
    if (!origin || !is_origin_of(partition, stub, origin)) {
        stub->is_missing = partition->copies.has_missing = true;
        partition_note_change(partition);
        return;
    }
    struct entered *entered = map_get(&partition->copies.entered, bytes_of(&place));
    if (!entered->has_past)
        ticket->past = handover_consult_copy(&partition->handover, origin);
    entered->has_past = true;
    ticket_refill(ticket, TAKE(origin), now_us);
}

void due_leave(struct partition *partition, int64_t place)
{
    struct stub *stub = due_stub(partition, place);
    struct entered *entered = map_remove(&partition->copies.entered, bytes_of(&place));
    const struct list *of_key = entered->in_key.list;
    link_remove(&entered->in_key);
    if (of_key && of_key->count == 0)
        free(map_remove(&partition->copies.by_key, bytes_of(&stub->key_hash)));
    if (stub->state != STUB_WAITING)
        stubs_remove(&partition->copies.stubs, stub);
    free(entered);
}

static void find_missing(struct partition *partition, const struct stubs *found)
{
    MAP_FOR_EACH(entered, &partition->copies.entered, struct entered) {
        struct stub *stub = due_stub(partition, entered->place);
        if (!stub->is_missing)
            continue;
        const struct stub *present = stubs_find(found, stub->origin, stub->fingerprint);
        stub->is_missing = false;
        if (present)
            stub->copy_offset = present->copy_offset;
        else
            refill_give_up(partition, entered->place);
    }
    partition->copies.has_missing = false;
}

void due_learn(struct partition *partition, struct stubs *found)
{
    struct copies *copies = &partition->copies;
    if (copies->state == COPIES_KNOWN) {
        find_missing(partition, found);
        stubs_done(found);
    } else {
        copies->stubs = *found;
        copies->state = COPIES_KNOWN;
        copies->swept = 0;
        *found = (struct stubs){ 0 };
    }
    partition_note_change(partition);
}
